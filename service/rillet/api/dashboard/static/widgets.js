// The small displays that several panels share.

import { el } from "./dom.js";
import { MISSING, label, number, score } from "./format.js";

export const note = (...content) => el("p.muted", ...content);

export const chip = (text, tone = "") => el(`span.chip.${tone}`, text);

/** Says how many entries a list left out, if any. */
export const more = (total, shown) => total > shown && note(`and ${number(total - shown)} more`);

/** Columns whose heading is wrapped in `numeric` align to the right. */
export function table(headings, rows) {
  const cell = (tag, content, column) => el(headings[column].numeric ? `${tag}.numeric` : tag, content);
  return el("div.scrolls",
    el("table",
      el("thead", el("tr", headings.map((heading, column) => cell("th", heading.numeric ?? heading, column)))),
      el("tbody", rows.map((row) => el("tr", row.map((content, column) => cell("td", content, column)))))));
}

export const numeric = (heading) => ({ numeric: heading });

/** A bar for each `[name, value]`, scaled to the largest. Negative values get another colour. */
export function bars(entries, format = number) {
  const largest = Math.max(...entries.map(([, value]) => Math.abs(value))) || 1;
  return el("div.bars", entries.map(([name, value]) => [
    el("span.bar-name", name),
    el("span.track", el(value < 0 ? "span.negative" : "span", { style: `width: ${(100 * Math.abs(value)) / largest}%` })),
    el("span.numeric", format(value)),
  ]));
}

/** Those members of an API object that are single values; the rest are left out. */
export function facts(members) {
  const plain = Object.entries(members).filter(([, value]) => typeof value !== "object");
  const text = (key, value) => {
    if (typeof value === "boolean") return value ? "yes" : "no";
    return typeof value === "number" ? score(key, value) : value || MISSING;
  };
  return plain.length > 0 &&
    el("dl.facts", plain.map(([key, value]) => el("div", el("dt", label(key)), el("dd", text(key, value)))));
}
