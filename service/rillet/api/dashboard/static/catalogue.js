// The titles of a recommender's items.

import { ask } from "./api.js";

const TITLE_FIELDS = ["title", "name", "label"];
const MOST_ITEMS = 1000;

/** Gives a function from each of these ids to its title, or to nothing if it has none. */
export async function titlesOf(name, ids) {
  const candidate = [...new Set(ids)].slice(0, MOST_ITEMS);
  const asked = { candidate, n: MOST_ITEMS, include_seen: true, fields: TITLE_FIELDS };
  const { items } = candidate.length ? await ask(name, "recommendations", JSON.stringify(asked)) : { items: [] };
  const titles = new Map(items.map((item) => [item.item, TITLE_FIELDS.map((field) => item[field]).find(Boolean)]));
  return (id) => titles.get(id)?.toString();
}
