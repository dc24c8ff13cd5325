// How the variables answer an impulse, and which shocks their errors come from.

import { namePicker, wholeNumber } from "../lib/controls.js";
import { card, el, fill, foldedCard, note, notices, refresher, row, stack } from "../lib/dom.js";
import { axis, band, chart, colourOf, GREY, line, plain, wholeAxis } from "../lib/plot.js";

const MOST_SHOCKS = 7; // in a decomposition; the rest are drawn as one
const MOST_DECOMPOSED = 300; // variables: the reply grows with their square

/** A line with its band, from the cell (to, from) of arrays whose first axis is `x`. */
export function boundedLine(name, x, arrays, [to, from], index = 0) {
  const [middle, lower, upper] = arrays.map((array) => array?.map((matrix) => matrix[to][from]));
  const group = { legendgroup: String(index) };
  return [band("90% interval", x, lower, upper, colourOf(index), { ...group, showlegend: false }), line(name, x, middle, colourOf(index), group)];
}

export function impulseCard({ model: { kind, variables, inputs }, options }, source) {
  const varies = kind === "time-variant" && options.window !== "all";
  const make = () => {
    const [plot, errors, warnings] = [chart("Impulse response", { height: 300 }), stack(), stack()];
    const sources = [...inputs, ...variables];
    const load = async () => {
      const [name, orthogonal] = [sources[from.value], from.value >= inputs.length];
      return [name, await source.ask("impulse-response", { sources: name, orthogonal, start: varies ? start?.value : null, horizon: horizon.value, level: 0.9 })];
    };
    const draw = () => {
      if (!loaded) return;
      const [name, { response, lower, upper, sources: given }] = loaded;
      const traces = boundedLine("response", [...response.keys()], [response, lower, upper], [to.value, given.indexOf(name)]);
      plot.draw(traces, { xaxis: wholeAxis("Steps after the impulse", response.length), yaxis: axis(`Change in ${variables[to.value]}`), showlegend: false });
    };
    const startPlace = el("span", { hidden: !varies });
    let loaded, start;
    const refresh = refresher(errors, load, (reply) => {
      loaded = reply;
      start ??= wholeNumber("At step", reply[1].start, [reply[1].start, source.dataset.steps - 1], refresh);
      if (!startPlace.firstChild) fill(startPlace, source.live ? start.node : note(`At step ${start.value}`));
      fill(warnings, notices(reply[1].warnings));
      draw();
    });
    const [from, to] = [namePicker("Impulse in", sources, refresh), namePicker("Response of", variables, draw)];
    const horizon = wholeNumber("Steps", 20, [1, 2000], refresh);
    to.value = inputs.length ? 0 : Math.min(1, variables.length - 1);
    refresh();
    const order = note("A variable's shock moves at once only itself and those after it in the list.");
    return [row(from.node, to.node, startPlace, source.live && horizon.node), errors, plot.node, order, warnings];
  };
  const about = `What follows one shock of typical size${inputs.length ? " or one unit of an input" : ""}, with a 90% band.`;
  return inputs.length ? foldedCard("Impulse response", about, make) : card("Impulse response", about, make());
}

export function decompositionCard({ variables }, source) {
  return foldedCard("Variance decomposition", "Which shocks a forecast's error comes from.", async () => {
    if (variables.length > MOST_DECOMPOSED) return note(`It is drawn for up to ${MOST_DECOMPOSED} variables.`);
    const { shares, shocks, warnings } = await source.ask("variance-decomposition");
    const plot = chart("Variance decomposition", { height: 300 });
    const show = () => {
      const rows = shares.map((matrix) => matrix[variable.value]);
      const ranked = [...shocks.keys()].sort((a, b) => rows.at(-1)[b] - rows.at(-1)[a]);
      const bars = (name, members, color) => ({
        type: "bar",
        name: plain(name),
        x: rows.map((_, ahead) => ahead + 1),
        y: rows.map((cells) => members.reduce((sum, shock) => sum + cells[shock], 0)),
        marker: { color },
      });
      const traces = ranked.slice(0, MOST_SHOCKS).map((shock, rank) => bars(shocks[shock], [shock], colourOf(rank)));
      if (ranked.length > MOST_SHOCKS) traces.push(bars("all others", ranked.slice(MOST_SHOCKS), GREY));
      plot.draw(traces, { barmode: "stack", xaxis: wholeAxis("Steps ahead", rows.length), yaxis: axis("Share", { tickformat: ".0%", range: [0, 1] }), showlegend: true });
    };
    const variable = namePicker("Variable", variables, show);
    show();
    return [row(variable.node), plot.node, notices(warnings)];
  });
}
