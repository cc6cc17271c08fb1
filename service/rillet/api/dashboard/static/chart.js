// A chart with its legend. Plotly reads markup in its labels, so it is given no text of users.

import { el, show } from "./dom.js";

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
let library;

/** It is large, so it is loaded when the first chart is drawn. */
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

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** `tone` names a colour of the theme. */
export const line = (name, tone, x, y, more) => ({
  name, x, y,
  mode: x.length > 1 ? "lines" : "markers",
  line: { color: colour(tone), width: tone === "faint" ? 1.5 : 2.5 },
  hovertemplate: "%{y:.3~g}",
  ...more,
});

export const verticalMark = (x) => ({
  type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, layer: "below",
  line: { color: colour("warn"), width: 1.5, dash: "4px,3px" },
});

/** An entry of a legend. */
export const key = (tone, text) => el(`span.key.${tone}-key`, text);

function themed({ xaxis, yaxis, shapes, hovermode = "x unified" }) {
  const axis = { fixedrange: true, zeroline: false, automargin: true, gridcolor: colour("line"), ticklabelstandoff: 6 };
  return {
    margin: { l: 0, r: 12, t: 8, b: 0 },
    paper_bgcolor: colour("surface"),
    plot_bgcolor: colour("surface"),
    font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
    showlegend: false,
    hovermode,
    hoverlabel: { bordercolor: colour("line") },
    xaxis: { ...axis, showgrid: false, spikethickness: -2, spikecolor: colour("faint"), ...xaxis },
    yaxis: { ...axis, ...yaxis },
    shapes,
  };
}

export class Chart {
  #legend = el("div.legend");
  #notes = el("div.part");
  #plot;
  #drawn;

  /** `controls` go above the plot. */
  constructor(title, className, ...controls) {
    this.#plot = el("div.chart", { role: "img", "aria-label": title });
    this.element = el(`section.panel.${className}`, { hidden: true },
      el("div.heading", el("h2", title), this.#legend), controls, this.#plot, this.#notes);
  }

  /** Takes `{data, layout, legend, notes}`. With no `data` only the notes show, and with nothing, nothing. */
  async update(content) {
    const { data, layout, legend, notes } = content || {};
    this.element.hidden = !content;
    this.#plot.hidden = !data;
    show(this.#legend, legend);
    show(this.#notes, notes);
    // Drawing again would close the tooltip.
    const drawn = JSON.stringify([data, layout, darkScheme.matches]);
    if (!data || drawn === this.#drawn) return;
    const Plotly = await plotly();
    if (!this.#plot.isConnected) return;
    await Plotly.react(this.#plot, data, themed(layout), { displayModeBar: false, responsive: true });
    this.#drawn = drawn;
  }

  close() {
    window.Plotly?.purge(this.#plot);
  }
}
