// How a model compares with its baseline, and how fast it is learning.

import { compact, counted, label, MISSING, score } from "./format.js";
import { chip } from "./widgets.js";

const RATE_WINDOW_MS = 10_000;
const TIE = 0.01; // A gap of less than this share of what there is to gain or lose is called level.
const ALERT_SURGE = 3; // Times the expected rate of alerts.

/** The spec that gives a model's answers: in a pipeline, that of its last step. */
export const lastStep = (spec) => spec.steps?.at(-1) ?? spec;

export const describeSpec = (spec) =>
  spec.steps ? spec.steps.map((step) => step.kind).join(" → ") : `${spec.kind} · ${spec.algorithm}`;

export function quality({ measure, higher_is_better, recent, recent_baseline, incidents }) {
  const [value, baseline] = [recent[measure], recent_baseline[measure]];
  const isAlerts = measure === "alert_rate";
  // Beside an accuracy of 99.3%, one of 100% is no tie.
  const room = higher_is_better && measure !== "mean_reward" && baseline > 0 && baseline <= 1 ? Math.min(baseline, 1 - baseline) : Math.abs(baseline);
  let verdict;
  if (incidents?.open) verdict = chip(counted(incidents.open, "open incident"), "bad");
  else if (value == null || baseline == null) verdict = chip("no score yet");
  else if (isAlerts) verdict = value > ALERT_SURGE * baseline ? chip("many alerts", "warn") : chip("steady", "good");
  else if (Math.abs(value - baseline) <= TIE * room) verdict = chip("at baseline");
  else if (value > baseline === higher_is_better) verdict = chip("beats baseline", "good");
  else verdict = chip("trails baseline", "bad");
  return {
    name: label(measure),
    value: score(measure, value),
    versus: `${isAlerts ? "expected" : measure === "mean_reward" ? "at random" : "baseline"} ${score(measure, baseline)}`,
    verdict,
  };
}

/** Events a second, from the counts that successive lists of models gave. */
export class Rates {
  #samples = new Map();

  record(models) {
    const now = performance.now();
    this.#samples = new Map(models.map(({ name, events }) => {
      const earlier = this.#samples.get(name) ?? [];
      // A restore, or a new model of the same name, takes the count back.
      const kept = earlier.at(-1)?.events > events ? [] : earlier;
      const recent = kept.filter((sample) => sample === kept.at(-1) || now - sample.at < RATE_WINDOW_MS);
      return [name, [...recent, { at: now, events }]];
    }));
  }

  text(name) {
    const samples = this.#samples.get(name);
    if (samples.length < 2) return MISSING;
    const [first, last] = [samples[0], samples.at(-1)];
    const rate = (1000 * (last.events - first.events)) / (last.at - first.at);
    return rate ? `${compact(Number(rate.toPrecision(2)))}/s` : "idle";
  }
}
