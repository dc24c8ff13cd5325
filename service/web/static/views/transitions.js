// A time-variant model: its matrices step by step, how much they change, and one coupling over time.

import { checkbox, namePicker, slider } from "../lib/controls.js";
import { card, columns, el, note, row, table } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { Matrices, strongest } from "../lib/matrices.js";
import { axis, cellOutline, chart, COLOURS, heatMap, line, verticalRule, wholeAxis } from "../lib/plot.js";

const MOST_OUTLINED = 64; // in a wider matrix, the outline of the chosen cell would hide it

export function transitionsView(model, changePoints, layout) {
  const { starts, variables } = model;
  const sources = sourceNames(model);
  const varies = starts.length > 1;
  const [A, Delta] = [new Matrices(model.A), model.Delta && new Matrices(model.Delta)];
  const natural = model.parameters === "natural";
  const fitUnit = unitOf(model);
  const times = sharedTimes(layout);
  const when = (k) => stepsOf(starts, k) + (times[starts[k]] ? `, time ${times[starts[k]]}` : "");
  let shown;

  const step = slider("Step", starts.length, when, showStep);
  const standardised = checkbox("Standardised units", true, showUnits);
  const diagonal = checkbox("Show self-effects", true, showUnits);
  const from = namePicker("From", sources, showStep);
  const to = namePicker("To", variables, showStep);
  standardised.node.hidden = model.scale.every((spread) => spread === 1);

  const pickCell = ({ pointNumber: [i, j] }) => {
    [to.value, from.value] = [i, j];
    showStep();
  };
  const goTo = (start) => {
    step.value = Math.max(0, starts.findLastIndex((first) => first <= start));
    showStep();
  };
  const height = mapHeight(variables);
  const mapA = chart("Transition matrix A", { height, captioned: true, onclick: pickCell });
  const mapDelta = model.Delta && varies && chart("Change Δ", { height, captioned: true, onclick: pickCell });
  const profile = chart("Change profile", { onclick: ({ x }) => goTo(x) });
  const coupling = chart("Coupling over time", { height: 234, onclick: ({ x }) => goTo(x) });
  const changes = A.changes(fitUnit);

  function showUnits() {
    const unit = unitOf(model, standardised.value, diagonal.value);
    const deltaUnit = unitOf(model, standardised.value, diagonal.value, natural);
    shown = { unit, deltaUnit, limit: A.colourLimit(unit), deltaLimit: Delta?.colourLimit(deltaUnit) };
    showStep();
  }

  function showStep() {
    const k = step.value;
    const draw = (map, title, rows, limit) => {
      const [traces, axes] = transitionMap(model, rows, limit);
      const shapes = varies && sources.length <= MOST_OUTLINED ? [cellOutline(to.value, from.value)] : [];
      map.draw(traces, { ...axes, shapes }, varies ? `${title}, ${stepsOf(starts, k)}` : title);
    };
    draw(mapA, "Transition matrix A", A.at(k, shown.unit), shown.limit);
    if (!varies) return;
    if (mapDelta) draw(mapDelta, natural ? "Change Δ in Σ⁻¹A" : "Change Δ", Delta.at(k, shown.deltaUnit), shown.deltaLimit);
    profile.draw(...profileFigure(starts, changes, changePoints, starts[k]));
    showCoupling();
  }

  function showCoupling() {
    const unit = unitOf(model, standardised.value)(to.value, from.value);
    const weights = A.course(to.value, from.value).map((weight) => weight * unit);
    const end = 2 * starts.at(-1) - starts.at(-2); // gives the last matrix a stretch of its own
    const course = line("weight", [...starts, end], [...weights, weights.at(-1)], COLOURS[0]);
    course.line.shape = "hv";
    coupling.draw([course], {
      xaxis: wholeAxis("Step", starts.at(-1)),
      yaxis: axis("Weight in A", { rangemode: "tozero" }),
      shapes: [verticalRule(starts[step.value])],
    });
  }

  const largestChange = changePoints.toSorted((a, b) => (b.strength ?? b.size) - (a.strength ?? a.size))[0];
  [to.value, from.value] = largestChange?.pairs.length ? cellOf(largestChange.pairs[0]) : strongest(A.at(0, fitUnit));
  step.value = Math.max(0, starts.indexOf(largestChange?.step));
  showUnits();

  function cellOf(pair) {
    return [variables.indexOf(pair.to), sources.indexOf(pair.from)].map((index) => Math.max(0, index));
  }

  const about = "Each cell is the effect of its column's variable on the next value of its row's.";
  return [
    card(
      "Dynamics",
      varies ? `${about} Click one to follow it over time.` : `${about} One matrix holds at every step.`,
      row(step.node, standardised.node, diagonal.node),
      columns(mapA.node, mapDelta && mapDelta.node),
    ),
    varies &&
      columns(
        card("Change profile", "How far A moves at each step, in the units of the fit.", profile.node),
        card("One coupling", "A single cell of A over time.", row(from.node, to.node), coupling.node),
      ),
    varies && card("Change points", "Where new dynamics begin. Changes are in the data's units.", changeTable(changePoints, goTo)),
  ];
}

