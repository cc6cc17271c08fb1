// What a bandit has earned, and what it expects of each action.

import { el } from "./dom.js";
import { MISSING, number, percent, precisely } from "./format.js";
import { Misread } from "./request.js";
import { bars, more, note, numeric, table } from "./widgets.js";

const MOST_ACTIONS = 12;
const MOST_TRIED = 50;

export const isOfAction = (field) => /^action(\.|$)/.test(field);

export function earnings({ mean_reward: earned, decisions, estimates }) {
  if (!decisions) return note("It has made no decision yet.");
  const { random, best_fixed: fixed, challengers } = estimates;
  const row = ([name, estimate]) => {
    if (!estimate) return [name, MISSING, "too few rewards"];
    const exact = precisely(estimate.high - estimate.low);
    return [name, exact(estimate.value), `${exact(estimate.low)} to ${exact(estimate.high)}`];
  };
  const others = [
    ["Choosing at random", random],
    [fixed ? `Always ${fixed.action}` : "The best fixed action", fixed],
    ...Object.entries(challengers).map(([name, estimate]) => [`Challenger ${name}`, estimate]),
  ];
  return table(["Policy", numeric("Mean reward"), numeric("90% within")],
    [[el("strong", "This bandit"), el("strong", number(earned)), "measured"], ...others.map(row)]);
}

export function actionShares({ actions }) {
  const entry = ({ id, share, mean_reward: earned, logged_reward: logged }) => [
    [id, (earned ?? logged) !== null && el("small.muted", `${earned === null ? "logged" : "mean"} reward ${number(earned ?? logged)}`)],
    share,
  ];
  return actions.length > 0 && [bars(actions.slice(0, MOST_ACTIONS).map(entry), percent), more(actions.length, MOST_ACTIONS)];
}

function offered(given, known) {
  if (given === undefined) return known.slice(0, MOST_TRIED).map(({ id }) => id);
  return typeof given === "string" ? given.split(",").map((id) => id.trim()).filter(Boolean) : [given].flat();
}

/** An event for each action. A real decision would be remembered, and learned as one that earned nothing. */
export function eventsFor(request, { actions: known }) {
  if (request?.constructor !== Object) throw new Misread("Give one JSON object, with the context's fields and actions.");
  const { actions, context, ...fields } = request;
  const events = offered(actions, known).map((action) => ({ ...fields, ...(context?.constructor === Object ? context : { context }), action }));
  if (!events.length) throw new Misread("Name some actions, with commas between them.");
  return events;
}

export function decision(events, predictions, { fields }) {
  const rewards = predictions.map(({ expected_reward: reward }, row) => [String(events[row].action?.id ?? events[row].action), reward])
    .sort(([, a], [, b]) => b - a);
  const features = fields.map(({ name }) => name).filter((name) => name.startsWith("action.") && name !== "action.id");
  return [
    el("p.headline", el("strong", rewards[0][0]), el("span.muted", "is expected to earn most")),
    el("div.part", el("h3", "Expected reward"), bars(rewards.slice(0, MOST_ACTIONS)), more(rewards.length, MOST_ACTIONS)),
    features.length > 0 && events.some(({ action }) => action?.constructor !== Object) &&
      note(`This leaves out ${features.join(", ")}. In JSON, each action can be an object with its id and features.`),
  ];
}
