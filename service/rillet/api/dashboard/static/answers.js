// Shows a prediction or a list of items.

import { el } from "./dom.js";
import { number, percent } from "./format.js";
import { bars, facts, note } from "./widgets.js";

const MOST_BARS = 8;

const headline = (text, ...detail) => el("p.headline", el("strong", text), el("span.muted", detail));

const titledBars = (title, entries, format) =>
  entries?.length > 0 && el("div.part", el("h3", title), bars(entries.slice(0, MOST_BARS), format));

function classification({ label, probabilities }) {
  if (label === null) return note("No answer yet: the model has had no events.");
  const likeliest = Object.entries(probabilities).sort(([, a], [, b]) => b - a);
  return [headline(String(label)), titledBars("Probabilities", likeliest, percent)];
}

function judgement({ score, is_anomaly, ready, events_needed, reasons }) {
  if (!ready) return note(`Not ready: it needs ${number(events_needed)} more events.`);
  return [
    headline(is_anomaly ? "Anomaly" : "Normal", `score ${number(score)}`),
    titledBars("Reasons", reasons.map(({ field, share }) => [field, share]), percent),
  ];
}

function placement({ cluster, components, ...rest }) {
  if (cluster === null) return note("No cluster yet: the model has not seen enough.");
  return [
    cluster !== undefined && headline(`Cluster ${cluster}`),
    titledBars("Components", components?.map((value, index) => [String(index), value])),
    facts(rest),
  ];
}

function itemList({ items, strategy, visit }) {
  if (!items.length) return note("There are no items to list.");
  return [bars(items.map(({ item, score }) => [item, score])), facts({ strategy, visit })];
}

const VIEWS = {
  classifier: classification,
  regressor: ({ value, low, high }) => headline(number(value), `90% within ${number(low)} to ${number(high)}`),
  anomaly: judgement,
  recommender: itemList,
};

export function answer(kind, reply) {
  return [
    (VIEWS[kind] ?? placement)(reply),
    titledBars("What moved it", reply.explanation?.map(({ field, effect }) => [field, effect])),
  ];
}