/** Room for the rows, and for names that are long enough to be set aslant. */
export function mapHeight(names) {
  const aslant = names.length > 5 && names.some((name) => name.length > 6);
  return Math.min(540, Math.max(340, 200 + 16 * names.length)) + (aslant ? 60 : 0);
}

export function transitionMap(model, rows, limit) {
  return heatMap(rows, { title: "From", names: sourceNames(model) }, { title: "To", names: model.variables }, limit);
}

/** What multiplies entry (i, j) of A, or of a `natural` Σ⁻¹A, to give it in the units of the fit or of the data. */
export function unitOf({ scale }, standardised = true, diagonal = true, natural = false) {
  return (i, j) => {
    if (i === j && !diagonal) return 0;
    if (!standardised) return 1;
    return scale[j % scale.length] * (natural ? scale[i] : 1 / scale[i]);
  };
}

/** The names of A's columns: the variables, then each again for every further lag. */
function sourceNames({ A, variables }) {
  return Array.from({ length: A.shape[2] }, (_, column) => {
    const [lag, name] = [Math.floor(column / variables.length), variables[column % variables.length]];
    return lag ? `${name}[t-${lag}]` : name;
  });
}

/** The file's own time at each step, where all series share it and it says more than the step does. */
function sharedTimes({ align, times }) {
  return align !== "position" && Object.entries(times).some(([step, time]) => step !== time) ? times : {};
}

function stepsOf(starts, k) {
  const next = starts[k + 1] ?? (starts[k] - starts[k - 1] === 1 ? starts[k] + 1 : null);
  if (next === null) return `from step ${starts[k]}`;
  return next - starts[k] > 1 ? `steps ${starts[k]}–${next - 1}` : `step ${starts[k]}`;
}

function profileFigure(starts, changes, changePoints, current) {
  const bars = { type: "bar", name: "change in A", x: starts.slice(1), y: changes, marker: { color: COLOURS[0] } };
  const marks = {
    name: "change point",
    x: changePoints.map(({ step }) => step),
    y: changePoints.map(({ step, size, strength }) => changes[starts.indexOf(step) - 1] ?? strength ?? size),
    mode: "markers",
    cliponaxis: false,
    marker: { color: COLOURS[1], size: 11, symbol: "diamond", line: { color: "#fff", width: 1 } },
  };
  const yaxis = axis("Frobenius norm", { rangemode: "nonnegative" });
  return [[bars, marks], { xaxis: wholeAxis("Step", starts.at(-1)), yaxis, shapes: [verticalRule(current)] }];
}

function changeTable(changePoints, goTo) {
  if (!changePoints.length) return note("No step stands out as a change in the dynamics.");
  const pair = ({ from, to, change }) =>
    el("span", { class: "pair" }, `${from} → ${to} `, el("strong", {}, (change > 0 ? "+" : "") + number(change, 2)));
  const rows = changePoints.map(({ step, size, pairs }) => [
    el("button", { class: "link", type: "button", "aria-label": `Show step ${step}`, onclick: () => goTo(step) }, step),
    number(size, 3),
    pairs.slice(0, 3).map(pair),
  ]);
  return table(["Step", "Size", "Largest changes"], rows);
}
