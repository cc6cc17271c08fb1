// What to do first, for as long as nothing has been learned.

import { el } from "./dom.js";
import { lastStep } from "./quality.js";
import { note } from "./widgets.js";

const address = () => new URL(".", location).href.replace(/\/$/, "");

/** As one argument of a shell command. */
const quoted = (name) => (/^\w[\w.-]*$/.test(name) ? name : `-- '${name.replaceAll("'", "'\\''")}'`);

function neededColumns(spec) {
  const { kind, target, user_field, item_field, source_field, target_field, key_field, value_field } = lastStep(spec);
  if (kind === "bandit") return ["action", "reward"];
  return [kind !== "anomaly" && target, user_field, item_field, source_field, target_field, key_field, value_field]
    .flat().filter(Boolean);
}

export function sendingSteps({ name, spec }) {
  const columns = neededColumns(spec);
  return [
    note("Teach it from a file", columns.length > 0 && ` that has the column${columns.length > 1 ? "s" : ""} ${columns.join(", ")}`, ":"),
    el("pre", `export RILLET_URL=${address()}\nrillet send ${quoted(name)} events.csv`),
  ];
}

export function firstSteps(models) {
  return el("section.panel.lone.first-steps",
    el("h2", models.length ? "Nothing learned yet" : "No models yet"),
    models.length ? sendingSteps(models[0]) : [
      note("Teach one from a file that has a column y:"),
      el("pre", `export RILLET_URL=${address()}\nrillet create churn classifier\nrillet send churn customers.csv`),
    ],
    note("Or watch a generated shop feed a few:"),
    el("pre", `rillet demo --url ${address()}`));
}
