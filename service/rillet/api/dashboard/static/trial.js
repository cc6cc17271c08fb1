// The box for trying a prediction or a user's recommendations. It never teaches the model.

import { answer } from "./answers.js";
import { ApiError, ask } from "./api.js";
import { el, show } from "./dom.js";
import { lastStep } from "./quality.js";

const MOST_INPUTS = 12;

/** `{name, type}` of what a request can hold. A summary leaves out fields that have a role. */
function inputsFor(spec, fields) {
  const { kind, key_field, value_field, time_field } = lastStep(spec);
  if (kind === "recommender") return [{ name: "user", type: "id" }, { name: "recent", type: "an item's id" }];
  if (kind === "graph") return [{ name: "node", type: "id" }];
  const roles = [
    ...[key_field ?? []].flat().map((name) => ({ name, type: "key" })),
    { name: value_field, type: "number" },
    { name: time_field, type: "time" },
  ];
  return [...roles.filter(({ name }) => name), ...fields];
}

function routeFor(kind) {
  if (kind === "recommender") return "recommendations";
  return kind === "classifier" || kind === "regressor" ? "predict?explain=true" : "predict";
}

export class Trial {
  #inputs = new Map();
  #grid = el("div.inputs");
  #json = el("textarea", { rows: 6, spellcheck: "false", "aria-label": "Request as JSON" });
  #asJson = el("input", { type: "checkbox" });
  #result = el("div.result", { "aria-live": "polite" });

  constructor(name, spec) {
    const { kind } = lastStep(spec);
    const lists = kind === "recommender";
    this.#json.hidden = true;
    this.#asJson.addEventListener("change", () => this.#switchEditor());
    this.element = el("form.panel",
      el("h2", lists ? "Try recommendations" : "Try a prediction"),
      this.#grid,
      this.#json,
      el("div.actions", el("button", lists ? "Recommend" : "Predict"), el("label", this.#asJson, "Edit as JSON")),
      this.#result);
    this.element.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit(name, kind);
    });
  }

  /** Only adds inputs, so nothing that was typed is lost. */
  update(spec, fields) {
    for (const { name, type } of inputsFor(spec, fields).slice(0, MOST_INPUTS)) {
      if (this.#inputs.has(name)) continue;
      const input = el("input", { placeholder: type, autocomplete: "off", autocapitalize: "off" });
      this.#inputs.set(name, input);
      this.#grid.append(el("label", el("span.name", { title: name }, name), input));
    }
  }

  /** Values go as text, which the service reads just as it would in an event. */
  #typed() {
    const filled = [...this.#inputs].filter(([, input]) => input.value);
    return JSON.stringify(Object.fromEntries(filled.map(([name, input]) => [name, input.value])), null, 2);
  }

  #switchEditor() {
    this.#grid.hidden = this.#asJson.checked;
    this.#json.hidden = !this.#asJson.checked;
    // Unlike `value`, this gives way to whatever the user has written there.
    this.#json.defaultValue = this.#typed();
  }

  async #submit(name, kind) {
    try {
      const reply = await ask(name, routeFor(kind), this.#asJson.checked ? this.#json.value : this.#typed());
      show(this.#result, (reply.predictions ?? [reply]).map((one) => answer(kind, one)));
    } catch (failure) {
      if (!(failure instanceof ApiError)) throw failure;
      show(this.#result, el("p.bad", failure.message));
    }
  }
}
