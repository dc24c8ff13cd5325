// The lists of earlier fits and datasets, beside every page.

import { call, isOpen, pause, route } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { el, fill, note, refresher, stack } from "../lib/dom.js";
import { moment, number } from "../lib/format.js";

const PAGE_SIZE = 8;
const POLL_SECONDS = 2;
const names = new Map(); // of datasets, by id; each may be a promise
const errors = stack();

export const datasetName = (dataset) => dataset.name ?? `Dataset ${dataset.id.slice(0, 8)}`;

export async function fitTitle({ dataset: id, options }) {
  if (!names.has(id)) names.set(id, call(route`v1/datasets/${id}`).then(datasetName, () => void names.delete(id)));
  return [options.method, await names.get(id)].filter(Boolean).join(" on ");
}

export const showHistory = refresher(
  errors,
  async () => {
    const datasets = await list("Datasets", "v1/datasets", {}, datasetEntry); // first, as it learns their names
    return [await fitList("Fits", {}, fitTitle), datasets];
  },
  (lists) => fill(document.getElementById("history"), errors, lists),
);

/** The fits that match `query`, each under the name that `titleOf` resolves to. */
export const fitList = (title, query, titleOf) => list(title, "v1/fits", query, async (fit) => fitEntry(fit, await titleOf(fit)));

async function list(title, path, query, entry) {
  const [items, failures] = [el("ul"), stack()];
  let next;
  const add = async () => {
    const page = await call(path, { query: { ...query, limit: PAGE_SIZE, after: next } });
    items.append(...(await Promise.all(page.items.map(entry))));
    next = page.next;
    older.hidden = !next;
  };
  const older = action("Show older", failures, add, { class: "link" });
  await add();
  return el("nav", { class: "listing", "aria-label": title }, el("h2", {}, title), items, !items.firstChild && note("None yet."), failures, older);
}

function datasetEntry(dataset) {
  names.set(dataset.id, datasetName(dataset));
  const shape = `${number(dataset.series)} × ${number(dataset.steps)} × ${number(dataset.variables.length)}`;
  return link(route`#/datasets/${dataset.id}`, datasetName(dataset), el("span", { class: "muted" }, shape));
}

function fitEntry(fit, title) {
  const detail = el("span", { class: "muted" });
  keepCurrent(detail, fit);
  return link(route`#/fits/${fit.id}`, title, detail);
}

/** Shows a fit's status for as long as it can change and `detail` is on the page. */
async function keepCurrent(detail, fit) {
  for (;;) {
    detail.textContent = moment(fit.created_at) + (fit.status === "succeeded" ? "" : ` · ${fit.status}`);
    if (!isOpen(fit)) return;
    await pause(POLL_SECONDS);
    if (!detail.isConnected) return;
    fit = await call(route`v1/fits/${fit.id}`).catch(({ status }) => (status === 404 ? { ...fit, status: "deleted" } : fit));
  }
}

function link(href, title, detail) {
  const current = `${location.hash}/`.startsWith(`${href}/`);
  return el("li", {}, el("a", { href, title, "aria-current": current && "page" }, el("span", {}, title), detail));
}
