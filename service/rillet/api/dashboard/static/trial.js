// The box for trying a prediction or a user's recommendations. It never teaches the model.

import { answer } from "./answers.js";
import { ApiError, ask } from "./api.js";
import { decision, eventsFor, isOfAction } from "./bandit.js";
import { titlesOf } from "./catalogue.js";
import { el, show } from "./dom.js";
import { lastStep } from "./quality.js";
import { Misread, RequestEditor } from "./request.js";

const WORDS = { recommender: ["Try recommendations", "Recommend"], bandit: ["Try a decision", "Compare"] };

/** `{name, type}` of what a request can hold. A summary leaves out fields that have a role. */
function inputsFor(spec, fields) {
  const { kind, key_field, value_field, time_field, node_field } = lastStep(spec);
  if (kind === "recommender") return [{ name: "user", type: "id" }, { name: "recent", type: "an item's id" }];
  if (kind === "graph") return [{ name: node_field, type: "id" }];
  const roles = [
    ...[key_field ?? []].flat().map((name) => ({ name, type: "key" })),
    { name: value_field, type: "number" },
    { name: time_field, type: "time" },
  ];
  if (kind === "bandit") roles.push({ name: "actions", type: "all, or a, b" });
  const others = fields.filter(({ name }) => !roles.some((role) => role.name === name) && !(kind === "bandit" && isOfAction(name)));
  return [...roles.filter(({ name }) => name), ...others];
}

const strongest = ({ weights, clusters }) =>
  (weights ?? clusters?.flatMap(({ distinctive }) => distinctive ?? []) ?? []).map(({ field }) => field);

function routeFor(kind) {
  if (kind === "recommender") return "recommendations";
  return kind === "classifier" || kind === "regressor" ? "predict?explain=true" : "predict";
}

export class Trial {
  #name;
  #kind;
  #summary;
  #editor = new RequestEditor();
  #asJson = el("input", { type: "checkbox" });
  #result = el("div.result", { "aria-live": "polite" });

  constructor(name, spec) {
    [this.#name, this.#kind] = [name, lastStep(spec).kind];
    const [title, verb] = WORDS[this.#kind] ?? ["Try a prediction", "Predict"];
    this.#asJson.addEventListener("change", () => this.#switchEditor());
    this.element = el("form.panel",
      el("h2", title),
      this.#editor.element,
      el("div.actions", el("button", verb), el("label", this.#asJson, "Edit as JSON")),
      this.#result);
    this.element.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#submit();
    });
  }

  update(spec, summary) {
    const hasLostInputs = this.#editor.update(inputsFor(spec, summary.fields), strongest(summary));
    // It has been rolled back or made anew, so the answer was another model's.
    if (hasLostInputs || summary.events < this.#summary?.events) show(this.#result);
    this.#summary = summary;
  }

  #fail(failure) {
    if (!(failure instanceof ApiError || failure instanceof Misread)) throw failure;
    show(this.#result, el("p.bad", failure.message));
  }

  #switchEditor() {
    try {
      this.#editor.useJson(this.#asJson.checked);
      if (this.#result.querySelector(":scope > p.bad")) show(this.#result);
    } catch (failure) {
      this.#asJson.checked = true;
      this.#fail(failure);
    }
  }

  async #answers(request, reply) {
    const answers = reply.predictions ?? reply.lists ?? [reply];
    const ids = answers.flatMap(({ items }) => items ?? []).flatMap(({ item, because }) => [item, ...because]);
    const summary = this.#summary.steps?.at(-1) ?? this.#summary;
    const context = { request, summary, titleOf: await titlesOf(this.#name, ids) };
    return answers.map((one) => answer(this.#kind, one, context));
  }

  async #submit() {
    try {
      const { text, content } = this.#editor.read();
      const events = this.#kind === "bandit" && eventsFor(content, this.#summary);
      const reply = await ask(this.#name, routeFor(this.#kind), events ? JSON.stringify(events) : text);
      show(this.#result,
        reply.unknown_fields && el("p.notice.warn", `The model does not know: ${reply.unknown_fields.join(", ")}`),
        events ? decision(events, reply.predictions, this.#summary) : await this.#answers(content, reply));
    } catch (failure) {
      this.#fail(failure);
    }
  }
}
