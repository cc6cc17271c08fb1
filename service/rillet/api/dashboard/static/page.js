// The page of one model.

import { ApiError, ask } from "./api.js";
import { Curve } from "./curve.js";
import { el, show } from "./dom.js";
import { bytes, counted, number } from "./format.js";
import { fieldTable, learned } from "./learned.js";
import { describeSpec, lastStep, quality } from "./quality.js";
import { anomalyFeed, challengerList, scores, snapshotList } from "./records.js";
import { Trial } from "./trial.js";

const FEED_LENGTH = 10;

const panel = (title, content) => content && content.length !== 0 && el("section.panel", el("h2", title), content);

const figure = (name, value, detail) => el("div", el("dt", name), el("dd", el("strong", value), el("span.muted", detail)));

function figures({ metrics, events, memory_bytes }, rate) {
  const { name, value, versus } = quality(metrics);
  return el("dl.figures.panel",
    figure(`${name}, recent`, value, versus),
    figure("Events", number(events), counted(metrics.drift_count, "drift")),
    figure("Rate", rate, "events learned"),
    figure("Memory", bytes(memory_bytes), "in each worker"));
}

export class ModelPage {
  #head = el("header");
  #problem = el("div.notice.bad", { role: "alert" });
  #curve = new Curve();
  #trialPlace = el("div.trial");
  #main = el("div.column");
  #side = el("div.column");
  #body = el("div.columns", { hidden: true },
    el("div.column", this.#curve.element, this.#main),
    el("div.column", this.#trialPlace, this.#side));
  #trial;
  #trialKind;
  element = el("article", { tabindex: -1 }, this.#head, this.#problem, this.#body);

  constructor(name) {
    this.name = name;
  }

  /** `model` is this model's entry in the list, if it has one. */
  async update(model, rates) {
    const problem = model ? model.error : "There is no model of this name.";
    show(this.#head,
      el("a.back", { href: "#" }, "← All models"),
      el("div.heading",
        el("h1", this.name),
        model && el("span.muted", describeSpec(model.spec)),
        !problem && quality(model.metrics).verdict),
      !problem && figures(model, rates.text(this.name)));
    if (problem) {
      this.#body.hidden = true;
      show(this.#problem, problem);
      return;
    }
    try {
      await this.#load(model.spec);
      show(this.#problem);
    } catch (failure) {
      if (!(failure instanceof ApiError)) throw failure;
      show(this.#problem, failure.message);
    }
  }

  async #load(spec) {
    const { kind } = lastStep(spec);
    const [metrics, summary, { challengers }, { snapshots }, feed] = await Promise.all([
      ...["metrics", "summary", "challengers", "snapshots"].map((route) => ask(this.name, route)),
      kind === "anomaly" && ask(this.name, `anomalies?limit=${FEED_LENGTH}`),
    ]);
    if (kind !== this.#trialKind) {
      [this.#trial, this.#trialKind] = [new Trial(this.name, spec), kind];
      this.#trialPlace.replaceChildren(this.#trial.element);
    }
    this.#trial.update(spec, summary.fields);
    show(this.#main,
      feed && panel("Flagged events", anomalyFeed(feed.anomalies)),
      panel("What it learned", learned(summary)),
      panel("Scores", scores(metrics)),
      panel("Fields", fieldTable(summary.fields)));
    show(this.#side,
      panel("Challengers", challengerList(challengers)),
      panel("Snapshots", snapshotList(snapshots)),
      el("details.panel", el("summary", "Spec"), el("pre", JSON.stringify(spec, null, 2))));
    this.#body.hidden = false;
    await this.#curve.update(metrics);
  }

  close() {
    this.#curve.close();
    this.element.remove();
  }
}
