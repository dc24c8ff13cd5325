// A time-variant model: its matrices step by step, how much they change, and one coupling over time.

import { checkbox, namePicker, slider } from "../lib/controls.js";
import { card, columns, el, foldedCard, note, row, tableOf } from "../lib/dom.js";
import { chance, number, signed } from "../lib/format.js";
import { colourLimit, Matrices, strongest } from "../lib/matrices.js";
import { axis, cellOutline, chart, COLOURS, figure, heatMap, line, verticalRule } from "../lib/plot.js";
import { stampText, timeAxis, when } from "../lib/time.js";
import { couplingsCard } from "./couplings.js";

const MOST_OUTLINED = 64; // in a wider matrix, the outline of the chosen cell would hide it

export async function transitionsView(model, diagnostics, source) {
  const changePoints = diagnostics.change_points ?? [];
  const { starts, variables } = model;
  const sources = sourceNames(model);
  const varies = starts.length > 1;
  const [A, Delta] = [new Matrices(model.A), model.Delta && new Matrices(model.Delta)];
  const natural = model.parameters === "natural";
  const fitUnit = unitOf(model);
  const stamps = varies || changePoints.length ? await sharedStamps(source) : new Map();
  const stamped = starts.every((start) => stamps.has(start));
  const time = timeAxis(starts, stamped ? starts.map((start) => stamps.get(start)) : null);
  const describe = (k) => (time.x === starts ? stepsOf(starts, k) : `from ${stampText(stamps.get(starts[k]))}`);
  const changedAt = changePoints.map(({ step }) => step);
  const marked = time.x === starts ? changedAt : timeAxis(changedAt, changePoints.map(({ step, time }) => time ?? stamps.get(step))).x;
  const B = model.B && model.inputs.length > 0 && new Matrices(model.B);
  let shown;

  const step = slider("Step", starts.length, describe, showStep);
  const standardised = checkbox("Standardised units", true, showUnits);
  const diagonal = checkbox("Show self-effects", true, () => {
    showUnits();
    couplings.refresh();
  });
  const couplings = couplingsCard(source, diagonal);
  const from = namePicker("From", sources, showStep);
  const to = namePicker("To", variables, showStep);
  standardised.node.hidden = model.scale.every((spread) => spread === 1);

  const pickCell = ({ pointNumber: [i, j] }) => {
    [to.value, from.value] = [i, j];
    showStep();
  };
  const goTo = (start) => {
    step.value = inForce(starts, start);
    showStep();
  };
  const height = mapHeight(variables);
  const mapA = chart("Transition matrix A", { height, captioned: true, onclick: pickCell });
  const mapDelta = model.Delta && varies && chart("Change Δ", { height, captioned: true, onclick: pickCell });
  const mapB = B && chart("Effects of inputs B", { height, captioned: true });
  const profile = chart("Change profile", { onclick: ({ customdata }) => goTo(customdata) });
  const coupling = chart("Coupling over time", { height: 234, onclick: ({ customdata }) => goTo(customdata) });
  const changes = A.changes(fitUnit);

  function showUnits() {
    const view = (matrices, natural) => {
      const [unit, coloured] = [true, diagonal.value].map((self) => unitOf(model, standardised.value, self, natural));
      const limit = matrices.colourLimit(coloured);
      return (k) => transitionMap(model, matrices.at(k, coloured), limit, diagonal.value ? undefined : matrices.at(k, unit));
    };
    shown = { A: view(A, false), Delta: Delta && view(Delta, natural), B: B && inputsView(model, B, standardised.value) };
    showStep();
  }

  function showStep() {
    const k = step.value;
    const draw = (map, title, [traces, axes]) => {
      const shapes = varies && map !== mapB && sources.length <= MOST_OUTLINED ? [cellOutline(to.value, from.value)] : [];
      map.draw(traces, { ...axes, shapes }, varies ? `${title}, ${describe(k)}` : title);
    };
    draw(mapA, "Transition matrix A", shown.A(k));
    if (mapB) draw(mapB, "Effects of inputs B", shown.B(k));
    if (!varies) return;
    if (mapDelta) draw(mapDelta, natural ? "Change Δ in Σ⁻¹A" : "Change Δ", shown.Delta(k));
    profile.draw(...profileFigure(starts, changes, changePoints, { ...time, marked }, k));
    showCoupling();
  }

  function showCoupling() {
    const unit = unitOf(model, standardised.value)(to.value, from.value);
    const weights = A.course(to.value, from.value).map((weight) => weight * unit);
    // One more point gives the last matrix a stretch of its own.
    const steps = [...starts, stamped ? [...stamps.keys()].at(-1) : 2 * starts.at(-1) - starts.at(-2)];
    const along = timeAxis(steps, stamped ? steps.map((each) => stamps.get(each)) : null);
    const course = line("weight", along.x, [...weights, weights.at(-1)], COLOURS[0], { customdata: steps });
    course.line.shape = "hv";
    coupling.draw([course], { xaxis: along.axis, yaxis: axis("Weight in A", { rangemode: "tozero" }), shapes: [verticalRule(along.x[step.value])] });
  }

  const largestChange = changePoints.toSorted((a, b) => (b.strength ?? b.size) - (a.strength ?? a.size))[0];
  const inA = largestChange?.pairs.find((pair) => sources.includes(pair.from));
  [to.value, from.value] = inA ? [variables.indexOf(inA.to), sources.indexOf(inA.from)] : strongest(A.at(0, fitUnit));
  step.value = inForce(starts, largestChange?.step);
  showUnits();

  const about = "Each cell is the effect of its column's variable on the next value of its row's.";
  return [
    card(
      "Dynamics",
      varies ? `${about} Click one to follow it over time.` : `${about} One matrix holds at every step.`,
      row(step.node, standardised.node, diagonal.node),
      columns(mapA.node, mapDelta && mapDelta.node, mapB && mapB.node),
    ),
    varies &&
      columns(
        card("Change profile", "How far A moves at each step, in the units of the fit.", profile.node),
        card("One coupling", "A single cell of A over time.", row(from.node, to.node), coupling.node),
      ),
    (varies || changePoints.length > 0) &&
      card("Change points", "Where new dynamics begin. Changes are in the data's units.", changeTable(changePoints, stamps, goTo)),
    diagnostics.level_shifts?.length > 0 && card("Shifts of level", "Where means move while the dynamics stay.", shiftTable(diagnostics.level_shifts)),
    couplings.node,
    model.memory_lags?.length > 0 && foldedCard("Memory", "Each variable's effect on itself at further lags.", () => memoryFigure(model)),
  ];
}

