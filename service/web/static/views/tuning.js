// How a fit got there: the candidates that `auto` chose from, and the objective by iteration.

import { card, el, table } from "../lib/dom.js";
import { brief, count, number, words } from "../lib/format.js";
import { axis, COLOURS, figure, line, wholeAxis } from "../lib/plot.js";

// What a search may vary, with the best for a horizontal axis first.
const SEARCHED = { lambda: "λ", states: "states", decay: "decay", block_rows: "block rows" };

export function searchCards({ path, criterion }) {
  if (!path?.length) return null;
  const along = (candidates, key) => new Set(candidates.map((candidate) => candidate[key])).size > 1;
  const varied = Object.keys(SEARCHED).filter((key) => along(path, key));
  const across = varied.find((key) => key !== "decay") ?? varied[0];
  if (!across) return null;
  // A search in stages tries states at one λ and then λ at one number of states: each gets a figure.
  const stages = [...Map.groupBy(path, (candidate) => labelOf(candidate, varied, across)).values()];
  const curves = stages.filter((candidates) => candidates.length > 1);
  const staged = across === "lambda" && varied.includes("states") && curves.length === 1;
  const first = staged && path.filter((candidate) => candidate.lambda === path[0].lambda);
  return [
    staged && along(first, "states") && searchCard(first, "states", ["states"], criterion, null),
    searchCard(staged ? curves[0] : path, across, staged ? [across] : varied, criterion, path),
  ];
}

function labelOf(candidate, varied, across) {
  const others = varied.filter((key) => key !== across);
  return others.map((key) => (key === "decay" ? brief(candidate[key]) : `${brief(candidate[key])} ${SEARCHED[key]}`)).join(", ");
}

function searchCard(candidates, across, varied, criterion, listed) {
  const place = across === "lambda" ? lambdaAxis(candidates) : { x: (c) => c[across], axis: plainAxis(candidates, across) };
  const groups = [...Map.groupBy(candidates, (candidate) => labelOf(candidate, varied, across))];
  const traces = groups.map(([name, members], index) => {
    const sorted = members.toSorted((a, b) => a[across] - b[across]);
    const more = { mode: "lines+markers", showlegend: groups.length > 1 };
    return line(name, sorted.map(place.x), sorted.map(({ loss }) => loss), COLOURS[index % COLOURS.length], more);
  });
  const chosen = candidates.filter((candidate) => candidate.chosen);
  const marker = { size: 15, symbol: "circle-open", color: COLOURS[6], line: { width: 2 } };
  traces.push({ name: "chosen", x: chosen.map(place.x), y: chosen.map(({ loss }) => loss), mode: "markers", marker });
  const title = `Choice of ${SEARCHED[across]}`;
  const layout = { xaxis: place.axis, yaxis: axis("Loss"), showlegend: true };
  const about = `Loss: ${criterion ?? "held-out error"}. Lower is better.`;
  return card(title, about, figure(title, traces, layout), listed && candidateTable(listed));
}

function plainAxis(candidates, key) {
  const title = words(SEARCHED[key]);
  return key === "decay" ? axis(title, { type: "category" }) : wholeAxis(title, Math.max(...candidates.map((c) => c[key])));
}

/** A logarithmic axis, on which λ = 0 stands a decade to the left of the rest. */
function lambdaAxis(candidates) {
  const lambdas = candidates.map(({ lambda }) => lambda);
  const zero = Math.min(...lambdas.filter((lambda) => lambda > 0)) / 10;
  const title = lambdas.includes(0) ? "λ (the leftmost point is 0)" : "λ";
  return { x: ({ lambda }) => lambda || zero, axis: axis(title, { type: "log", dtick: 1, exponentformat: "power" }) };
}

function candidateTable(path) {
  const keys = Object.keys(path[0]).filter((key) => key !== "chosen" && path.some((row) => row[key] != null));
  const cell = (candidate, key) => el(candidate.chosen ? "strong" : "span", {}, brief(candidate[key] ?? "–"));
  const rows = path.map((candidate) => keys.map((key) => cell(candidate, key)));
  return el("details", {}, el("summary", {}, `All ${path.length} candidates`), table(keys.map(words), rows));
}

export function convergenceCard({ trace, iterations, stop_reason: reason, optimality }) {
  if (trace.length < 2) return null;
  const curve = line("objective", trace.map((_, index) => index), trace, COLOURS[0]);
  if (trace.length <= 40) curve.mode = "lines+markers";
  const residual = optimality == null ? "" : `, with an optimality residual of ${number(optimality, 2)}`;
  const about = `Stopped as “${words(reason).toLowerCase()}” after ${count(iterations, "iteration")}${residual}.`;
  const layout = { xaxis: wholeAxis("Iteration", trace.length), yaxis: axis("Objective") };
  return card("Convergence", about, figure("Convergence", [curve], layout));
}
