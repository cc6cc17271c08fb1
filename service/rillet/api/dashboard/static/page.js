// The page of one model.

import { ApiError, ask } from "./api.js";
import { actionShares, earnings } from "./bandit.js";
import { titlesOf } from "./catalogue.js";
import { Chart } from "./chart.js";
import { curveChart } from "./curve.js";
import { el, show } from "./dom.js";
import { bytes, counted, number } from "./format.js";
import { Incidents } from "./incidents.js";
import { fieldTable, learned } from "./learned.js";
import { describeSpec, lastStep, quality } from "./quality.js";
import { anomalyFeed, challengerList, scores, snapshotList } from "./records.js";
import { sendingSteps } from "./steps.js";
import { calibrationChart, costChart, thresholdChart } from "./tradeoffs.js";
import { Trial } from "./trial.js";

const FEED_LENGTH = 10;

const panel = (title, content) => content && content.length !== 0 && el("section.panel", { "data-key": title }, el("h2", title), content);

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
  #curve = new Chart("Learning curve", "curve");
  #thresholds = new Chart("Threshold", "thresholds");
  #calibration = new Chart("Calibration", "calibration");
  #costs = new Chart("Number of clusters", "costs");
  #charts = [this.#curve, this.#thresholds, this.#calibration, this.#costs];
  #leading = el("div.column.leading");
  #learned = el("div.column");
  #tables = el("div.column");
  #trialPlace = el("div.trial");
  #side = el("div.column");
  #body;
  #incidents;
  #trial;
  #trialKind;

  constructor(name) {
    this.name = name;
    this.#incidents = new Incidents(name);
    const [curve, ...others] = this.#charts.map((chart) => chart.element);
    this.#body = el("div.columns", { hidden: true },
      el("div.column", this.#leading, this.#incidents.element, curve, this.#learned, others, this.#tables),
      el("div.column", this.#trialPlace, this.#side));
    this.element = el("article", { tabindex: -1 }, this.#head, this.#problem, this.#body);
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
      this.#trialKind = undefined;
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
    const titleOf = await titlesOf(this.name, summary.top_items?.map(({ item }) => item) ?? []);
    if (kind !== this.#trialKind) {
      [this.#trial, this.#trialKind] = [new Trial(this.name, spec), kind];
      this.#trialPlace.replaceChildren(this.#trial.element);
    }
    this.#trial.update(spec, summary);
    show(this.#leading,
      summary.events === 0 && panel("First steps", sendingSteps({ name: this.name, spec })),
      kind === "bandit" && [panel("What it earned", earnings(summary)), panel("Share of each action", actionShares(summary))]);
    show(this.#learned,
      feed && panel("Flagged events", anomalyFeed(feed.anomalies)),
      kind !== "bandit" && panel("What it learned", learned(summary, titleOf)));
    show(this.#tables, panel("Scores", scores(metrics)), panel("Fields", fieldTable(summary.fields)));
    show(this.#side,
      panel("Challengers", challengerList(challengers, metrics)),
      panel("Snapshots", snapshotList(snapshots)),
      el("details.panel", el("summary", "Spec"), el("pre", JSON.stringify(spec, null, 2))));
    this.#body.hidden = false;
    const last = summary.steps?.at(-1) ?? summary;
    await Promise.all([
      this.#incidents.update(lastStep(spec), metrics.incidents),
      this.#curve.update(curveChart(metrics)),
      this.#thresholds.update(thresholdChart(metrics, last.positive_label)),
      this.#calibration.update(calibrationChart(metrics, last.positive_label)),
      this.#costs.update(costChart(last, lastStep(spec).k)),
    ]);
  }

  close() {
    for (const part of [...this.#charts, this.#incidents]) part.close();
    this.element.remove();
  }
}
