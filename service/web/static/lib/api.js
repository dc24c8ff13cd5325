// Calls to the REST API. Addresses are relative, so the page also works behind a path prefix.

import { askForKey, storedKey } from "./key.js";

/** A path with each value escaped: route`v1/fits/${id}`. */
export const route = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** The response to a request, or an Error that carries the server's message. */
export async function send(path, { query = {}, json, headers = {}, ...request } = {}) {
  const url = new URL(path, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    for (const item of [value ?? []].flat()) url.searchParams.append(name, item);
  }
  if (json) {
    request = { method: "POST", body: JSON.stringify(json), ...request };
    headers = { "Content-Type": "application/json", ...headers };
  }
  for (;;) {
    const key = storedKey();
    const authorised = key ? { ...headers, Authorization: `Bearer ${key}` } : headers;
    const response = await fetch(url, { ...request, headers: authorised }).catch(unreachable);
    if (response.ok) return response;
    if (response.status !== 401) throw await refusal(response);
    if (key === storedKey()) await askForKey();
  }
}

export const call = async (path, request) => (await send(path, request)).json();

export async function download(path, query, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await send(path, { query })).blob());
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** `[{name, title, schema}]`: the server's table of methods. */
export const methods = remembered(async () => (await call("v1/methods")).items);

/** The schema of each option of an upload, by name. */
export const readOptions = remembered(async () => {
  const { parameters } = (await call("openapi.json")).paths["/v1/datasets"].post;
  const inQuery = parameters.filter((parameter) => parameter.in === "query");
  return Object.fromEntries(inQuery.map(({ name, schema }) => [name, schema]));
});

function remembered(load) {
  let value;
  return async () => (value ??= await load());
}

function unreachable(error) {
  throw error.name === "AbortError" ? error : new Error("The server cannot be reached. Check that it is running.");
}

async function refusal(response) {
  const problem = await response.json().catch(() => ({}));
  const error = new Error(problem.detail ?? `The server answered ${response.status} ${response.statusText}.`);
  return Object.assign(error, { status: response.status });
}
