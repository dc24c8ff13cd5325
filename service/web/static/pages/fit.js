// One fit: its progress while it runs, then its result.

import { call, download, isOpen, route, send } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { curlCommand } from "../lib/curl.js";
import { card, el, failure, fill, heading, note, row, stack } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { storedKey } from "../lib/key.js";
import { resultView } from "../views/result.js";
import { questions } from "./asking.js";
import { askedInBrief, askedOptions } from "./fit-form.js";
import { datasetName, fitTitle, showHistory } from "./history.js";
import { watch } from "./progress.js";
import { loadResult } from "./source.js";

export async function fitPage(page, [id, tab], signal) {
  const path = route`v1/fits/${id}`;
  let fit = await call(path);
  const dataset = await call(route`v1/datasets/${fit.dataset}`);
  if (isOpen(fit)) {
    const { node, ended } = watch(path, fit, signal);
    fill(page, fitHeading(fit, dataset), card("Fitting", "It carries on if you leave this page.", node));
    fit = await ended;
    showHistory();
  }
  const errors = stack();
  const succeeded = fit.status === "succeeded";
  const head = fitHeading(fit, dataset, succeeded && (await comparePicker(fit)), ...fitActions(fit, errors));
  if (!succeeded) return fill(page, head, errors, fit.error ? failure({ message: fit.error.message }) : note("It was cancelled."));
  const { result, source } = await loadResult(fit, dataset);
  const more = { ...questions(fit, result, source, signal), Download: () => takeAwayCard(fit, source.stem) };
  const ontab = (title) => history.replaceState(null, "", route`#/fits/${id}/${title}`);
  return fill(page, head, errors, resultView(result, source, { more, tab, ontab }));
}

function fitHeading(fit, dataset, ...actions) {
  const link = el("a", { href: route`#/datasets/${dataset.id}` }, datasetName(dataset));
  const badge = !isOpen(fit) && fit.status !== "succeeded" && el("span", { class: `badge ${fit.status}` }, fit.status);
  return heading([`${fit.options.method} on `, link], [`${moment(fit.created_at)} `, badge], ...actions);
}

function fitActions(fit, errors) {
  const remove = async () => {
    const cascade = (await call("v1/studies", { query: { fit: fit.id, limit: 1 } })).items.length > 0;
    if (!confirm(`Delete this fit${cascade ? " and all its studies" : ""}? This cannot be undone.`)) return;
    await send(route`v1/fits/${fit.id}`, { method: "DELETE", query: { cascade } });
    location.hash = route`#/datasets/${fit.dataset}`;
  };
  const change = () => (location.hash = route`#/datasets/${fit.dataset}/${fit.id}`);
  return [action("Change options", errors, change), action("Delete", errors, remove, { class: "danger" })];
}

async function comparePicker(fit) {
  const { items } = await call("v1/fits", { query: { limit: 100 } });
  const others = items.filter(({ id, status }) => id !== fit.id && status === "succeeded");
  if (!others.length) return null;
  const option = async (other) => {
    const title = other.dataset === fit.dataset ? other.options.method : await fitTitle(other);
    return el("option", { value: other.id }, `${title} · ${await askedInBrief(other)} · ${moment(other.created_at)}`);
  };
  const group = async (label, fits) => fits.length > 0 && el("optgroup", { label }, await Promise.all(fits.map(option)));
  const menu = el(
    "select",
    { "aria-label": "Fit to compare with", onchange: () => (compare.disabled = !menu.value) },
    el("option", { value: "" }, "Another fit…"),
    await group("On this dataset", others.filter(({ dataset }) => dataset === fit.dataset)),
    await group("On other datasets", others.filter(({ dataset }) => dataset !== fit.dataset)),
  );
  const onclick = () => (location.hash = route`#/compare/${fit.id}/${menu.value}`);
  const compare = el("button", { type: "button", disabled: true, onclick }, "Compare");
  return el("span", { class: "control picker" }, menu, compare);
}

async function takeAwayCard(fit, stem) {
  const [path, errors] = [route`v1/fits/${fit.id}`, stack()];
  const result = (format) => action(format.toUpperCase(), errors, () => download(`${path}/result`, { format }, `${stem}.${format}`));
  const body = { dataset: fit.dataset, method: fit.options.method, ...(await askedOptions(fit)) };
  const command = curlCommand(new URL("v1/fits", document.baseURI).href, body, Boolean(storedKey()));
  const copy = navigator.clipboard && action("Copy", errors, () => navigator.clipboard.writeText(command), { class: "link" });
  return card(
    "The result",
    "The model, its diagnostics and its options.",
    row(["json", "npz", "mat"].map(result)),
    errors,
    row(el("h3", {}, "The command that repeats this fit"), copy),
    el("pre", { tabindex: 0 }, command),
  );
}
