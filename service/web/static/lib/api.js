// Calls to the REST API. Addresses are relative, so the page also works behind a path prefix.

import { save } from "./files.js";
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

export const download = async (path, query, name) => save(await (await send(path, { query })).blob(), name);

export const isOpen = ({ status }) => status === "queued" || status === "running";
export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** A fit or a study once it has ended. `watcher` is told of its progress, and of each failure to reach it. */
export async function follow(path, job, watcher, signal) {
  while (isOpen(job)) {
    watcher.show(job);
    const polled = () => call(path, { headers: { Prefer: "wait=1" }, signal });
    job = await persistently(polled, watcher.offline);
  }
  return job;
}

async function persistently(request, onfailure) {
  for (;;) {
    try {
      return await request();
    } catch (error) {
      if (error.name === "AbortError" || (error.status < 500 && error.status !== 429)) throw error;
      onfailure();
      await pause(1);
    }
  }
}

/** `[{name, title, schema}]`: the server's table of methods. */
export const methods = remembered(async () => (await call("v1/methods")).items);

const openApi = remembered(() => call("openapi.json"));

/** The schema of each option of an upload, by name. */
export async function readOptions() {
  const { parameters } = (await openApi()).paths["/v1/datasets"].post;
  const ofReading = parameters.filter((each) => each.in === "query" && !["after", "source"].includes(each.name));
  return Object.fromEntries(ofReading.map(({ name, schema }) => [name, schema]));
}

/** The schema of each argument of an analysis or a study, such as `granger` or `backtest`, by name. */
export async function argumentsOf(name) {
  return (await openApi()).components.schemas[`${name[0].toUpperCase()}${name.slice(1)}Request`].properties;
}

function remembered(load) {
  let value;
  return async () => (value ??= await load());
}

function unreachable(error) {
  if (error.name === "AbortError") throw error;
  throw Object.assign(new Error("The server cannot be reached. Check that it is running."), { unreachable: true });
}

async function refusal(response) {
  const problem = await response.json().catch(() => ({}));
  const detail = problem.detail?.replace(/ With curl, .*/, ""); // that advice is for another client
  const error = new Error(detail ?? `The server answered ${response.status} ${response.statusText}.`);
  return Object.assign(error, { status: response.status, suggestions: problem.suggestions });
}
