// The lists of earlier fits and datasets, beside every page.

import { call, route } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { el, fill, note, refresher, stack } from "../lib/dom.js";
import { moment, number } from "../lib/format.js";

const PAGE_SIZE = 8;
const names = new Map(); // of the datasets listed so far, by id
const errors = stack();

export const datasetName = (dataset) => dataset.name ?? `Dataset ${dataset.id.slice(0, 8)}`;

export const showHistory = refresher(
  errors,
  () => Promise.all(["v1/fits", "v1/datasets"].map((path) => call(path, { query: { limit: PAGE_SIZE } }))),
  ([fits, datasets]) => {
    const datasetList = list("Datasets", "v1/datasets", datasets, datasetEntry);
    fill(document.getElementById("history"), errors, list("Fits", "v1/fits", fits, fitEntry), datasetList);
  },
);

function list(title, path, firstPage, entry) {
  const items = el("ul");
  let next;
  const add = (page) => {
    items.append(...page.items.map(entry));
    next = page.next;
    older.hidden = !next;
  };
  const older = action("Show older", errors, async () => add(await call(path, { query: { limit: PAGE_SIZE, after: next } })), { class: "link" });
  add(firstPage);
  return el("nav", { "aria-label": title }, el("h2", {}, title), items, !firstPage.items.length && note("None yet."), older);
}

function datasetEntry(dataset) {
  names.set(dataset.id, datasetName(dataset));
  const shape = `${number(dataset.series)} × ${number(dataset.steps)} × ${number(dataset.variables.length)}`;
  return link(route`#/datasets/${dataset.id}`, datasetName(dataset), shape);
}

export const fitTitle = ({ dataset, options }) => [options.method, names.get(dataset)].filter(Boolean).join(" on ");

function fitEntry(fit) {
  const status = fit.status === "succeeded" ? "" : ` · ${fit.status}`;
  return link(route`#/fits/${fit.id}`, fitTitle(fit), moment(fit.created_at) + status);
}

function link(href, title, detail) {
  const lines = [el("span", {}, title), el("span", { class: "muted" }, detail)];
  return el("li", {}, el("a", { href, title, "aria-current": href === location.hash && "page" }, lines));
}
