// Two fits side by side: their figures, the options that differ, their dynamics and their predictions.

import { call, route } from "../lib/api.js";
import { slider } from "../lib/controls.js";
import { card, columns, el, fill, heading, later, note, row, table } from "../lib/dom.js";
import { brief, number } from "../lib/format.js";
import { Matrices } from "../lib/matrices.js";
import { chart } from "../lib/plot.js";
import { predictionCard } from "../views/prediction.js";
import { polesCard } from "../views/state-space.js";
import { headline } from "../views/summary.js";
import { mapHeight, transitionMap, unitOf } from "../views/transitions.js";
import { datasetName } from "./history.js";
import { loadResult } from "./source.js";

export async function comparePage(page, ids) {
  const fits = await Promise.all(["First", "Second"].map((place, index) => load(place, ids[index])));
  const [first, second] = fits;
  const sameData = first.dataset.id === second.dataset.id;
  const inSecond = new Set(second.result.options.variables);
  const shared = first.result.options.variables.filter((name) => inSecond.has(name));
  const withPoles = fits.map(({ name, result }) => ({ name, poles: result.diagnostics.poles })).filter(({ poles }) => poles);
  fill(
    page,
    heading("Two fits compared", [...new Set(fits.map(({ dataset }) => datasetName(dataset)))].join(" and ")),
    columns(figuresCard(fits), optionsCard(fits)),
    fits.every(({ result }) => result.model.kind === "time-variant") && later(() => dynamicsCard(fits)),
    withPoles.length > 0 && polesCard(withPoles),
    sameData && shared.length > 0 && predictionCard(shared, fits),
  );
}

async function load(place, id) {
  const fit = await call(route`v1/fits/${id}`);
  const dataset = await call(route`v1/datasets/${fit.dataset}`);
  return { id, dataset, name: `${place}: ${fit.options.method}`, ...(await loadResult(fit, dataset)) };
}

/** A row for each name in either fit's `[name, text]` pairs. */
function sideBySide(fits, pairsOf) {
  const sides = fits.map(({ result }) => new Map(pairsOf(result)));
  const names = new Set(sides.flatMap((side) => [...side.keys()]));
  return [...names].map((name) => [name, ...sides.map((side) => side.get(name) ?? "–")]);
}

const head = (corner, fits) => [corner, ...fits.map(({ id, name }) => el("a", { href: route`#/fits/${id}` }, name))];

function figuresCard(fits) {
  const about = "Likelihoods are on the fitted data, so they favour the larger model. BIC allows for that; lower is better.";
  const figures = (result) => [...headline(result), ["BIC", number(result.diagnostics.bic, 6)]];
  return card("Figures", about, table(head("Figure", fits), sideBySide(fits, figures), { whole: true }));
}

function optionsCard(fits) {
  const spelt = ({ options }) => Object.entries(options).map(([name, value]) => [name, brief(value)]);
  const differs = ([name]) => new Set(fits.map(({ result }) => JSON.stringify(result.options[name]))).size > 1;
  const rows = sideBySide(fits, spelt).filter(differs);
  return card("Options that differ", null, rows.length ? table(head("Option", fits), rows) : note("None."));
}

async function dynamicsCard(fits) {
  const models = await Promise.all(fits.map(({ source }) => source.matrices()));
  const matrices = models.map(({ A }) => new Matrices(A));
  const limit = Math.max(...models.map((model, side) => matrices[side].colourLimit(unitOf(model))));
  const steps = [...new Set(models.flatMap(({ starts }) => starts))].sort((a, b) => a - b);
  const height = Math.max(...models.map(({ variables }) => mapHeight(variables)));
  const maps = fits.map(({ name }) => chart(name, { height, captioned: true }));
  const show = () =>
    models.forEach((model, side) => {
      const inForce = Math.max(0, model.starts.findLastIndex((start) => start <= steps[step.value]));
      maps[side].draw(...transitionMap(model, matrices[side].at(inForce, unitOf(model)), limit));
    });
  const step = slider("Step", steps.length, (index) => `step ${steps[index]}`, show);
  show();
  const about = "The transition matrix A of each, in the units of its fit, on one colour scale.";
  return card("Dynamics", about, row(step.node), columns(maps.map(({ node }) => node)));
}
