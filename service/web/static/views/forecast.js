// The steps to come, with planned inputs and scenarios.

import { action, chip, namePicker, wholeNumber } from "../lib/controls.js";
import { card, el, fill, newId, note, notices, refresher, row, stack } from "../lib/dom.js";
import { saveCsv } from "../lib/files.js";
import { brief } from "../lib/format.js";
import { numbersIn } from "../lib/numbers.js";
import { axis, band, chart, COLOURS, GREY, line } from "../lib/plot.js";
import { thinning, timeAxis } from "../lib/time.js";
import { predictionOf, seriesPicker } from "./prediction.js";

const LEAST_PAST = 60; // steps in view before the forecast
const MOST_HORIZON = 10_000;

export function forecastCard(model, source) {
  const [plot, errors, warnings, cut] = [chart("Forecast", { height: 340 }), stack(), stack(), note()];
  let shown;
  const load = async () => {
    const asked = { series: series.value, horizon: horizon.value };
    if (source.live && model.inputs.length) asked.inputs = await plan.read(asked);
    const given = scenario.read();
    const name = source.variables[variable.value];
    const replies = [source.ask("forecast", asked), given && source.ask("forecast", { ...asked, given })];
    return [name, await predictionOf(source, series.value, name), ...(await Promise.all(replies))];
  };
  const show = ([name, past, plain, conditional]) => {
    shown = conditional ?? plain;
    fill(warnings, notices(shown.warnings));
    cut.textContent = thinning(past.steps);
    plot.draw(...forecastFigure(name, past, shown, conditional && plain));
  };
  const refresh = refresher(errors, load, show);
  const variable = namePicker("Variable", source.variables, refresh);
  const series = seriesPicker(source, refresh);
  const horizon = wholeNumber("Steps ahead", Math.min(12, source.dataset.steps), [1, MOST_HORIZON], refresh);
  const [plan, scenario] = [inputPlan(model.inputs, source, refresh), scenarioForm(model.variables, refresh)];
  refresh();
  const save = action("Forecast as CSV", errors, () => saveForecast(`${source.stem}-forecast`, shown));
  const controls = row(variable.node, series.node, source.live && horizon.node, save);
  const planned = model.inputs.length > 0 && (source.live ? plan.node : note("The inputs stay at their means."));
  return card("Forecast", "With its 90% interval. Double-click to see the whole past.", controls, errors, plot.node, cut, warnings, planned, source.live && scenario.node);
}

const stepsOf = ({ starts, mean }) => mean[0].map((_, ahead) => starts[0] + ahead);

function forecastFigure(name, past, forecast, without) {
  const before = past.steps.filter((step) => step < forecast.starts[0]).length;
  const stamps = past.stamps && forecast.times?.[0].every((stamp) => stamp != null) ? [...past.stamps.slice(0, before), ...forecast.times[0]] : null;
  const { x, axis: xaxis } = timeAxis([...past.steps.slice(0, before), ...stepsOf(forecast)], stamps);
  const column = (reply, field) => reply[field][0].map((cells) => cells[reply.variables.indexOf(name)]);
  const [ahead, values] = [x.slice(before), past.values.slice(0, before)];
  const [lower, upper] = [column(forecast, "lower"), column(forecast, "upper")];
  const hover = { customdata: lower.map((value, at) => [value, upper[at]]), hovertemplate: "%{y:.5~g} (%{customdata[0]:.5~g} to %{customdata[1]:.5~g})" };
  const traces = [
    band("90% interval", ahead, lower, upper, COLOURS[0]),
    line("data", x.slice(0, before), values, COLOURS[6], { connectgaps: true }),
    without && line("without the scenario", ahead, column(without, "mean"), GREY, { line: { color: GREY, dash: "dot" } }),
    line(without ? "scenario" : "forecast", ahead, column(forecast, "mean"), COLOURS[0], hover),
  ];
  const first = Math.max(0, before - Math.max(LEAST_PAST, 4 * ahead.length));
  const inView = [...values.slice(first), ...lower, ...upper, ...(without ? column(without, "mean") : [])].filter((value) => value != null);
  const [least, most] = [Math.min(...inView), Math.max(...inView)];
  const margin = 0.06 * (most - least) || 1;
  const yaxis = axis(name, { zeroline: false, hoverformat: ".5~g", range: [least - margin, most + margin] });
  return [traces.filter(Boolean), { xaxis: { ...xaxis, range: [x[first], x.at(-1)] }, yaxis, hovermode: "x unified" }];
}

