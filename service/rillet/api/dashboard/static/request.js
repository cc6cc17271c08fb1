// A request that is edited in a form or as JSON. Both show the one set of values.

import { el, show } from "./dom.js";
import { counted } from "./format.js";
import { note } from "./widgets.js";

const FIRST_INPUTS = 12;
const MOST_INPUTS = 500;
const NUMBER = /^([+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|true|false|na|n\/a|nan|)$/i;
const DATE = /^(\d{4}[-/]\d\d?[-/]\d\d?|$)/;

/** What is wrong with the request, in words for the user. */
export class Misread extends Error {}

/** The service would take such text for a category that it has never seen, and answer without it. */
function check({ name, type, read_as: readAs }, value) {
  if (typeof value !== "string" || !readAs) return;
  const text = value.trim();
  const isWord = (readAs.category || readAs.text) && !/\d/.test(text);
  if (type === "number" && !NUMBER.test(text) && !isWord) {
    throw new Misread(`${name}: “${text}” is not a plain number. Write it like 3500 or 12.5, with no unit or comma.`);
  }
  if (type === "time" && !DATE.test(text) && !NUMBER.test(text) && !isWord) {
    throw new Misread(`${name}: “${text}” is not a date. Write it like 2025-03-01 or 2025-03-01T09:30.`);
  }
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? undefined) ?? "");

export class RequestEditor {
  #values = new Map();
  #fields = new Map();
  #labels = new Map();
  #first = el("div.inputs");
  #rest = el("div.inputs");
  #restTitle = el("summary");
  #more = el("details.more", { hidden: true }, this.#restTitle, this.#rest);
  #remarks = el("div.remarks");
  #form = el("div.part", this.#first, this.#more, this.#remarks);
  #json = el("textarea", { rows: 8, spellcheck: "false", "aria-label": "Request as JSON", hidden: true });
  element = el("div", this.#form, this.#json);

  /**
   * Takes `{name, type, read_as}` for each input, and names in order of strength.
   * Returns whether any input is gone. What was typed in the others stays.
   */
  update(fields, strongest) {
    const gone = [...this.#fields.keys()];
    this.#fields = new Map(fields.map((field) => [field.name, field]));
    const ranked = [...new Set([...fields.filter((field) => !field.read_as).map(({ name }) => name), ...strongest, ...this.#fields.keys()])]
      .filter((name) => this.#fields.has(name)).slice(0, MOST_INPUTS);
    const lost = gone.filter((name) => !this.#fields.has(name));
    for (const name of lost) {
      this.#labels.get(name)?.remove();
      this.#labels.delete(name);
      this.#values.delete(name);
    }
    this.#arrange(ranked);
    this.#remark();
    return lost.length > 0;
  }

  #arrange(ranked) {
    const [first, listed] = [new Set(ranked.slice(0, FIRST_INPUTS)), new Set(ranked)];
    // Moving an input would take the focus from it, or hide what was typed.
    const isInUse = this.#values.size > 0 || this.#form.contains(document.activeElement);
    for (const [name, { type }] of this.#fields) {
      if (!listed.has(name) && !this.#labels.has(name)) continue;
      const label = this.#labels.get(name) ?? this.#newInput(name);
      const place = first.has(name) ? this.#first : this.#rest;
      if (!label.parentNode || (label.parentNode !== place && !isInUse)) place.append(label);
      label.lastChild.placeholder = type;
    }
    this.#more.hidden = !this.#rest.children.length;
    show(this.#restTitle, counted(this.#rest.children.length, "more field"));
  }

  #newInput(name) {
    const input = el("input", { autocomplete: "off", autocapitalize: "off" });
    input.value = asText(this.#values.get(name));
    // Values go as text, which the service reads just as it would in an event.
    input.addEventListener("input", () => (input.value ? this.#values.set(name, input.value) : this.#values.delete(name)));
    this.#labels.set(name, el("label", el("span.name", { title: name }, name), input));
    return this.#labels.get(name);
  }

  #remark() {
    const others = [...this.#values.keys()].filter((name) => !this.#labels.has(name));
    const unlisted = this.#fields.size - this.#labels.size;
    show(this.#remarks,
      others.length > 0 && note(`Also sent, from the JSON: ${others.join(", ")}`),
      unlisted > 0 && note(`${counted(unlisted, "weaker field")} can be given in JSON.`));
  }

  #parsed() {
    try {
      return JSON.parse(this.#json.value);
    } catch (failure) {
      throw new Misread(`This is not valid JSON: ${failure.message}`);
    }
  }

  /** Throws if the form cannot show what the JSON holds. */
  useJson(isJson) {
    if (isJson) this.#json.value = this.#formText();
    else {
      const parsed = this.#json.value.trim() ? this.#parsed() : {};
      if (parsed?.constructor !== Object) throw new Misread("The form can show one JSON object only.");
      this.#values = new Map(Object.entries(parsed));
      for (const [name, label] of this.#labels) label.lastChild.value = asText(this.#values.get(name));
      this.#more.open ||= [...this.#rest.querySelectorAll("input")].some((input) => input.value);
      this.#remark();
    }
    [this.#form.hidden, this.#json.hidden] = [isJson, !isJson];
  }

  #formText() {
    return JSON.stringify(Object.fromEntries(this.#values), null, 2);
  }

  /** `{text, content}` of the request. Throws for a value that the model would misread. */
  read() {
    const content = this.#json.hidden ? Object.fromEntries(this.#values) : this.#parsed();
    for (const [name, value] of [content].flat().flatMap((event) => Object.entries(event ?? {}))) {
      const field = this.#fields.get(name.trim().toLowerCase());
      if (field) check(field, value);
    }
    return { text: this.#json.hidden ? this.#formText() : this.#json.value, content };
  }
}
