// A look at a dataset: a few variables of one series, each on its own axis.

import { indexPicker, namePicker } from "../lib/controls.js";
import { card, el, note, refresher, row, stack } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { axis, chart, COLOURS, line } from "../lib/plot.js";
import { thinning, timeAxis } from "../lib/time.js";

const SHOWN = 6;

/** `values(series, names)` resolves to `{values: 1 × steps × names, steps, times}`. */
export function seriesCard(dataset, values) {
  const { variables, layout } = dataset;
  const [errors, cut, label] = [stack(), note(), el("span", { class: "muted" })];
  const plots = variables.slice(0, SHOWN).map(() => chart("Series", { height: 170, captioned: true }));
  const wanted = () => {
    const from = Math.min(first.value, variables.length - plots.length);
    return variables.slice(from, from + plots.length);
  };
  const show = ({ values: [rows], steps, times }) => {
    label.textContent = layout.series_labels[series.value] ?? "";
    cut.textContent = thinning(steps);
    const time = timeAxis(steps, times?.[0]);
    wanted().forEach((name, column) => {
      const cells = rows.map((cells) => cells[column]);
      const trace = line(name, time.x, cells, COLOURS[0], { hovertemplate: "%{x}<br>%{y}<extra></extra>" });
      // A value between two gaps has no line to stand on.
      const alone = cells.map((cell, at) => cell !== null && cells[at - 1] == null && cells[at + 1] == null);
      if (alone.includes(true)) Object.assign(trace, { mode: "lines+markers", marker: { color: COLOURS[0], size: alone.map((is) => 4 * is), line: { width: 0 } } });
      const axes = { xaxis: { ...time.axis, nticks: 4 }, yaxis: axis("", { zeroline: false, nticks: 5 }) };
      const empty = cells.every((cell) => cell === null);
      plots[column].draw([trace], { ...axes, margin: { l: 56, r: 8, t: 8, b: 36 } }, empty ? `${name} (no values here)` : name);
    });
  };
  const refresh = refresher(errors, () => values(series.value, wanted()), show);
  const series = indexPicker("Series", dataset.series, refresh);
  const first = namePicker("Variables from", variables, refresh);
  first.node.hidden = variables.length <= SHOWN;
  refresh();
  const about = variables.length > SHOWN && `${SHOWN} of ${number(variables.length)} variables at a time.`;
  const grid = el("div", { class: "multiples" }, plots.map(({ node }) => node));
  return card("The series", about, row(first.node, series.node, label), errors, grid, cut);
}
