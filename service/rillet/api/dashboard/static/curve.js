// The learning curve. Plotly reads markup in its labels, so it is given no text of users.

import { el, show } from "./dom.js";
import { label, number, time } from "./format.js";
import { note } from "./widgets.js";

const LISTED_DRIFTS = 6;
const WIDEST_LINEAR_SPREAD = 20; // From the median loss to the highest.
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
let library;

/** It is large, so it is loaded when the first curve is drawn. */
function plotly() {
  library ??= new Promise((resolve, reject) => {
    const script = el("script", { src: "static/plotly.min.js" });
    script.onload = () => resolve(window.Plotly);
    script.onerror = (failure) => {
      library = undefined;
      reject(failure);
    };
    document.head.append(script);
  });
  return library;
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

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

function figure(curve, drifts) {
  const trace = (name, key, line) => ({
    name,
    x: curve.map((point) => point.events),
    y: curve.map((point) => point[key]),
    mode: curve.length > 1 ? "lines" : "markers",
    line,
    hovertemplate: "%{y:.3~g}",
  });
  const driftMark = ({ events }) => ({
    type: "line", x0: events, x1: events, yref: "paper", y0: 0, y1: 1, layer: "below",
    line: { color: colour("warn"), width: 1.5, dash: "4px,3px" },
  });
  const axis = { fixedrange: true, zeroline: false, automargin: true, gridcolor: colour("line"), ticklabelstandoff: 6 };
  return {
    data: [
      trace("Baseline", "baseline", { color: colour("faint"), width: 1.5 }),
      trace("Model", "loss", { color: colour("accent"), width: 2.5 }),
    ],
    layout: {
      margin: { l: 0, r: 12, t: 8, b: 0 },
      paper_bgcolor: colour("surface"),
      plot_bgcolor: colour("surface"),
      font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
      showlegend: false,
      hovermode: "x unified",
      hoverlabel: { bordercolor: colour("line") },
      xaxis: { ...axis, showgrid: false, hoverformat: ",d", spikethickness: -2, spikecolor: colour("faint") },
      yaxis: { ...axis, ...lossScale(curve) },
      shapes: drifts.map(driftMark),
    },
    config: { displayModeBar: false, responsive: true },
  };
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

export class Curve {
  #caption = el("div.legend");
  #chart = el("div.chart", { role: "img", "aria-label": "Learning curve" });
  #drifts = el("div");
  #drawn;
  element = el("section.panel.curve", el("div.heading", el("h2", "Learning curve"), this.#caption), this.#chart, this.#drifts);

  async update(metrics) {
    const curve = settled(metrics.curve);
    const hasPoints = curve.some((point) => point.loss !== null);
    this.#chart.hidden = !hasPoints;
    show(this.#caption, hasPoints && [
      el("span.muted", `${label(metrics.loss)} by events learned`),
      el("span.key.model", "Model"),
      el("span.key.baseline", "Baseline"),
      metrics.drifts.length > 0 && el("span.key.drift", "Drift"),
    ]);
    show(this.#drifts, hasPoints ? driftList(metrics) : note("The curve starts once the model has scored some events."));
    // Drawing again would close the tooltip.
    const content = JSON.stringify([curve, metrics.drifts, darkScheme.matches]);
    if (!hasPoints || content === this.#drawn) return;
    const Plotly = await plotly();
    if (!this.#chart.isConnected) return;
    await Plotly.react(this.#chart, figure(curve, metrics.drifts));
    this.#drawn = content;
  }

  close() {
    window.Plotly?.purge(this.#chart);
  }
}
