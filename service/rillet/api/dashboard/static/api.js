// Requests to the service, with this tab's key.

const KEY_ITEM = "rillet-key";
const TIMEOUT_MS = 20_000;
export const UNAUTHORIZED = 401;

export const key = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (value) => sessionStorage.setItem(KEY_ITEM, value),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

/** `status` is undefined when no answer came. */
export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(path, body) {
  let response, content;
  try {
    response = await fetch(path, {
      method: body === undefined ? "GET" : "POST",
      body,
      headers: { "Content-Type": "application/json", ...(key.get() && { Authorization: `Bearer ${key.get()}` }) },
      cache: "no-store",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    content = await response.json();
  } catch {
    throw new ApiError("The service is not answering.", response?.status);
  }
  if (!response.ok) throw new ApiError(content.detail, response.status);
  return { content, stale: response.headers.has("Rillet-Stale") };
}

export async function listModels() {
  const { content, stale } = await request("v1/models");
  return { models: content.models, stale };
}

/** Gets one of a model's routes, or posts the JSON text `body` to it. */
export async function ask(name, route, body) {
  return (await request(`v1/models/${encodeURIComponent(name)}/${route}`, body)).content;
}
