// The results of a backtest, a bootstrap, a contrast of groups, and a model for each unit.

import { action, namePicker } from "../lib/controls.js";
import { columns, el, note, row, stack } from "../lib/dom.js";
import { saveCsv } from "../lib/files.js";
import { chance, count, number, percent, signed } from "../lib/format.js";
import { colourLimit } from "../lib/matrices.js";
import { axis, band, chart, COLOURS, dots, line, wholeAxis } from "../lib/plot.js";
import { timeAxis } from "../lib/time.js";
import { BASELINE_NAMES, coverageOf, relativeError, verdictOn } from "./accuracy.js";
import { graph, linkColumns } from "./network.js";
import { savedTable } from "./replies.js";
import { mapHeight, transitionMap } from "./transitions.js";

export function backtestView({ variables, origins, horizons, rmse, coverage, cells, baselines, forecasts, level }, { stem }) {
  const [byHorizon, byOrigin] = ["Error by horizon", "Forecasts against data"].map((title) => chart(title, { captioned: true }));
  const rivals = Object.keys(BASELINE_NAMES);
  const look = horizons.length > 1 ? { mode: "lines+markers" } : { type: "bar" };
  const show = () => {
    const errors = (name, values, index) => line(name, horizons, values.map((each) => each[variable.value]), COLOURS[index], look);
    const traces = [errors("Model", rmse, 0), ...rivals.map((name, index) => errors(BASELINE_NAMES[name], baselines[name].rmse, index + 1))];
    byHorizon.draw(traces, { xaxis: wholeAxis("Steps ahead", horizons.length), yaxis: axis("RMSE", { rangemode: "tozero" }) });

    const last = (field) => forecasts[field].map(([series]) => series.at(-1)[variable.value]);
    const time = timeAxis(origins.map((origin) => origin + horizons.length - 1), forecasts.times?.map(([stamps]) => stamps.at(-1)));
    const drawn = [
      band(`${percent(level)} interval`, time.x, last("lower"), last("upper"), COLOURS[0]),
      line("forecast", time.x, last("mean"), COLOURS[0]),
      dots("data", time.x, last("actual")),
    ];
    const title = `Forecasts ${count(horizons.length, "step")} ahead${forecasts.mean[0].length > 1 ? ", in the first series" : ""}`;
    byOrigin.draw(drawn, { xaxis: time.axis, yaxis: axis(variables[variable.value], { zeroline: false }), hovermode: "x unified" }, title);
  };
  const variable = namePicker("Variable", variables, show);
  show();

  const fields = { rmse, coverage, cells, ...Object.fromEntries(rivals.map((name) => [`${name}_rmse`, baselines[name].rmse])) };
  const rows = () => horizons.flatMap((horizon, h) => variables.map((name, i) => [horizon, name, ...Object.values(fields).map((values) => values[h][i])]));
  const errors = stack();
  const save = action("Save as CSV", errors, () => saveCsv(`${stem}-backtest`, ["horizon", "variable", ...Object.keys(fields)], rows()));
  const held = percent(coverageOf({ coverage: coverage.flat(), cells: cells.flat() }));
  const about = `That is the best baseline, over ${count(origins.length, "origin")} and all horizons. The ${percent(level)} intervals held ${held}.`;
  const sentence = verdictOn((name) => relativeError(rmse.flat(), baselines[name].rmse.flat()));
  return [el("header", {}, el("p", { class: "verdict" }, sentence), note(about)), row(variable.node, save), errors, columns(byHorizon.node, byOrigin.node)];
}

export function bootstrapView({ items, draws, level, sample }, { stem }) {
  const listed = [
    ...linkColumns(level).filter(([title]) => title !== "q"),
    ["Selected", ({ frequency }) => percent(frequency)],
    ["With one sign", ({ stability }) => percent(stability)],
  ];
  return [note(`${count(draws, "refit")}, reweighting ${sample}. The most stable come first.`), items.length > 0 && savedTable(`${stem}-bootstrap`, items, listed)];
}

export function contrastView({ by, groups, p, items, tested, fdr, level }, { stem }) {
  const sentence = `${p < 0.05 ? "The couplings differ" : "No clear difference in the couplings"} by ${by}: p ${chance(p)}`;
  const sizes = groups.map(({ name, units }) => `${name} (${number(units)})`).join(", ");
  const about = `Groups: ${sizes}. ${number(items.length)} of ${number(tested)} pairs differ from the first at a false discovery rate of ${percent(fdr)}.`;
  const listed = [
    ["Group", ({ group }) => group],
    ...linkColumns(level, "Difference"),
    ["In the group", (item) => signed(item.group_weight, 3)],
    [`In ${groups[0].name}`, (item) => signed(item.reference_weight, 3)],
  ];
  return [
    el("header", {}, el("p", { class: "verdict" }, sentence), note(about)),
    items.length > 0 && [groups.length === 2 && graph(items), savedTable(`${stem}-contrast`, items, listed)],
  ];
}

export function eachView({ variables, unit: label, units, A, pooled, spread }) {
  const model = { variables, A: { shape: [1, variables.length, pooled.A[0].length] } };
  const limit = colourLimit(A.flat(2));
  const [own, shared, apart] = ["This one", "Pooled", "Spread between them"].map((title) => chart(title, { height: mapHeight(variables), captioned: true }));
  const show = () => own.draw(...transitionMap(model, A[unit.value], limit), `A of ${label ?? "series"} ${units[unit.value]}`);
  const unit = namePicker("Model of", units, show);
  show();
  shared.draw(...transitionMap(model, pooled.A, limit));
  apart.draw(...transitionMap(model, spread.A, limit));
  return [row(unit.node, note("In the data's units, on one colour scale.")), columns(own.node, shared.node, apart.node)];
}
