// One-step predictions and their bands against the data, for one fit or two.

import { indexPicker, namePicker } from "../lib/controls.js";
import { card, note, refresher, row, stack } from "../lib/dom.js";
import { axis, band, chart, COLOURS, dots, line } from "../lib/plot.js";
import { thinning, timeAxis } from "../lib/time.js";

/** A report holds only the first series. */
export const seriesPicker = ({ live, dataset }, onchange) => indexPicker("Series", live ? dataset.series : 1, onchange);

/** One variable's `{steps, stamps, values, mean, lower, upper}` in one series. */
export async function predictionOf(source, series, name, maxSteps = source.maxSteps) {
  const reply = await source.ask("predict", { series, variables: [name], max_steps: maxSteps });
  const index = reply.variables.indexOf(name);
  const columns = ["values", "mean", "lower", "upper"].map((field) => [field, reply[field].map((cells) => cells[index])]);
  return { steps: reply.steps, stamps: reply.times?.[0], ...Object.fromEntries(columns) };
}

/** `fits` are each `{name, source}`. They share `variables`, and the first one's data are drawn. */
export function predictionCard(variables, fits) {
  const [plot, errors, cut] = [chart("Prediction against data", { height: 320 }), stack(), note()];
  const load = () => Promise.all(fits.map(({ source }) => predictionOf(source, series.value, variables[variable.value])));
  const show = (replies) => {
    const { steps, stamps, values } = replies[0];
    const { x, axis: xaxis } = timeAxis(steps, stamps);
    const traces = [
      ...replies.map(({ lower, upper }, index) => band("90% interval", x, lower, upper, COLOURS[index], { showlegend: fits.length === 1 })),
      ...replies.map(({ mean }, index) => line(fits[index].name, x, mean, COLOURS[index])),
      dots("data", x, values),
    ];
    const yaxis = axis(variables[variable.value], { zeroline: false, hoverformat: ".5~g" });
    plot.draw(traces, { xaxis, yaxis, hovermode: "x unified" });
    cut.textContent = thinning(steps);
  };
  const refresh = refresher(errors, load, show);
  const variable = namePicker("Variable", variables, refresh);
  const series = seriesPicker(fits[0].source, refresh);
  refresh();
  const about = "Each step predicted from those before it, on the fitted data. Drag to zoom; double-click to go back.";
  return card("Prediction against data", about, row(variable.node, series.node), errors, plot.node, cut);
}
