// One dataset: how it was read, what it looks like, and the form that fits it.

import { call, route, send } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { card, fill, heading, note, notices, row, stack, terms } from "../lib/dom.js";
import { brief, count, number, words } from "../lib/format.js";
import { seriesCard } from "../views/series.js";
import { fitForm } from "./fit-form.js";
import { datasetName } from "./history.js";
import { fileButton, readingForm, upload, uploads } from "./upload.js";

const MOST_STEPS = 2000;

/** With `from`, the id of an earlier fit, the form starts from that fit's options. */
export async function datasetPage(page, [id, from]) {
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
  const [layout, form] = await Promise.all([layoutCard(dataset), fitForm(dataset, earlier?.options)]);
  fill(
    page,
    heading(datasetName(dataset), shapeOf(dataset), action("Delete", errors, remove, { class: "danger" })),
    errors,
    notices(dataset.warnings),
    layout,
    seriesCard(dataset, values),
    form,
  );
  if (earlier) form.scrollIntoView();
}

function shapeOf({ series, steps, variables, missing }) {
  const cells = missing ? count(missing, "missing cell") : "no missing cells";
  return [`${number(series)} series`, count(steps, "step"), count(variables.length, "variable"), cells].join(" · ");
}

async function layoutCard(dataset) {
  if (dataset.synthetic) {
    const facts = Object.entries(dataset.synthetic).filter(([, value]) => value != null);
    return card("How it was generated", null, terms("facts", facts.map(([name, value]) => [words(name), brief(value)])));
  }
  const { times = {}, ...layout } = dataset.layout;
  const stamps = Object.values(times);
  const facts = Object.entries({ ...layout, from: stamps[0], to: stamps.at(-1), variables: dataset.variables })
    .filter(([name, value]) => value && value.length !== 0 && !name.startsWith("series_"))
    .map(([name, value]) => [words(name), brief(value, 30)]);
  return card("How it was read", null, terms("facts", facts), await correction(dataset));
}

/** The server keeps the numbers and not the file, so a correction uploads it again, as a new dataset. */
async function correction({ id, layout, variables }) {
  const errors = stack();
  let { file, options } = uploads.get(id) ?? {};
  const again = action("Read it again", errors, () => upload(file, reading.read()), { type: "submit", hidden: !file });
  const choose = (chosen) => {
    file = chosen;
    again.click();
  };
  const buttons = row(again, !file && fileButton("Choose the file again", choose), note("This makes a new dataset."));
  const names = [layout.series, layout.time, layout.dropped, variables].flatMap((listed) => listed ?? []);
  const reading = await readingForm("Correct the layout", { values: options, names }, errors, buttons);
  return reading.node;
}
