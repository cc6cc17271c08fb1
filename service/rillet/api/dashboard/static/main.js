// Polls the service, and chooses what to show: the key form, the list or one model.

import { ApiError, UNAUTHORIZED, key, listModels } from "./api.js";
import { show } from "./dom.js";
import { linkedModel, overview } from "./overview.js";
import { ModelPage } from "./page.js";
import { Rates } from "./quality.js";

const POLL_MS = 2000;
const byId = (id) => document.getElementById(id);
const [workspace, keyForm, filter] = ["workspace", "key-form", "filter"].map(byId);
const rates = new Rates();
let models = [];
let page;
let timer;
let latestPoll = 0;

function setConnection(state, tone, trouble) {
  byId("connection").className = `chip ${tone}`;
  show(byId("connection"), state);
  show(byId("trouble"), trouble);
}

function showList() {
  filter.hidden = !models.length;
  show(byId("models"), overview(models, filter.value, rates));
}

function followLink() {
  const name = linkedModel();
  page?.close();
  page = name ? new ModelPage(name) : undefined;
  document.title = name ? `${name} · Rillet` : "Rillet";
  workspace.classList.toggle("one-model", Boolean(page));
  if (page) {
    byId("model").append(page.element);
    page.element.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  poll();
}

function askForKey() {
  byId("key-refused").hidden = !key.get();
  key.forget();
  setConnection("Locked", "");
  workspace.hidden = byId("forget-key").hidden = true;
  keyForm.hidden = false;
  keyForm.elements.key.focus();
}

async function showModels(list) {
  models = list.models;
  rates.record(models);
  if (list.stale) setConnection("Stale", "warn", "Redis is out of reach. This is what one worker has in memory.");
  else setConnection("Live", "good");
  workspace.hidden = false;
  keyForm.hidden = true;
  byId("forget-key").hidden = !key.get();
  showList();
  await page?.update(models.find(({ name }) => name === page.name), rates);
}

/** Each poll starts the next when it is done, so a slow service is never asked faster than it answers. */
async function poll() {
  clearTimeout(timer);
  const thisPoll = ++latestPoll;
  const isLatest = () => thisPoll === latestPoll;
  const outcome = await listModels().catch((failure) => failure);
  if (!isLatest()) return;
  if (outcome.status === UNAUTHORIZED) return askForKey();
  try {
    if (outcome instanceof ApiError) setConnection("Offline", "bad", `Nothing here is current. ${outcome.message}`);
    else await showModels(outcome);
  } finally {
    if (isLatest() && !document.hidden) timer = setTimeout(poll, POLL_MS);
  }
}

keyForm.addEventListener("submit", (event) => {
  event.preventDefault();
  key.set(keyForm.elements.key.value.trim());
  keyForm.reset();
  poll();
});
byId("forget-key").addEventListener("click", () => {
  key.forget();
  location.reload();
});
filter.addEventListener("input", showList);
document.addEventListener("visibilitychange", () => document.hidden || poll());
addEventListener("hashchange", followLink);
followLink();
