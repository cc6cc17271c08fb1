// What a model has learned. Each part of a summary has a view, whichever algorithm gave it.

import { el } from "./dom.js";
import { counted, label, number, percent, precisely } from "./format.js";
import { bars, facts, more, note, numeric, table } from "./widgets.js";

const MOST_ROWS = 12;
const MOST_SEGMENTS = 32;
const MOST_COLUMNS = 8;
const MOST_COMPONENTS = 6;
const MOST_LOADINGS = 5;

const part = (title, ...content) => el("div.part", el("h3", title), content);

const firstRows = (entries, view) => [view(entries.slice(0, MOST_ROWS)), more(entries.length, MOST_ROWS)];

const names = (all) => firstRows(all, (shown) => el("ul.tags", shown.map((name) => el("li", String(name)))));

const rankedBars = (entries, format) => firstRows(entries, (shown) => bars(shown, format));

function strongest(loadings) {
  const elements = ([name, loading]) =>
    Array.isArray(loading) ? loading.map((value, index) => [`${name}[${index}]`, value]) : [[name, loading]];
  return Object.entries(loadings).flatMap(elements)
    .sort(([, a], [, b]) => Math.abs(b) - Math.abs(a))
    .slice(0, MOST_LOADINGS);
}

function weights(fields, { positive_label: positive }) {
  // With several classes a field has a weight for each, and so no one direction.
  const arrow = (weight) => (weight > 0 && " ↑") || (weight < 0 && " ↓") || "";
  const entries = fields.map(({ field, weight, importance }) => [field + arrow(weight), importance]);
  const meaning = positive == null ? "raises the prediction" : ["points to ", el("strong", String(positive))];
  return part("Weight of each field", rankedBars(entries),
    fields.some(({ weight }) => weight) && note("With ↑, a higher number ", meaning, "."));
}

/** What sets a cluster apart, each beside the same for all events. */
export function traits(distinctive) {
  const trait = ({ field, value, share, mean, overall }) => {
    const exact = value === undefined ? precisely(mean - overall) : percent;
    return el("li",
      value === undefined ? `${field} ${mean > overall ? "↑" : "↓"} ` : `${field}: `,
      el("strong", value ?? exact(mean)),
      el("span.muted", value === undefined ? ` against ${exact(overall)}` : ` ${exact(share)} against ${exact(overall)}`));
  };
  return distinctive?.length > 0 && el("ul.tags", distinctive.map(trait));
}

function segments(all) {
  const total = all.reduce((sum, { size }) => sum + size, 0);
  const entry = ({ cluster, size, distinctive }) => el("li.part",
    el("p", el("strong", `Cluster ${cluster}`), el("span.muted", ` · ${percent(size / total)} of events`)),
    traits(distinctive));
  return part("What sets each apart from all events",
    el("ul.entries", all.slice(0, MOST_SEGMENTS).map(entry)), more(all.length, MOST_SEGMENTS));
}

function clusters(all) {
  const fields = Object.keys(all[0].centre ?? {});
  const columns = fields.slice(0, MOST_COLUMNS);
  const row = ({ cluster, size, weight, centre }) =>
    [cluster, number(size ?? weight), ...columns.map((field) => number(centre[field]))];
  return part("Centres",
    firstRows(all, (shown) => table(["Cluster", ...["Size", ...columns].map(numeric)], shown.map(row))),
    fields.length > columns.length && note(`The first ${columns.length} of ${counted(fields.length, "field")}.`));
}

function components(all) {
  const view = ({ share, loadings }, index) => part(`Component ${index} · ${percent(share)}`, bars(strongest(loadings)));
  return [el("div.tiles", all.slice(0, MOST_COMPONENTS).map(view)), more(all.length, MOST_COMPONENTS)];
}

function communities(all) {
  const row = ({ cluster, size, members }) => [cluster, members.slice(0, MOST_COLUMNS).join(", "), number(size)];
  return part("Communities",
    firstRows(all, (shown) => table(["Cluster", "Best connected", numeric("Size")], shown.map(row))));
}

function normal(fields) {
  const row = ([name, { mean, std }]) => [name, mean === null || !std ? number(mean) : precisely(std)(mean), number(std)];
  return part("What is normal",
    firstRows(Object.entries(fields), (shown) => table(["Field", numeric("Mean"), numeric("Deviation")], shown.map(row))));
}

const signalWeights = (title) => (signals) => part(title, bars(strongest(signals).map(([key, weight]) => [label(key), weight])));

const VIEWS = {
  weights,
  classes: (all) => part("Classes", names(all)),
  clusters: (all) => [all.length > 1 && all[0].distinctive && segments(all), clusters(all)],
  log_scaled: (all) => part("Measured on a log scale", names(all)),
  components,
  communities,
  normal,
  watched: (all) => part("Watched fields", names(all)),
  top_items: (all, { titleOf }) => part("Trending items", rankedBars(all.map(({ item, score }) => [titleOf(item) ?? item, score]))),
  blend: signalWeights("Strongest signals for the next click"),
  visit_blend: signalWeights("Strongest signals for the next visit"),
  trees: (all) => part("Trees", facts({ trees: all.length, tallest: Math.max(...all.map((tree) => tree.height)) })),
  steps: (all) => all.map(({ kind, ...step }, index) => el("div.step", el("h3", `Step ${index + 1}: ${kind}`), learned(step))),
};

export function learned({ events, positive_label, ...summary }, titleOf) {
  if (events === 0) return note("Nothing yet: the model has had no events.");
  const parts = Object.entries(VIEWS).filter(([key]) => Object.keys(summary[key] ?? {}).length);
  return [
    parts.map(([key, view]) => view(summary[key], { positive_label, titleOf })),
    facts({ positive_label: positive_label?.toString() ?? null, ...summary }),
  ];
}

export function fieldTable(fields) {
  const row = ({ name, type, missing, distinct }) => [name, type, number(missing), number(distinct)];
  return fields.length > 0 &&
    firstRows(fields, (shown) => table(["Field", "Read as", numeric("Missing"), numeric("Distinct")], shown.map(row)));
}
