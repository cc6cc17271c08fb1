// An anomaly model's incidents, and what is expected of one key.

import { ApiError, ask } from "./api.js";
import { Chart, colour, key as legendKey, line } from "./chart.js";
import { el, show } from "./dom.js";
import { duration, precisely, time } from "./format.js";
import { chip, more, note } from "./widgets.js";

const MOST_OPEN = 30;
const MOST_PAST = 5;
const MOST_LOOKED_AT = 200; // The service lists by start, and a long incident can end last.
const MOST_KEYS = 1000;
const MOST_FLAGGED = 100;
const STEPS = 48;
const CAUSES = {
  high: "too high", low: "too low", flat: "stuck at one value", erratic: "erratic", unusual: "unusual", silent: "silent",
};

const query = (members) => new URLSearchParams(Object.entries(members).filter(([, value]) => value != null));

function latestEnded(incidents) {
  const end = ({ ended }) => (ended ? new Date(ended) : Number.MAX_SAFE_INTEGER);
  return incidents.toSorted((a, b) => end(a) - end(b)).slice(-MOST_PAST);
}

function reading({ cause, field, value, expected }) {
  if (cause === "silent") return "It stopped reporting";
  if (value === null || expected === null) return field;
  const exact = precisely(value - expected);
  return `${field ?? "The value"} ${exact(value)} at worst, expected ${exact(expected)}`;
}

function entries(incidents) {
  const entry = (incident) => {
    const { id, key, cause, started, ended } = incident;
    const span = ended ? `${time(started)}, for ${duration(new Date(ended) - new Date(started))}` : `since ${time(started)}`;
    return el(`li.incident.${ended ? "past" : "open"}`, { "data-key": id },
      el("div.heading",
        key !== null && el("button.quiet", { type: "button", value: key }, key),
        chip(CAUSES[cause] ?? cause, ended ? "" : "bad"),
        el("span.muted", span)),
      el("p", reading(incident), el("span.muted", ` · incident ${id}`)));
  };
  return el("ul.entries", incidents.toReversed().map(entry));
}

/** Plotly would draw a time with an offset as it is written, and not in the reader's zone. */
function localTime(isoText) {
  const moment = new Date(isoText);
  return new Date(moment - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, -1);
}

/** `normal` is what was expected when an open incident was at its worst. */
function forecastChart(forecast, flagged, normal) {
  const isTimed = forecast[0].timestamp !== null;
  const x = forecast.map(({ timestamp }, step) => (isTimed ? localTime(timestamp) : step + 1));
  const trace = (name, tone, member, more) =>
    line(name, tone, x, forecast.map((step) => step[member]), { hovertemplate: "%{y:.6~g}", ...more });
  const edge = { line: { width: 0 } };
  const data = [
    trace("Low", "faint", "low", edge),
    trace("High", "faint", "high", { ...edge, fill: "tonexty", fillcolor: `${colour("accent")}2e` }),
    trace("Expected", "accent", "value"),
  ];
  if (normal != null) data.push(line("Normal", "good", x, x.map(() => normal), { hovertemplate: "%{y:.6~g}" }));
  // Past values are not kept, but flagged ones are. Older ones would squeeze the forecast.
  const [first, last] = [forecast[0], forecast.at(-1)].map(({ timestamp }) => new Date(timestamp));
  const recent = flagged.filter((event) => isTimed && event.reasons[0]?.value != null && first - new Date(event.time) < 3 * (last - first));
  if (recent.length) {
    data.push(line("Flagged", "bad", recent.map((event) => localTime(event.time)), recent.map((event) => event.reasons[0].value),
      { mode: "markers", hovertemplate: "%{y:.6~g}" }));
  }
  return {
    data,
    layout: { xaxis: isTimed ? { type: "date" } : { type: "linear", title: { text: "Events ahead" } } },
    legend: [
      legendKey("accent", "Forecast"),
      legendKey("band", "90% band"),
      normal != null && legendKey("good", "Normal"),
      recent.length > 0 && legendKey("flagged", "Flagged"),
    ],
  };
}

export class Incidents {
  #name;
  #spec;
  #list = el("section.panel.incidents");
  #input = el("input", { list: "known-keys", autocomplete: "off", autocapitalize: "off" });
  #keys = el("datalist", { id: "known-keys" });
  #chooser = el("label.chooser", el("span.muted", "Key"), this.#input, this.#keys);
  #chart = new Chart("What is expected", "expected", this.#chooser);
  #latestDrawing = 0;
  element = el("div.column.leading", { hidden: true }, this.#list, this.#chart.element);

  constructor(name) {
    this.#name = name;
    this.#input.addEventListener("input", () => this.#showKey());
    this.#list.addEventListener("click", async ({ target }) => {
      if (!target.matches("button")) return;
      this.#input.value = target.value;
      await this.#showKey();
      this.#chart.element.scrollIntoView({ block: "nearest" });
    });
  }

  async update(spec, counts) {
    this.#spec = spec;
    this.element.hidden = spec.kind !== "anomaly";
    if (this.element.hidden) return;
    const [open, past, { keys }] = await Promise.all([
      this.#incidents({ state: "open", limit: MOST_OPEN }),
      this.#incidents({ state: "resolved", limit: MOST_LOOKED_AT }).then(latestEnded),
      ask(this.#name, `keys?limit=${MOST_KEYS}`),
    ]);
    show(this.#list,
      el("h2", "Incidents"),
      open.length ? entries(open) : note("None is open."),
      more(counts.open, MOST_OPEN),
      past.length > 0 && el("div.part", el("h3", "Resolved"), entries(past)));
    this.#chooser.hidden = !spec.key_field;
    show(this.#keys, keys.map(({ key }) => el("option", { value: key ?? "" })));
    // Until a key is chosen, the one shown is the one that most needs a look.
    this.#input.placeholder = open.at(-1)?.key ?? keys[0]?.key ?? "";
    await (keys.length ? this.#showKey() : this.#chart.update());
  }

  async #incidents(filter) {
    return (await ask(this.#name, `incidents?${query(filter)}`)).incidents;
  }

  async #showKey() {
    const drawing = ++this.#latestDrawing;
    const key = this.#spec.key_field ? this.#input.value || this.#input.placeholder : null;
    let content;
    try {
      content = await this.#ofKey(key);
    } catch (failure) {
      if (!(failure instanceof ApiError)) throw failure;
      content = { notes: note(failure.message) };
    }
    if (drawing === this.#latestDrawing) await this.#chart.update(content);
  }

  async #ofKey(key) {
    const own = latestEnded(await this.#incidents({ key, limit: MOST_LOOKED_AT }));
    const history = key !== null && [el("h3", "This key's incidents"), own.length ? entries(own) : note("It has had none.")];
    if (this.#spec.algorithm !== "series") return history && { notes: history };
    const [{ forecast }, { anomalies }] = await Promise.all([
      ask(this.#name, `forecast?${query({ key, steps: STEPS })}`),
      ask(this.#name, `anomalies?${query({ key, limit: MOST_FLAGGED })}`),
    ]);
    const [{ value, low, high }] = forecast;
    const exact = precisely(high - low);
    const next = el("p", `Next${key === null ? "" : ` for ${key}`}: ${exact(value)}, 90% within ${exact(low)} to ${exact(high)}`);
    const normal = own.find(({ state, cause }) => state === "open" && cause !== "silent")?.expected;
    const caution = normal != null && note("A forecast follows the latest level, so during an incident it is not what is normal.");
    return { ...forecastChart(forecast, anomalies, normal), notes: [next, caution, history] };
  }

  close() {
    this.#chart.close();
  }
}
