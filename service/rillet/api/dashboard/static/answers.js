// Shows a prediction or a list of items.

import { el } from "./dom.js";
import { number, percent, precisely } from "./format.js";
import { traits } from "./learned.js";
import { bars, facts, note, numeric, table } from "./widgets.js";

const MOST_BARS = 8;

const headline = (text, ...detail) => el("p.headline", el("strong", text), el("span.muted", detail));

const titledBars = (title, entries, format) =>
  entries?.length > 0 && el("div.part", el("h3", title), bars(entries.slice(0, MOST_BARS), format));

/** With two classes an effect is on the positive one's odds, and with more on the likeliest's. */
function towards({ probabilities }, { classes, positive_label: positive }) {
  if (classes?.length === 2 && positive != null) {
    const negative = classes.find((other) => other !== positive);
    return (effect) => `towards ${effect > 0 ? positive : negative}`;
  }
  const [[likeliest]] = byProbability(probabilities);
  return (effect) => `${effect > 0 ? "towards" : "away from"} ${likeliest}`;
}

const byProbability = (probabilities) => Object.entries(probabilities).sort(([, a], [, b]) => b - a);

const reasons = (explanation, direction) =>
  titledBars("What moved it", explanation?.map(({ field, effect }) => [[field, el("small.muted", direction(effect))], effect]));

function classification(reply, { summary }) {
  if (reply.label === null) return note("No answer yet: the model has had no events.");
  return [
    headline(String(reply.label)),
    titledBars("Probabilities", byProbability(reply.probabilities), percent),
    reasons(reply.explanation, towards(reply, summary)),
  ];
}

function estimate({ value, low, high, explanation }) {
  if (value === null) return note("No answer yet: the model has had no events.");
  const hasInterval = low !== null && high !== null;
  const exact = hasInterval ? precisely(high - low) : number;
  return [
    headline(exact(value), hasInterval && `90% within ${exact(low)} to ${exact(high)}`),
    reasons(explanation, (effect) => (effect > 0 ? "raises it" : "lowers it")),
  ];
}

function judgement({ score, is_anomaly, ready, events_needed, reasons: causes, expected, low, high }) {
  if (!ready) return note(`Not ready: it needs ${number(events_needed)} more events.`);
  const cause = ({ field, share, value, expected: usual }) => {
    const exact = precisely(value - usual);
    return [[field, value != null && el("small.muted", `${exact(value)}, expected ${exact(usual)}`)], share];
  };
  const exact = precisely(high - low);
  return [
    headline(is_anomaly ? "Anomaly" : "Normal", `score ${number(score)}`),
    expected != null && low != null && note(`Expected ${exact(expected)}, within ${exact(low)} to ${exact(high)}`),
    titledBars("Reasons", causes.map(cause), percent),
  ];
}

function placement({ cluster, components, ...rest }, { summary }) {
  if (cluster === null) return note("No cluster yet: the model has not seen enough.");
  return [
    cluster !== undefined && headline(`Cluster ${cluster}`),
    titledBars("Components", components?.map((value, index) => [String(index), value])),
    facts(rest),
    traits(summary.clusters?.find((one) => one.cluster === cluster)?.distinctive),
  ];
}

function itemList({ items, strategy, visit, user: listed }, { request, titleOf }) {
  const user = listed ?? request.user;
  const entry = ({ item, score, because }) => el("li",
    el("div.title", el("strong", titleOf(item) ?? item), el("span.numeric.muted", number(score))),
    titleOf(item) && note(item),
    because.length > 0 && note("Because of ", because.map((id) => titleOf(id) ?? id).join(", ")));
  return [
    user != null && strategy === "trending"
      ? el("p.notice.warn", `The model knows nothing of the user ${user}, so this is what is trending.`)
      : listed && el("h3", listed),
    items.length ? el("ol.entries", items.map(entry)) : note("There are no items to list."),
    facts({ strategy, visit }),
  ];
}

const VIEWS = { classifier: classification, regressor: estimate, anomaly: judgement, recommender: itemList };

/** `context` has the `request`, the model's `summary` and `titleOf` an item. */
export const answer = (kind, reply, context) => [
  (VIEWS[kind] ?? placement)(reply, context),
  reply.windows && el("div.part", el("h3", "Windows"),
    table(["Feature", numeric("Value")], Object.entries(reply.windows).map(([name, value]) => [name, number(value)]))),
];
