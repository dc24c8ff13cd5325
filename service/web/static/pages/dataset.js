// One dataset: how it was read, what it looks like, and the form that fits it.

import { call, route, send } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { card, el, fill, heading, notices, stack, terms } from "../lib/dom.js";
import { brief, count, number, words } from "../lib/format.js";
import { seriesCard } from "../views/series.js";
import { askedInBrief, fitForm } from "./fit-form.js";
import { datasetName, fitList } from "./history.js";
import { MOST_STEPS } from "./source.js";
import { reader, suggestionButtons, uploads } from "./upload.js";

/** With `from`, the id of an earlier fit, the form starts from that fit's options. */
export async function datasetPage(page, [id, from], left) {
  const path = route`v1/datasets/${id}`;
  const [dataset, earlier] = await Promise.all([call(path), from && call(route`v1/fits/${from}`)]);
  const values = (series, columns) => call(`${path}/values`, { query: { series, columns, max_steps: MOST_STEPS } });
  const errors = stack();
  const remove = async () => {
    const cascade = (await call("v1/fits", { query: { dataset: id, limit: 1 } })).items.length > 0;
    if (!confirm(`Delete ${datasetName(dataset)}${cascade ? " and all its fits" : ""}? This cannot be undone.`)) return;
    await send(path, { method: "DELETE", query: { cascade } });
    location.hash = "#/";
  };
  const titleOf = async (fit) => `${fit.options.method} · ${await askedInBrief(fit)}`;
  const [correction, form, fits] = await Promise.all([correctionOf(dataset, left), fitForm(dataset, earlier), fitList("Its fits", { dataset: id }, titleOf)]);
  fill(
    page,
    heading(datasetName(dataset), shapeOf(dataset), action("Delete", errors, remove, { class: "danger" })),
    errors,
    notices(dataset.warnings, ({ suggestions }) => suggestionButtons(suggestions, correction.readWith)),
    layoutCard(dataset, correction),
    seriesCard(dataset, values),
    form,
    fits.querySelector("li") && el("section", { class: "card" }, fits),
  );
  if (earlier) form.scrollIntoView();
}

function shapeOf({ series, steps, variables, missing }) {
  const cells = missing ? count(missing, "missing cell") : "no missing cells";
  return [`${number(series)} series`, count(steps, "step"), count(variables.length, "variable"), cells].join(" · ");
}

function layoutCard(dataset, { outcome, form }) {
  if (dataset.synthetic) {
    const facts = Object.entries(dataset.synthetic).filter(([, value]) => value != null);
    return card("How it was generated", null, terms("facts", facts.map(([name, value]) => [words(name), brief(value)])));
  }
  const { times = {}, options: _, transforms: __, ...layout } = dataset.layout;
  const stamps = Object.values(times);
  const [from, to] = [stamps[0], stamps.at(-1)].map((stamp) => stamp?.replace(/(\d)T(\d)/, "$1 $2"));
  const ownTimes = dataset.series > 1 && (layout.period || layout.align === "position");
  const span = ownTimes ? { first_series_from: from, first_series_to: to } : { from, to };
  const facts = Object.entries({ ...layout, ...span, variables: dataset.variables })
    .filter(([name, value]) => value && value.length !== 0 && !name.startsWith("series_"))
    .map(([name, value]) => [words(name), brief(value, 30)]);
  return card("How it was read", null, terms("facts", facts), outcome, form);
}

/** The server keeps the numbers and not the file, so a correction uploads it again, as a new dataset. */
function correctionOf({ id, layout, variables }, left) {
  const names = [layout.series, layout.time, layout.dropped, variables].flatMap((listed) => listed ?? []);
  const sent = uploads.get(id);
  return reader("Correct the layout", left, { options: layout.options, ...(!sent?.options.after && sent), names });
}
