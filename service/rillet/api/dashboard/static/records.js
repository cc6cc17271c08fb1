// A model's tables: scores, flagged events, challengers and snapshots.

import { el } from "./dom.js";
import { MISSING, bytes, label, number, precisely, score, time } from "./format.js";
import { lastStep } from "./quality.js";
import { chip, facts, note, numeric, table } from "./widgets.js";

const LEAST_SHARE = 0.1; // Of a score, for a field to be named as its reason.
const LEAST_COMPARED = 500; // As in metrics/comparison.py.
const NEEDED = {
  anomaly: "events with a true or false verdict",
  bandit: "rewards",
  recommender: "rated or sampled events",
};
const VERDICT_TONES = { better: "good", worse: "bad" };

function scoreTable({ recent, recent_baseline, overall, baseline }) {
  const spans = [recent, recent_baseline, overall, baseline];
  const keys = Object.keys(overall).filter((key) => key !== "events" && overall[key] !== null);
  return table(
    ["Score", ...["Recent", "Baseline", "Overall", "Baseline"].map(numeric)],
    keys.map((key) => [label(key), ...spans.map((span) => score(key, span[key]))]));
}

export function scores(metrics) {
  const stepScores = (step, index) => el("div.part", el("h3", `Step ${index + 1}: ${step.kind}`), scoreTable(step));
  const hasLateLabels = Object.values(metrics.labels ?? {}).some(Boolean);
  return [
    metrics.overall.events > 0 && (metrics.steps?.map(stepScores) ?? scoreTable(metrics)),
    hasLateLabels && el("div.part", el("h3", "Late labels"), facts(metrics.labels)),
  ].filter(Boolean);
}

function reason({ field, value, expected }) {
  const exact = precisely(value - expected);
  return value == null ? field : `${field} ${exact(value)}, expected ${exact(expected)}`;
}

export function anomalyFeed(anomalies) {
  if (!anomalies.length) return note("Nothing has been flagged.");
  const row = (flagged) => [
    el("time", time(flagged.time)),
    [flagged.key, flagged.event_id].filter(Boolean).join(" · ") || MISSING,
    flagged.reasons.filter(({ share }) => share >= LEAST_SHARE).map(reason).join("; ") || MISSING,
    number(flagged.score),
  ];
  return table(["Time", "Event", "Reasons", numeric("Score")], anomalies.toReversed().map(row));
}

function waitingFor({ events }, spec, metrics) {
  if (events >= LEAST_COMPARED) return `Neither has a lead that is more than noise, over the last ${number(events)} events.`;
  const isLate = metrics.labels?.pending > 0;
  const needed = NEEDED[lastStep(spec).kind] ?? (isLate ? "events whose label has come" : "events to score");
  return `Waiting for ${needed}: it has ${number(events)} of the ${LEAST_COMPARED} that a verdict needs.`;
}

export function challengerList(challengers, metrics) {
  if (!challengers.length) return note("None. A challenger is a second spec, scored on the same events.");
  const entry = ({ name, spec, verdict, comparison }) => {
    const { challenger_loss: own, live_loss: live } = comparison;
    const exact = own === live ? number : precisely(own - live);
    return el("li",
      el("div.title", el("strong", name), chip(verdict, VERDICT_TONES[verdict])),
      note(spec.algorithm, own !== null && live !== null && `: loss ${exact(own)} against ${exact(live)} live`),
      verdict === "undecided" && note(waitingFor(comparison, spec, metrics)));
  };
  return el("ul.entries", challengers.map(entry));
}

export function snapshotList(snapshots) {
  if (!snapshots.length) return note("None. A snapshot is a saved state to roll back to.");
  const entry = (snapshot) => el("li",
    el("strong", snapshot.tag),
    note(`${time(snapshot.time)} · ${number(snapshot.events)} events · ${bytes(snapshot.size_bytes)}`));
  return el("ul.entries", snapshots.map(entry));
}
