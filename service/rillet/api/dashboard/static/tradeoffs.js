// Charts that help to choose a setting: a threshold, or a number of clusters.

import { colour, key, line, verticalMark } from "./chart.js";
import { el } from "./dom.js";
import { counted, number, percent } from "./format.js";
import { note } from "./widgets.js";

const LEAST_EVENTS = 10; // In a range of probabilities, for its observed rate to be drawn.
const RARE = 0.05;
const CLEAR_SILHOUETTE = 0.5;
const SHARE_AXIS = { tickformat: ".3~%", hoverformat: ".3~%" };
const LOG_SHARE_AXIS = { ...SHARE_AXIS, type: "log", dtick: 1 };
const AS_SHARE = { hovertemplate: "%{y:.3~%}" };

const column = (rows, name) => rows.map((row) => row[name]);

function isRare(calibration) {
  const total = (share) => calibration.reduce((sum, row) => sum + row.events * share(row), 0);
  return total((row) => row.observed) < RARE * total(() => 1);
}

export function thresholdChart({ thresholds, threshold, calibration }, positive) {
  if (!thresholds?.length || !calibration.length) return null;
  const x = column(thresholds, "threshold");
  const inUse = thresholds.find((row) => row.threshold === threshold);
  return {
    data: [["Flagged", "faint"], ["Recall", "good"], ["Precision", "accent"]]
      .map(([name, tone]) => line(name, tone, x, column(thresholds, name.toLowerCase()), AS_SHARE)),
    layout: {
      xaxis: { ...(isRare(calibration) ? { type: "log", dtick: 1, tickformat: "~g" } : { range: [0, 1] }), title: { text: "Threshold" } },
      yaxis: { ...SHARE_AXIS, range: [0, 1.02] },
      shapes: [verticalMark(threshold)],
    },
    legend: [key("accent", "Precision"), key("good", "Recall"), key("faint", "Flagged"), key("mark", "In use")],
    notes: inUse && note(
      `At ${number(threshold)}, ${percent(inUse.flagged)} of events so far would be called `, el("strong", String(positive)),
      `, with precision ${percent(inUse.precision)} and recall ${percent(inUse.recall)}.`),
  };
}

export function calibrationChart({ calibration }, positive) {
  if (!calibration?.length) return null;
  const rare = isRare(calibration);
  const rows = calibration.filter(({ events, observed }) => events >= LEAST_EVENTS && (observed > 0 || !rare));
  if (!rows.length) return { notes: note("There are too few events yet.") };
  const [x, y] = [column(rows, "predicted"), column(rows, "observed")];
  const ends = [rare ? Math.min(...x, ...y) / 2 : 0, 1];
  const axis = rare ? LOG_SHARE_AXIS : SHARE_AXIS;
  return {
    data: [
      line("Ideal", "faint", ends, ends, { hovertemplate: null, hoverinfo: "skip" }),
      line("Observed", "accent", x, y, {
        mode: "lines+markers",
        text: rows.map(({ events }) => counted(events, "event")),
        hovertemplate: "%{y:.3~%} of %{text}",
      }),
    ],
    layout: { xaxis: { ...axis, title: { text: "Predicted" } }, yaxis: axis },
    legend: [key("accent", "Observed"), key("faint", "Ideal")],
    notes: note("How often the label was ", el("strong", String(positive)), ", by the probability that it was given."),
  };
}

export function costChart({ cost_by_k: rows, suggested_k: suggested }, k) {
  if (!(rows?.length > 1)) return null;
  const own = rows.filter((row) => row.k === k);
  const isClear = rows.find((row) => row.k === suggested).silhouette >= CLEAR_SILHOUETTE;
  return {
    data: [
      line("Cost", "accent", column(rows, "k"), column(rows, "cost")),
      line("In use", "good", column(own, "k"), column(own, "cost"), { marker: { size: 10, color: colour("good") } }),
    ],
    layout: {
      xaxis: { title: { text: "k" }, tickformat: "d" },
      yaxis: { rangemode: "tozero" },
      shapes: [verticalMark(suggested)],
    },
    legend: [key("accent", "Cost"), key("point", "In use"), key("mark", "Suggested")],
    notes: note(`The groups are clearest at k = ${suggested}`,
      isClear ? "." : ", but are not well apart even there, so choose the k that suits your use."),
  };
}