function saveForecast(name, forecast) {
  const { variables, times, mean, lower, upper } = forecast;
  const rows = stepsOf(forecast).flatMap((step, at) =>
    variables.map((variable, column) => [step, times?.[0][at], variable, ...[mean, lower, upper].map((part) => part[0][at][column])]),
  );
  saveCsv(name, ["step", "time", "variable", "mean", "lower", "upper"], rows);
}

/** `count` values, in which each gap and the end hold the value before. */
function held(values, count, last) {
  return Array.from({ length: count }, (_, at) => (last = values[at] ?? last));
}

/** A box for each input's future values. An empty one takes the file's own, and then holds the last. */
function inputPlan(inputs, source, onchange) {
  const boxes = inputs.map(() => el("input", { id: newId(), onchange, autocomplete: "off" }));
  const records = new Map();
  const recordOf = async (series) => {
    const rows = await source.inputRows(series);
    const columns = inputs.map((_, input) => held(rows.map((cells) => cells[input]), rows.length, 0));
    // Rows with inputs alone may follow the last value, and a forecast begins among them.
    const { starts } = await source.ask("forecast", { series, horizon: 1, inputs: [columns.map((values) => values.at(-1))] });
    return columns.map((values) => values.slice(Math.min(starts[0], values.length - 1)));
  };
  const read = async ({ series, horizon }) => {
    if (!records.has(series)) records.set(series, await recordOf(series));
    const planned = inputs.map((name, input) => {
      const [box, recorded] = [boxes[input], records.get(series)[input]];
      box.placeholder = brief(recorded, 4);
      const values = box.value.trim() ? numbersIn(name, box.value) : recorded;
      if (!values.every(Number.isFinite)) throw new Error(`\`${name}\`: give numbers, with spaces between them.`);
      return [name, held(values, horizon)];
    });
    return Object.fromEntries(planned);
  };
  const fields = inputs.map((name, input) => el("div", { class: "field" }, el("label", { for: boxes[input].id }, name), boxes[input]));
  const about = note("A value for each step to come, with spaces between them. The last one holds.");
  return { read, node: stack(el("header", {}, el("h3", {}, "Future inputs"), about), el("div", { class: "fields" }, fields)) };
}

function scenarioForm(variables, onchange) {
  const [given, chips, errors] = [new Map(), el("div", { class: "chips" }), stack()];
  const variable = namePicker("Suppose that", variables, () => {});
  const box = el("input", { autocomplete: "off" });
  const update = () => {
    fill(chips, [...given].map(([name, values]) => chip(`${name}: ${values.map((value) => value ?? "?").join(" ")}`, () => update(given.delete(name)))));
    onchange();
  };
  const add = () => {
    const name = variables[variable.value];
    const values = numbersIn(name, box.value).map((value) => (Number.isFinite(value) ? value : null));
    const free = box.value.split("?").length - 1;
    if (values.filter((value) => value === null).length !== free) throw new Error("Give numbers or ?, with spaces between them.");
    update(given.set(name, values));
  };
  const form = el("form", { class: "row" }, variable.node, el("label", { class: "control" }, "will be", box), action("Add", errors, add, { type: "submit" }));
  const about = note("Values for the first steps, with ? for one that is left free. The other variables follow.");
  return { read: () => (given.size ? Object.fromEntries(given) : undefined), node: el("details", {}, el("summary", {}, "Scenario"), stack(about, form, errors, chips)) };
}