export const inForce = (starts, step) => Math.max(0, starts.findLastIndex((first) => first <= step));

/** A column's name at a lag, where 1 is the usual step from t to t + 1. */
const lagged = (name, lag) => (lag === 1 ? name : lag ? `${name}[t-${lag - 1}]` : `${name}[t+1]`);

/** A function from k to the heat map of B[k]. */
function inputsView({ variables, inputs, input_lags: lags = [1], scale, preparation }, B, standardised) {
  const spreads = standardised && preparation?.inputs.scale;
  const unit = (i, j) => (spreads ? spreads[j % inputs.length] / scale[i] : 1);
  const across = { title: "Input", names: lags.flatMap((lag) => inputs.map((name) => lagged(name, lag))) };
  const limit = B.colourLimit(unit);
  return (k) => heatMap(B.at(k, unit), across, { title: "To", names: variables }, limit);
}

function memoryFigure({ variables, memory, memory_lags: lags }) {
  const map = heatMap(memory, { title: "Lag", names: lags.map(String) }, { title: "Variable", names: variables }, colourLimit(memory.flat()));
  return figure("Memory", ...map, { height: mapHeight(variables) });
}

/** Room for the rows, and for names that are long enough to be set aslant. */
export function mapHeight(names) {
  const aslant = names.length > 5 && names.some((name) => name.length > 6);
  return Math.min(540, Math.max(340, 200 + 16 * names.length)) + (aslant ? 60 : 0);
}

