// One-step predictions and their bands against the data, for one fit or two.

import { indexPicker, namePicker } from "../lib/controls.js";
import { card, refresher, row, stack } from "../lib/dom.js";
import { axis, chart, COLOURS, line, wholeAxis } from "../lib/plot.js";

/** `fits` are each `{name, source}`. They share `variables`, and the first one's data are drawn. */
export function predictionCard(variables, fits) {
  const [plot, errors] = [chart("Prediction against data", { height: 320 }), stack()];
  const predict = async ({ source }, name) => onlyOf(name, await source.predict(series.value, name));
  const load = () => Promise.all(fits.map((fit) => predict(fit, variables[variable.value])));
  const show = (replies) => {
    const { steps, values } = replies[0];
    const dots = { mode: "markers", marker: { color: COLOURS[6], size: steps.length > 300 ? 3 : 5 } };
    const traces = [
      ...replies.flatMap((reply, index) => band(reply, COLOURS[index], fits.length === 1)),
      ...replies.map((reply, index) => line(fits[index].name, reply.steps, reply.mean, COLOURS[index])),
      line("data", steps, values, COLOURS[6], dots),
    ];
    const yaxis = axis(variables[variable.value], { zeroline: false, hoverformat: ".5~g" });
    plot.draw(traces, { xaxis: wholeAxis("Step", steps.length), yaxis, hovermode: "x unified" });
  };
  const refresh = refresher(errors, load, show);
  const variable = namePicker("Variable", variables, refresh);
  const series = indexPicker("Series", fits[0].source.series, refresh);
  refresh();
  const about = "Each step predicted from those before it, on the fitted data. Drag to zoom; double-click to go back.";
  return card("Prediction against data", about, row(variable.node, series.node), errors, plot.node);
}

/** One variable's columns of a prediction. */
function onlyOf(name, { variables, steps, values, mean, lower, upper }) {
  const index = variables.indexOf(name);
  const column = (rows) => rows.map((cells) => cells[index]);
  return { steps, values: column(values), mean: column(mean), lower: column(lower), upper: column(upper) };
}

/** A filled outline around the steps that have an interval. */
function band({ steps, lower, upper }, colour, showlegend) {
  const known = steps.map((_, index) => index).filter((index) => lower[index] != null);
  const back = known.toReversed();
  return {
    name: "90% interval",
    x: [...known, ...back].map((index) => steps[index]),
    y: [...known.map((index) => upper[index]), ...back.map((index) => lower[index])],
    mode: "none",
    fill: "toself",
    fillcolor: `${colour}30`,
    hoverinfo: "skip",
    showlegend,
  };
}
