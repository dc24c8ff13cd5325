// One fit: its progress while it runs, then its result.

import { call, download, methods, route, send } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { curlCommand } from "../lib/curl.js";
import { card, el, failure, fill, heading, note, row, stack } from "../lib/dom.js";
import { brief, moment, number, shorten, words } from "../lib/format.js";
import { storedKey } from "../lib/key.js";
import { withoutDefaults } from "../lib/schema-form.js";
import { resultView } from "../views/result.js";
import { datasetName, fitTitle, showHistory } from "./history.js";
import { loadResult } from "./source.js";

const COUPLINGS = 1000;

const isOpen = ({ status }) => status === "queued" || status === "running";

export async function fitPage(page, [id], signal) {
  const path = route`v1/fits/${id}`;
  let fit = await call(path);
  const dataset = await call(route`v1/datasets/${fit.dataset}`);
  if (isOpen(fit)) {
    const progress = progressCard(path);
    fill(page, fitHeading(fit, dataset), progress.node);
    while (isOpen(fit)) {
      progress.show(fit);
      fit = await call(path, { headers: { Prefer: "wait=1" }, signal });
    }
    showHistory();
  }
  const errors = stack();
  const succeeded = fit.status === "succeeded";
  const head = fitHeading(fit, dataset, succeeded && (await comparePicker(fit)), ...fitActions(fit, errors));
  if (!succeeded) return fill(page, head, errors, fit.error ? failure({ message: fit.error.message }) : note("It was cancelled."));
  const { result, source } = await loadResult(fit, dataset);
  return fill(page, head, errors, resultView(result, source), await takeAwayCard(fit));
}

/** The options that were asked for, without the method and the defaults. */
export async function askedOptions({ options }) {
  const { schema } = (await methods()).find(({ name }) => name === options.method);
  return withoutDefaults(options, schema.properties);
}

function fitHeading(fit, dataset, ...actions) {
  const link = el("a", { href: route`#/datasets/${dataset.id}` }, datasetName(dataset));
  const badge = !isOpen(fit) && el("span", { class: `badge ${fit.status}` }, fit.status);
  return heading([`${fit.options.method} on `, link], [`${moment(fit.created_at)} `, badge], ...actions);
}

function fitActions(fit, errors) {
  const remove = async () => {
    if (!confirm("Delete this fit? This cannot be undone.")) return;
    await send(route`v1/fits/${fit.id}`, { method: "DELETE" });
    location.hash = route`#/datasets/${fit.dataset}`;
  };
  const change = () => (location.hash = route`#/datasets/${fit.dataset}/${fit.id}`);
  return [action("Change options", errors, change), action("Delete", errors, remove, { class: "danger" })];
}

function progressCard(path) {
  const [bar, stage, errors] = [el("progress", { "aria-label": "Progress" }), el("p", { role: "status" }), stack()];
  const cancel = action("Cancel", errors, () => send(`${path}/cancel`, { method: "POST" }));
  const show = ({ status, progress }) => {
    const { fraction, iteration, objective } = progress ?? {};
    const what = status === "queued" ? "Waiting for a worker" : words(progress?.stage ?? "starting");
    const parts = [what, iteration != null && `iteration ${number(iteration)}`, objective != null && `objective ${number(objective, 6)}`];
    stage.textContent = parts.filter(Boolean).join(" · ");
    if (fraction == null) bar.removeAttribute("value");
    else bar.value = fraction;
  };
  return { node: card("Fitting", "It carries on if you leave this page.", bar, stage, errors, row(cancel)), show };
}

async function comparePicker(fit) {
  const { items } = await call("v1/fits", { query: { limit: 100 } });
  const others = items.filter(({ id, status }) => id !== fit.id && status === "succeeded");
  if (!others.length) return null;
  const option = async (other) => {
    const asked = await askedOptions(other);
    const options = Object.keys(asked).length ? shorten(brief(asked), 60) : "defaults";
    return el("option", { value: other.id }, `${fitTitle(other)} · ${options} · ${moment(other.created_at)}`);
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

async function takeAwayCard(fit) {
  const [path, errors] = [route`v1/fits/${fit.id}`, stack()];
  const stem = `${fit.options.method}-${fit.id.slice(0, 8)}`;
  const result = (format) => action(format.toUpperCase(), errors, () => download(`${path}/result`, { format }, `${stem}.${format}`));
  const couplings = action("Strongest couplings as CSV", errors, () => download(`${path}/couplings`, { format: "csv", top: COUPLINGS }, `${stem}.csv`));
  const body = { dataset: fit.dataset, method: fit.options.method, ...(await askedOptions(fit)) };
  const command = curlCommand(new URL("v1/fits", document.baseURI).href, body, Boolean(storedKey()));
  const copy = navigator.clipboard && action("Copy", errors, () => navigator.clipboard.writeText(command), { class: "link" });
  return card(
    "Download or repeat",
    null,
    row(["json", "npz", "mat"].map(result), couplings),
    errors,
    row(el("h3", {}, "The command that repeats this fit"), copy),
    el("pre", { tabindex: 0 }, command),
  );
}
