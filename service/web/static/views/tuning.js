// How a fit got there: the candidates that `auto` chose from, and the objective by iteration.

import { card, el, table } from "../lib/dom.js";
import { brief, count, number, words } from "../lib/format.js";
import { axis, colourOf, COLOURS, figure, line, logAxis, wholeAxis } from "../lib/plot.js";

const TITLES = { lambda: "λ", states: "states", decay: "decay", block_rows: "block rows" };

const varies = (candidates, key) => new Set(candidates.map((candidate) => candidate[key] ?? null)).size > 1;
const best = (candidates) => candidates.reduce((a, b) => (b.chosen || (!a.chosen && b.loss < a.loss) ? b : a));

/** A figure for the number of states, and one for whatever else was tried at the number chosen. */
export function searchCards({ path, criterion }) {
  if (!path?.length) return null;
  const atChosenStates = path.filter(({ states }) => states === best(path).states);
  const other = ["lambda", "decay", "block_rows"].find((key) => varies(atChosenStates, key));
  const about = `Lower is better. ${words(criterion ?? "held-out error").replace(/\.?$/, ".")}`;
  const bestOfEach = [...Map.groupBy(path, ({ states }) => states).values()].map(best);
  const cards = [
    varies(path, "states") && searchCard(bestOfEach, "states", about),
    other && searchCard(atChosenStates, other, about),
  ].filter(Boolean);
  cards[0]?.append(candidateTable(path));
  return cards;
}

function searchCard(candidates, across, about) {
  const place = across === "lambda" ? lambdaAxis(candidates) : { x: (c) => c[across], axis: plainAxis(candidates, across) };
  const groups = [...Map.groupBy(candidates, ({ decay }) => (across === "lambda" ? decay : null))];
  const traces = groups.map(([decay, members], index) => {
    const sorted = members.toSorted((a, b) => a[across] - b[across]);
    const [name, more] = [decay ? `decay ${brief(decay)}` : "loss", { mode: "lines+markers", showlegend: groups.length > 1 }];
    return line(name, sorted.map(place.x), sorted.map(({ loss }) => loss), colourOf(index), more);
  });
  const chosen = candidates.filter((candidate) => candidate.chosen);
  const marker = { size: 15, symbol: "circle-open", color: COLOURS[6], line: { width: 2 } };
  traces.push({ name: "chosen", x: chosen.map(place.x), y: chosen.map(({ loss }) => loss), mode: "markers", marker });
  const title = `Choice of ${TITLES[across]}`;
  return card(title, about, figure(title, traces, { xaxis: place.axis, yaxis: axis("Loss"), showlegend: true }));
}

function plainAxis(candidates, key) {
  const title = words(TITLES[key]);
  return key === "decay" ? axis(title, { type: "category" }) : wholeAxis(title, Math.max(...candidates.map((c) => c[key])));
}

/** A logarithmic axis, on which λ = 0 stands a decade to the left of the rest. */
function lambdaAxis(candidates) {
  const lambdas = [...new Set(candidates.map(({ lambda }) => lambda))].sort((a, b) => a - b);
  const place = (lambda) => lambda || lambdas.find((other) => other > 0) / 10;
  const marked = lambdas.filter((_, index) => index % Math.ceil(lambdas.length / 6) === 0);
  const ticks = { type: "log", tickvals: marked.map(place), ticktext: marked.map((lambda) => number(lambda, 2)) };
  return { x: ({ lambda }) => place(lambda), axis: lambdas[0] === 0 ? axis("λ", ticks) : logAxis("λ", lambdas) };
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
