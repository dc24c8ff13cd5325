// Whether a model is any good: the answer, and the scores behind it.

import { action } from "../lib/controls.js";
import { card, el, foldedCard, note, row, stack, tableOf, withCode } from "../lib/dom.js";
import { saveCsv } from "../lib/files.js";
import { brief, chance, number, percent } from "../lib/format.js";

const BASELINES = { own_ar: "each variable's own autoregression", last_value: "the last value", mean: "the mean" };
export const BASELINE_NAMES = { own_ar: "Own AR", last_value: "Last value", mean: "Mean" };
const TIE = 0.02; // the engine, too, calls no smaller loss a loss
const DEFINING = ["states", "block_rows", "lags", "window", "lambda", "decay"];
const CHOICES_IN_VIEW = 3;

/** One error over another, as a geometric mean over the variables that have both; null if none has. */
export function relativeError(rmse, baseline) {
  const logs = rmse.map((value, index) => Math.log(value / baseline[index])).filter(Number.isFinite);
  return logs.length ? Math.exp(logs.reduce((sum, each) => sum + each) / logs.length) : null;
}

/** The share of all cells that lie inside their intervals. */
export function coverageOf({ coverage, cells }) {
  const total = (values) => values.reduce((sum, each) => sum + each, 0);
  return total(cells) ? total(cells.map((amount, index) => amount * coverage[index])) / total(cells) : null;
}

function verdict(ratio, baseline) {
  if (ratio == null) return ["", "Nothing varies in the rows that were scored"];
  if (Math.abs(ratio - 1) < TIE) return ["", `As good as ${BASELINES[baseline]}, and no better`];
  const size = `${number(100 * Math.abs(1 - ratio), 2)}%`;
  return ratio < 1 ? ["wins", `${size} less error than ${BASELINES[baseline]}`] : ["loses", `${size} more error than ${BASELINES[baseline]}`];
}

/** The verdict against the best baseline, given the model's error relative to each. */
export function verdictOn(ratioTo) {
  const ratios = Object.keys(BASELINES).map((name) => [ratioTo(name), name]);
  return verdict(...ratios.reduce((a, b) => (b[0] > a[0] ? b : a)))[1];
}

export function answerCard({ diagnostics: { validation, choices = [] }, options }) {
  const [outcome, sentence] = validation ? verdict(validation.relative_error, validation.best_baseline) : ["", "Not tested on unseen rows"];
  const evidence = validation
    ? `That is the best of three baselines, one step ahead on unseen rows: ${validation.held_out}. The 90% intervals held ${percent(coverageOf(validation.one_step))} of them.`
    : "To learn whether it beats a plain baseline, fit it again with a `holdout`, such as 0.2, or run a backtest.";
  const chosen = DEFINING.filter((name) => options[name] != null).map((name) => `${name} ${brief(options[name])}`);
  const items = [`The model is \`${options.method}\` with ${chosen.join(", ")}.`, ...choices].map((text) => el("li", {}, withCode(text)));
  const rest = items.length > CHOICES_IN_VIEW + 1 ? items.splice(CHOICES_IN_VIEW) : [];
  return el(
    "section",
    { class: `card answer ${outcome}`, "aria-label": "Is it any good?" },
    el("header", {}, el("h2", { class: "verdict" }, sentence), note(withCode(evidence))),
    el("ul", {}, items),
    rest.length > 0 && el("details", { class: "muted" }, el("summary", {}, `${rest.length} more choices`), el("ul", {}, rest)),
  );
}

export function validationCard({ diagnostics: { validation }, model }, source) {
  return validation && card("On unseen rows", `Root mean square errors on ${validation.held_out}.`, scoreTable(model.variables, validation, `${source.stem}-validation`));
}

export function scoreView(score, source) {
  const sentence = verdictOn((name) => relativeError(score.one_step.rmse, score.baselines[name].rmse));
  const about = `One step ahead, beside the best baseline. The 90% intervals held ${percent(coverageOf(score.one_step))}.`;
  return [el("p", { class: "verdict" }, sentence), note(about), scoreTable(score.variables, score, `${source.stem}-score`)];
}

function scoreTable(variables, { one_step: one, k_step: ahead, simulation, baselines }, name) {
  const columns = [
    ["Model", one.rmse],
    ...Object.entries(BASELINE_NAMES).map(([key, title]) => [title, baselines[key].rmse]),
    ["Inside 90%", one.coverage, percent],
    ...ahead.map(({ horizon, rmse }) => [`${horizon} ahead`, rmse]),
    ["Free run", simulation.rmse],
  ];
  const errors = stack();
  const save = () => saveCsv(name, ["Variable", ...columns.map(([title]) => title)], variables.map((each, at) => [each, ...columns.map(([, values]) => values[at])]));
  const cells = columns.map(([title, values, format = (value) => number(value, 3)]) => [title, (_, at) => format(values[at])]);
  return [tableOf(variables, [["Variable", (each) => each], ...cells]), row(action("Scores as CSV", errors, save)), errors];
}

export function residualsCard(residuals) {
  const column = (title, field, format) => [title, (_, at) => format(residuals[field][at])];
  const checks = () => [
    note(`On ${number(residuals.steps)} fitted steps. A small p means that the errors follow a pattern in time, or are not Gaussian.`),
    tableOf(residuals.variables, [
      ["Variable", (name) => name],
      column("R²", "r_squared", (value) => number(value, 3)),
      column("Whiteness p", "whiteness_p", chance),
      column("Normality p", "normality_p", chance),
    ]),
  ];
  return residuals && foldedCard("Residuals", "Whether the errors look like noise.", checks);
}
