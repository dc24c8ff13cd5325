// How one output of a state-space model answers a lasting rise of one unit in each input.

import { namePicker } from "../lib/controls.js";
import { card, row } from "../lib/dom.js";
import { dense } from "../lib/matrices.js";
import { axis, chart, COLOURS, line, wholeAxis } from "../lib/plot.js";

const [FEWEST_STEPS, MOST_STEPS] = [20, 400];
const SETTLED = 0.01; // what is left of the slowest pole at the last step

const dot = (left, right) => left.reduce((sum, value, index) => sum + value * right[index], 0);

export function responseCard({ A, B, C, D, variables, inputs }, radius) {
  if (!inputs.length) return null;
  const needed = radius < 1 ? Math.ceil(Math.log(SETTLED) / Math.log(radius)) : 0;
  const steps = Array.from({ length: Math.min(MOST_STEPS, Math.max(FEWEST_STEPS, needed)) }, (_, step) => step);
  const [rows, plot] = [dense(A), chart("Step response", { height: 300 })];
  const states = inputs.map((_, input) => {
    const path = [rows.map(() => 0)];
    while (path.length < steps.length) path.push(rows.map((weights, state) => dot(weights, path.at(-1)) + B[state][input]));
    return path;
  });
  const show = () => {
    const traces = inputs.map((name, input) => {
      const response = states[input].map((state) => dot(C[output.value], state) + (D?.[output.value][input] ?? 0));
      return line(name, steps, response, COLOURS[input % COLOURS.length]);
    });
    const yaxis = axis(`Change in ${variables[output.value]}`);
    plot.draw(traces, { xaxis: wholeAxis("Steps after the rise", steps.length), yaxis, showlegend: true });
  };
  const output = namePicker("Output", variables, show);
  show();
  const about = "What a lasting rise of 1 in each input does to an output, in the data's units.";
  return card("Step response", about, row(output.node), plot.node);
}
