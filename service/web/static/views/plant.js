// A model with inputs as a plant: its step response, its Bode plot, and its gains and modes.

import { namePicker } from "../lib/controls.js";
import { card, columns, later, note, notices, row, table, tableOf } from "../lib/dom.js";
import { bounded, number } from "../lib/format.js";
import { axis, chart, logAxis } from "../lib/plot.js";
import { timeUnit } from "../lib/time.js";
import { boundedLine } from "./response.js";

const MOST_MODES = 20;

export async function plantCards({ variables, inputs }, source) {
  const unit = timeUnit(await source.model("timeline", "sample_time"));
  const listeners = [];
  const output = namePicker("Output", variables, () => listeners.forEach((show) => show()));
  const eachInput = (x, arrays) => inputs.flatMap((name, input) => boundedLine(name, x, arrays, [output.value, input], input));
  const following = (show) => {
    listeners.push(show);
    show();
  };

  const step = async () => {
    const { elapsed, response, lower, upper, warnings } = await source.ask("step-response");
    const [plot, x] = [chart("Step response", { height: 300 }), elapsed.map((time) => time / unit.size)];
    const axes = () => ({ xaxis: axis(`Time after the rise, in ${unit.name}s`), yaxis: axis(`Change in ${variables[output.value]}`) });
    following(() => plot.draw(eachInput(x, [response, lower, upper]), { ...axes(), showlegend: true }));
    return [plot.node, notices(warnings)];
  };
  const bode = async () => {
    const reply = await source.ask("frequency-response");
    const x = reply.frequencies.map((frequency) => frequency * unit.size);
    const part = (title, field, yaxis) => {
      const plot = chart(title, { height: 280, captioned: true });
      const arrays = [field, `${field}_lower`, `${field}_upper`].map((name) => reply[name]);
      following(() => {
        const traces = eachInput(x, arrays);
        plot.draw(traces, { xaxis: logAxis(`Cycles per ${unit.name}`, x), yaxis: yaxis(traces.filter(({ fill }) => !fill).flatMap(({ y }) => y)), showlegend: true });
      });
      return plot.node;
    };
    return columns(part("Magnitude", "magnitude", magnitudeAxis), part("Phase", "phase", () => axis("Degrees")));
  };
  return [
    card("Step response", "What a lasting rise of 1 in each input does to an output, with 90% bands.", row(output.node), later(step)),
    card("Bode plot", "How that output follows a sine wave in each input.", later(bode)),
    card("Gains and modes", "With 90% bounds, in the data's units.", later(async () => systemTables(await source.ask("system"), unit))),
  ];
}

/** Its range follows the lines, since a band that reaches 0 has no end on a logarithmic axis. */
function magnitudeAxis(values) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  return { ...logAxis("Ratio of amplitudes", values), range: [Math.min(...logs) - 0.3, Math.max(...logs) + 0.3] };
}

function systemTables({ variables, inputs, gain, gain_lower: lower, gain_upper: upper, dead_time: dead, modes }, unit) {
  const gains = gain ? variables.map((name, i) => [name, ...inputs.map((_, j) => bounded(gain[i][j], lower?.[i][j], upper?.[i][j]))]) : [];
  const delays = dead.some(Boolean) ? [[`Dead time, in ${unit.name}s`, ...dead.map((time) => number(time / unit.size))]] : [];
  const of = (field, factor) => (mode) => bounded(...[field, `${field}_lower`, `${field}_upper`].map((name) => mode[name] && mode[name] * factor));
  return [
    gain ? null : note("The plant does not settle, so it has no steady gain."),
    (gain || delays.length > 0) && table(["Steady gain", ...inputs], [...gains, ...delays]),
    tableOf(modes.slice(0, MOST_MODES), [
      [`Time constant, in ${unit.name}s`, of("time_constant", 1 / unit.size)],
      [`Cycles per ${unit.name}`, of("frequency", unit.size)],
      ["Damping", of("damping", 1)],
    ]),
    modes.length > MOST_MODES && note(`The ${MOST_MODES} slowest of ${number(modes.length)} modes are listed.`),
  ];
}
