// A look at a dataset: a few variables of one series, each on its own axis.

import { indexPicker, namePicker } from "../lib/controls.js";
import { card, el, refresher, row, stack } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { axis, chart, COLOURS, line, plain, wholeAxis } from "../lib/plot.js";

const SHOWN = 6;

/** `values(series, names)` resolves to `{values: 1 × steps × names, steps}`. */
export function seriesCard(dataset, values) {
  const { variables, layout } = dataset;
  const [errors, label] = [stack(), el("span", { class: "muted" })];
  const plots = variables.slice(0, SHOWN).map(() => chart("Series", { height: 170, captioned: true }));
  const wanted = () => {
    const from = Math.min(first.value, variables.length - plots.length);
    return variables.slice(from, from + plots.length);
  };
  const show = ({ values: [rows], steps }) => {
    label.textContent = layout.series_labels[series.value] ?? "";
    const times = series.value === 0 || layout.align !== "position" ? layout.times : {};
    const text = steps.map((step) => plain(times[step] ?? ""));
    wanted().forEach((name, column) => {
      const cells = rows.map((cells) => cells[column]);
      const trace = line(name, steps, cells, COLOURS[0], { text, hovertemplate: "step %{x}: %{y}<br>%{text}<extra></extra>" });
      // A value between two gaps has no line to stand on.
      if (cells.includes(null)) Object.assign(trace, { mode: "lines+markers", marker: { color: COLOURS[0], size: 3 } });
      const axes = { xaxis: wholeAxis("Step", steps.length), yaxis: axis("", { zeroline: false, nticks: 5 }) };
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
  return card("The series", about, row(first.node, series.node, label), errors, grid);
}
