// The list of models: a grid of cards by itself, and a sidebar beside one model.

import { el } from "./dom.js";
import { compact, counted } from "./format.js";
import { describeSpec, quality } from "./quality.js";
import { firstSteps } from "./steps.js";
import { chip, more, note } from "./widgets.js";

const MOST_CARDS = 120;

export const linkTo = (name) => `#${new URLSearchParams({ model: name })}`;

export const linkedModel = () => new URLSearchParams(location.hash.slice(1)).get("model");

function standing({ metrics, events }) {
  const { name, value, versus, verdict } = quality(metrics);
  return [
    el("div.standing", el("strong", value), el("span.muted", `${name}, ${versus}`)),
    el("div.marks",
      verdict,
      metrics.drift_count > 0 && chip(counted(metrics.drift_count, "drift"), "warn"),
      el("span.muted", `${compact(events)} events`)),
  ];
}

function card(model, rates) {
  const { name, spec, error } = model;
  return el("li", { "data-key": name },
    el("a.card", { href: linkTo(name), "aria-current": name === linkedModel() && "page" },
      el("div.title", el("span.name", { title: name }, name), !error && el("span.muted", rates.text(name))),
      el("div.kind.muted", describeSpec(spec)),
      error ? [el("div.standing.bad", error), el("div.marks", chip("damaged", "bad"))] : standing(model)));
}

export function overview(models, filter, rates) {
  if (!models.length) return firstSteps(models);
  const wanted = filter.trim().toLowerCase();
  const matches = models.filter(({ name, spec }) => `${name} ${spec.kind}`.toLowerCase().includes(wanted));
  if (!matches.length) return note("No model matches.");
  return [
    el("ul.cards", matches.slice(0, MOST_CARDS).map((model) => card(model, rates))),
    more(matches.length, MOST_CARDS),
    models.every(({ events, error }) => !events && !error) && firstSteps(models),
  ];
}
