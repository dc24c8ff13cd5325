// Two fits side by side: their figures, the options that differ, their dynamics and their predictions.

import { call, route } from "../lib/api.js";
import { action, slider } from "../lib/controls.js";
import { card, columns, el, fill, heading, later, note, row, stack, table } from "../lib/dom.js";
import { brief, number, percent } from "../lib/format.js";
import { Matrices } from "../lib/matrices.js";
import { chart } from "../lib/plot.js";
import { when } from "../lib/time.js";
import { relativeError } from "../views/accuracy.js";
import { predictionCard } from "../views/prediction.js";
import { polesCard } from "../views/state-space.js";
import { headline } from "../views/summary.js";
import { inForce, mapHeight, sharedStamps, transitionMap, unitOf } from "../views/transitions.js";
import { studyResult } from "./asking.js";
import { datasetName } from "./history.js";
import { loadResult } from "./source.js";

export async function comparePage(page, ids, signal) {
  const fits = await Promise.all(["First", "Second"].map((place, index) => load(place, ids[index])));
  const [first, second] = fits;
  const sameData = first.dataset.id === second.dataset.id;
  const inSecond = new Set(second.result.options.variables);
  const shared = first.result.options.variables.filter((name) => inSecond.has(name));
  const withPoles = fits.map(({ name, result }) => ({ name, poles: result.diagnostics.poles })).filter(({ poles }) => poles);
  fill(
    page,
    heading("Two fits compared", [...new Set(fits.map(({ dataset }) => datasetName(dataset)))].join(" and ")),
    verdictCard(fits, signal),
    columns(figuresCard(fits), optionsCard(fits)),
    fits.every(({ result }) => result.model.kind === "time-variant") && later(() => dynamicsCard(fits)),
    withPoles.length === 2 && polesCard(withPoles),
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

const same = (fits, part) => new Set(fits.map((fit) => JSON.stringify(part(fit)))).size === 1;

/** Why the two cannot be judged on the same cells, however they are scored. */
function mismatch(fits) {
  if (!same(fits, ({ dataset }) => dataset.id)) return "they are fits of different datasets";
  return same(fits, ({ result }) => result.model.variables.toSorted()) ? null : "they model different variables";
}

/** One value for each variable, in the first fit's order. */
function inOrder(fits, side, values) {
  const places = new Map(fits[side].result.model.variables.map((name, place) => [name, place]));
  return fits[0].result.model.variables.map((name) => values[places.get(name)]);
}

/** The verdict on two `{rmse, cells}`, or null if their cells differ. */
function verdict(fits, scores, where) {
  const [rmse, cells] = ["rmse", "cells"].map((field) => scores.map((score, side) => inOrder(fits, side, score[field])));
  const ratio = relativeError(rmse[1], rmse[0]);
  if (!same(cells, (each) => each) || ratio == null) return null;
  const [winner, gain] = ratio < 1 ? ["second", 1 - ratio] : ["first", 1 - 1 / ratio];
  const sentence = gain < 0.005 ? "They predict equally well" : `The ${winner} has ${percent(gain)} less one-step error`;
  const rows = fits[0].result.model.variables.map((name, place) => [name, number(rmse[0][place]), number(rmse[1][place])]);
  return [el("p", { class: "verdict" }, sentence), note(`On the same cells: ${where}.`), table(head("RMSE", fits), rows)];
}

function verdictCard(fits, signal) {
  const refusal = (why) => el("p", { class: "verdict" }, `Not comparable: ${why}`);
  const title = "Which predicts unseen rows better?";
  if (mismatch(fits)) return card(title, null, refusal(mismatch(fits)));
  const held = fits.map(({ result }) => result.diagnostics.validation);
  // Held-out series may be drawn at random, so the rows are known by what a baseline makes of them.
  const rowsOf = (each) => [each.held_out, each.baselines.last_value.rmse.map((value) => value?.toPrecision(6)).sort()];
  const found = held.every(Boolean) && same(held, rowsOf) && verdict(fits, held.map((each) => each.one_step), held[0].held_out);
  if (found) return card(title, null, found);

  const [place, errors] = [stack(), stack()];
  const backtest = async ({ id }, origins) => studyResult(await call("v1/studies", { json: { fit: id, kind: "backtest", origins } }), place, signal);
  const both = async () => {
    const first = await backtest(fits[0], "auto");
    const scores = [first, await backtest(fits[1], first.origins)].map(({ rmse, cells }) => ({ rmse: rmse[0], cells: cells[0] }));
    fill(content, verdict(fits, scores, `forecasts from ${first.origins.length} past origins, with a refit at each`) ?? refusal("their backtests cover different cells"));
  };
  const why = held.every(Boolean) ? "they were tested on different cells" : "they were not both tested on unseen rows";
  const content = stack(refusal(why), row(action("Backtest both on the same cells", errors, both)), place, errors);
  return card(title, null, content);
}

function figuresCard(fits) {
  // A likelihood is of each fit's own cells, so two of them would mislead.
  const rows = sideBySide(fits, headline).filter(([name]) => name !== "Log-likelihood");
  return card("Figures", "These describe each fit, and do not rank them.", table(head("Figure", fits), rows, { whole: true }));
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
  const first = Math.max(...models.map(({ starts }) => starts[0]));
  const steps = [...new Set(models.flatMap(({ starts }) => starts))].filter((start) => start >= first).sort((a, b) => a - b);
  const stamps = same(fits, ({ dataset }) => dataset.id) ? await sharedStamps(fits[0].source) : new Map();
  const height = Math.max(...models.map(({ variables }) => mapHeight(variables)));
  const maps = fits.map(({ name }) => chart(name, { height, captioned: true }));
  const show = () =>
    models.forEach((model, side) => {
      maps[side].draw(...transitionMap(model, matrices[side].at(inForce(model.starts, steps[step.value]), unitOf(model)), limit));
    });
  const step = slider("Step", steps.length, (index) => when(steps[index], stamps.get(steps[index])), show);
  show();
  const about = "The transition matrix A of each, in the units of its fit, on one colour scale.";
  return card("Dynamics", about, row(step.node), columns(maps.map(({ node }) => node)));
}
