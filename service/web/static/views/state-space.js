// A state-space model: loadings, states, poles, the transition matrix and singular values.

import { card, columns, note, refresher, row, stack } from "../lib/dom.js";
import { number, percent } from "../lib/format.js";
import { colourLimit, dense } from "../lib/matrices.js";
import { axis, chart, colourOf, COLOURS, figure, GREY, heatMap, line, logAxis, wholeAxis } from "../lib/plot.js";
import { thinning, timeAxis } from "../lib/time.js";
import { seriesPicker } from "./prediction.js";

const MOST_CHANNELS = 200;
const STATES_AT_FIRST = 3;

// States count from 1, as their names do in the table of couplings.
const stateAxis = (title, size) => ({ title, names: Array.from({ length: size }, (_, state) => String(state + 1)) });

export async function stateSpaceView(model, diagnostics, source) {
  const smooth = (series) => source.ask("smooth", { series, variables: model.variables.slice(0, 1), max_steps: source.maxSteps });
  const first = await smooth(0);
  return [
    columns(loadingsCard(model.loadings ?? bySpread(model.C, first.states[0]), model), polesCard([{ name: "poles", poles: diagnostics.poles }])),
    statesCard(diagnostics.explained_share, source, (series) => (series ? smooth(series) : first)),
    columns(transitionCard(model), strengthCard(diagnostics, model.A.shape[0])),
  ];
}

/** C for states of spread 1. A column of C alone says nothing, since a state may have any scale. */
function bySpread(C, states) {
  const known = states.filter((values) => values[0] != null);
  const spreads = known[0].map((_, state) => {
    const mean = known.reduce((sum, values) => sum + values[state], 0) / known.length;
    return Math.sqrt(known.reduce((sum, values) => sum + (values[state] - mean) ** 2, 0) / known.length);
  });
  return C.map((loadings) => spreads.map((spread, state) => loadings[state] * spread));
}

function loadingsCard(C, { scale, variables }) {
  const inFitUnits = (channel) => C[channel].map((loading) => loading / scale[channel]);
  const channels = largest(C.map((loadings, channel) => Math.hypot(...loadings) / scale[channel]), MOST_CHANNELS);
  const rows = channels.map(inFitUnits);
  const down = { title: "Variable", names: channels.map((channel) => variables[channel]) };
  const which = channels.length < C.length ? ` The ${channels.length} strongest of ${number(C.length)} are shown.` : "";
  const map = heatMap(rows, stateAxis("State", C[0].length), down, colourLimit(rows.flat()));
  const about = `How far each variable moves with one spread of each state, in the units of the fit.${which}`;
  return card("Loadings", about, figure("Loadings", ...map, { height: 380 }));
}

/** The positions of the `most` largest sizes, in their own order. */
function largest(sizes, most) {
  const ranked = sizes.map((_, position) => position).sort((a, b) => sizes[b] - sizes[a]);
  return ranked.slice(0, most).sort((a, b) => a - b);
}

/** The poles of one or more models, each `{name, poles}`. */
export function polesCard(models) {
  const traces = models.map(({ name, poles }, index) => ({
    name,
    x: poles.real,
    y: poles.imag,
    customdata: poles.real.map((real, pole) => Math.hypot(real, poles.imag[pole])),
    hovertemplate: "%{x:.4f} %{y:+.4f}i<br>modulus %{customdata:.4f}<extra></extra>",
    mode: "markers",
    marker: { color: COLOURS[index], size: 10, symbol: index ? "circle-open" : "x-thin-open", line: { width: 2 } },
  }));
  const reach = 1.1 * Math.max(1, ...traces.flatMap((trace) => trace.customdata));
  const square = () => ({ range: [-reach, reach], constrain: "domain" });
  const layout = {
    xaxis: axis("Real part", square()),
    yaxis: axis("Imaginary part", { ...square(), scaleanchor: "x" }),
    shapes: [{ type: "circle", x0: -1, y0: -1, x1: 1, y1: 1, line: { color: GREY, width: 1.2 } }],
  };
  const about = "The eigenvalues of A. Those inside the unit circle die away.";
  return card("Poles", about, figure("Poles", traces, layout, { height: 380 }));
}

function statesCard(shares, source, smooth) {
  const [plot, errors, cut] = [chart("States", { height: 300 }), stack(), note()];
  const show = ({ steps, times, states: [states] }) => {
    const time = timeAxis(steps, times?.[0]);
    cut.textContent = thinning(steps);
    const traces = states[0].map((_, state) => {
      const name = `state ${state + 1}` + (shares ? ` (${percent(shares[state])})` : "");
      const visible = (shares ? largest(shares, STATES_AT_FIRST).includes(state) : state < STATES_AT_FIRST) || "legendonly";
      return line(name, time.x, states.map((values) => values[state]), colourOf(state), { visible });
    });
    plot.draw(traces, { xaxis: time.axis, yaxis: axis("State"), showlegend: true });
  };
  const refresh = refresher(errors, () => smooth(series.value), show);
  const series = seriesPicker(source, refresh);
  refresh();
  const about = `Smoothed states${shares ? ", with their shares of the variance" : ""}. Click the legend to show or hide one.`;
  return card("States", about, row(series.node), errors, plot.node, cut);
}

function transitionCard({ A }) {
  const size = A.shape[0];
  const map = heatMap(dense(A), stateAxis("From state", size), stateAxis("To state", size), colourLimit(A.values));
  const about = "A: the effect of each state on the next value of each state.";
  return card("Transition matrix", about, figure("Transition matrix A", ...map, { height: 320 }));
}

/** Singular values where the method has them, else each state's share of the variance. */
function strengthCard({ singular_values: singular, explained_share: shares }, states) {
  const values = singular ?? shares?.map((share) => 100 * share);
  if (!values) return null;
  const [title, about, across, yaxis] = singular
    ? ["Singular values", `The model keeps the first ${states}, in blue.`, "Rank", logAxis("Singular value", singular)]
    : ["Explained variance", "Each state's share of the variance of the data.", "State", axis("Per cent")];
  const marker = { color: values.map((_, index) => (index < states ? COLOURS[0] : "#b9c3d0")) };
  const bars = { type: "bar", x: values.map((_, index) => index + 1), y: values, marker, hovertemplate: "%{x}: %{y:.4~g}<extra></extra>" };
  return card(title, about, figure(title, [bars], { xaxis: wholeAxis(across, values.length), yaxis }, { height: 320 }));
}