export function transitionMap(model, rows, limit, values) {
  return heatMap(rows, { title: "From", names: sourceNames(model) }, { title: "To", names: model.variables }, limit, values);
}

/** What multiplies entry (i, j) of A, or of a `natural` Σ⁻¹A, to give it in the units of the fit or of the data. */
export function unitOf({ scale }, standardised = true, diagonal = true, natural = false) {
  return (i, j) => {
    if (i === j % scale.length && !diagonal) return 0;
    if (!standardised) return 1;
    return scale[j % scale.length] * (natural ? scale[i] : 1 / scale[i]);
  };
}

/** The names of A's columns: the variables, then each again for every further lag. */
function sourceNames({ A, variables }) {
  return Array.from({ length: A.shape[2] }, (_, column) => {
    return lagged(variables[column % variables.length], 1 + Math.floor(column / variables.length));
  });
}

/** The stamp of each step, where all series share it. */
export async function sharedStamps({ dataset: { series, layout }, stamps }) {
  if (series > 1 && (layout.align === "position" || layout.period)) return new Map();
  const { steps, times } = await stamps();
  return new Map(steps.map((step, index) => [step, times?.[0][index]]).filter(([, stamp]) => stamp != null));
}

function stepsOf(starts, k) {
  const next = starts[k + 1] ?? (starts[k] - starts[k - 1] === 1 ? starts[k] + 1 : null);
  if (next === null) return `from step ${starts[k]}`;
  return next - starts[k] > 1 ? `steps ${starts[k]}–${next - 1}` : `step ${starts[k]}`;
}

function profileFigure(starts, changes, changePoints, time, current) {
  const bars = { type: "bar", name: "change in A", x: time.x.slice(1), y: changes, customdata: starts.slice(1), marker: { color: COLOURS[0] } };
  const places = changePoints.map(({ step }) => inForce(starts, step));
  const marks = {
    name: "change point",
    x: time.marked,
    y: places.map((k) => changes[k - 1] ?? 0),
    customdata: places.map((k) => starts[k]),
    mode: "markers",
    cliponaxis: false,
    marker: { color: COLOURS[1], size: 11, symbol: "diamond", line: { color: "#fff", width: 1 } },
  };
  const yaxis = axis("Frobenius norm", { rangemode: "nonnegative" });
  return [[bars, marks], { xaxis: { ...time.axis }, yaxis, shapes: [verticalRule(time.x[current])] }];
}

const changeOf = (name, change) => el("span", { class: "pair" }, `${name} `, el("strong", {}, signed(change, 2)));

function changeTable(changePoints, stamps, goTo) {
  if (!changePoints.length) return note("No step stands out as a change in the dynamics.");
  const [at, tested] = [(step) => when(step, stamps.get(step)), "p" in changePoints[0]];
  return tableOf(changePoints, [
    ["When", ({ step, time }) => el("button", { class: "link", type: "button", onclick: () => goTo(step) }, time == null ? at(step) : when(step, time))],
    tested && ["95% range", ({ earliest, latest }) => (earliest === latest ? "that step" : `${at(earliest)} to ${at(latest)}`)],
    tested && ["p", ({ p }) => chance(p)],
    ["Size", ({ size }) => number(size, 3)],
    ["Largest changes", ({ pairs }) => pairs.slice(0, 3).map(({ from, to, change }) => changeOf(`${from} → ${to}`, change))],
  ]);
}

function shiftTable(shifts) {
  return tableOf(shifts, [
    ["When", ({ step, time }) => when(step, time)],
    ["p", ({ p }) => chance(p)],
    ["Largest shifts", ({ variables }) => variables.slice(0, 3).map(({ variable, change }) => changeOf(variable, change))],
  ]);
}
