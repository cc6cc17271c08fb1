// The learning curve, with the drifts that were found along it.

import { key, line, verticalMark } from "./chart.js";
import { el } from "./dom.js";
import { label, number, time } from "./format.js";
import { note } from "./widgets.js";

const LISTED_DRIFTS = 6;
const WIDEST_LINEAR_SPREAD = 20; // From the median loss to the highest.

/** A block that has only just begun is mostly noise. */
function settled(curve) {
  const [first, previous, last] = [curve[0], curve.at(-2), curve.at(-1)];
  return previous && last.events - previous.events < first.events / 2 ? curve.slice(0, -1) : curve;
}

/** Logarithmic where one spike would otherwise flatten the rest. */
function lossScale(curve) {
  const losses = curve.map((point) => point.loss).filter((loss) => loss !== null).sort((a, b) => a - b);
  const isSpiked = losses[0] > 0 && losses.at(-1) > WIDEST_LINEAR_SPREAD * losses[Math.floor(losses.length / 2)];
  return isSpiked ? { type: "log", dtick: 1 } : { type: "linear", rangemode: "tozero", nticks: 6 };
}

function driftList({ drifts, drift_count }) {
  const entry = ({ events, time: found, field }) => el("li",
    el("span", field === null ? "The loss rose" : [el("strong", field), " shifted"]),
    el("span.muted", `event ${number(events)} · ${time(found)}`));
  const listed = drifts.slice(-LISTED_DRIFTS).reverse();
  return listed.length > 0 && [
    el("ul.drifts", { "aria-label": "Drifts" }, listed.map(entry)),
    drift_count > listed.length && note(`and ${number(drift_count - listed.length)} earlier`),
  ];
}

export function curveChart(metrics) {
  const curve = settled(metrics.curve);
  if (curve.every((point) => point.loss === null)) return { notes: note("The curve starts once the model has scored some events.") };
  const trace = (name, tone, member) => line(name, tone, curve.map((point) => point.events), curve.map((point) => point[member]));
  return {
    data: [trace("Baseline", "faint", "baseline"), trace("Model", "accent", "loss")],
    layout: {
      xaxis: { hoverformat: ",d" },
      yaxis: lossScale(curve),
      shapes: metrics.drifts.map(({ events }) => verticalMark(events)),
    },
    legend: [
      el("span.muted", `${label(metrics.loss)} by events learned`),
      key("accent", "Model"),
      key("faint", "Baseline"),
      metrics.drifts.length > 0 && key("mark", "Drift"),
    ],
    notes: driftList(metrics),
  };
}
