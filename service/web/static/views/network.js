// The couplings that pass a test, as a graph and as a table.

import { action, namePicker } from "../lib/controls.js";
import { card, el, fill, foldedCard, note, notices, refresher, row, stack, tableOf } from "../lib/dom.js";
import { saveItems } from "../lib/files.js";
import { chance, distinctLabels, number, percent, range, signed } from "../lib/format.js";
import { when } from "../lib/time.js";

const RATES = [0.05, 0.01, 0.1, 0.2];
const [MOST_ARROWS, MOST_NODES] = [60, 60];
const RADIUS = 170;
const [RAISES, LOWERS] = ["#b2182b", "#2166ac"]; // as in the heat maps

export function networkCard({ model, options }, source) {
  const make = () => {
    const [errors, content] = [stack(), el("div", { class: "stack outdated" })];
    const load = () => source.ask("network", { fdr: RATES[rate.value], inputs: model.kind === "time-variant" && model.inputs.length > 0 });
    const refresh = refresher(errors, load, (reply) => fill(content, notices(reply.warnings), networkView(reply, source)));
    const rate = namePicker("False discovery rate", RATES.map(percent), refresh);
    refresh();
    return [source.live && row(rate.node), errors, content];
  };
  if (options.method === "em") return foldedCard("Tested network", "Which states drive which. It takes 20 refits.", make);
  if (model.kind === "state-space") return card("Tested network", "The states of this model can be mixed at will, so their couplings have no meaning to test. A Granger test works on the variables.");
  return card("Tested network", "Which variable helps to predict which, beyond chance.", make());
}

function networkView({ items, tested, fdr, level, sample }, source) {
  const errors = stack();
  const summary = note(`${number(items.length)} of ${number(tested)} pairs pass at a false discovery rate of ${percent(fdr)}. The sample is ${sample}.`);
  if (!items.length) return summary;
  const stretch = ({ start, end, time, end_time: endTime }) => `${when(start, time)} to ${when(end, endTime)}`;
  const columns = [
    ...linkColumns(level),
    new Set(items.map(({ spans }) => spans.map(stretch).join())).size > 1 && ["Acts", ({ spans }) => spans.map((span) => el("span", { class: "pair" }, stretch(span)))],
    items[0].stability != null && ["Kept in refits", ({ stability }) => percent(stability)],
  ];
  const save = action("Network as CSV", errors, () => saveItems(`${source.stem}-network`, items));
  return [summary, graph(items), tableOf(items, columns), row(save), errors];
}

export const linkColumns = (level, weight = "Weight") => [
  ["From", ({ from }) => from],
  ["To", ({ to }) => to],
  [weight, (item) => signed(item.weight, 3)],
  [`${percent(level)} interval`, ({ lower, upper }) => range(lower, upper)],
  ["q", ({ q }) => chance(q)],
  ["Lag", ({ lag }) => lag],
];

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, children);
}

/** The strongest of `items` as arrows between names on a circle. */
export function graph(items) {
  const [nodes, arrows] = [new Set(), []];
  for (const item of items.filter(({ from, to }) => from !== to).slice(0, MOST_ARROWS)) {
    if (new Set([...nodes, item.from, item.to]).size > MOST_NODES) break;
    nodes.add(item.from).add(item.to);
    arrows.push(item);
  }
  const names = [...nodes].sort((a, b) => a.localeCompare(b, undefined, { numeric: true }));
  const angle = (name) => (2 * Math.PI * names.indexOf(name)) / names.length + Math.PI;
  const place = (name, radius = RADIUS) => [radius * Math.cos(angle(name)), radius * Math.sin(angle(name))];
  const strongest = Math.max(...arrows.map(({ strength }) => strength));

  const arrow = ({ from, to, weight, strength, q }) => {
    const [[x0, y0], [x1, y1]] = [place(from, RADIUS - 6), place(to, RADIUS - 12)];
    // Each bends to its own left, so that the two directions of a pair stay apart.
    const bend = [0.3 * (x0 + x1) + 0.12 * (y1 - y0), 0.3 * (y0 + y1) - 0.12 * (x1 - x0)];
    const look = { stroke: weight > 0 ? RAISES : LOWERS, "stroke-width": 0.8 + (3 * strength) / strongest, "marker-end": "url(#arrow)" };
    return svg("path", { d: `M${x0},${y0} Q${bend} ${x1},${y1}`, ...look }, svg("title", {}, `${from} → ${to}: ${signed(weight, 3)}, q ${chance(q)}`));
  };
  const labels = distinctLabels(names, 16);
  const node = (name, index) => {
    const [[cx, cy], [x, y]] = [place(name), place(name, RADIUS + 10)];
    const turn = names.length > 12 ? (angle(name) * 180) / Math.PI + (x < 0 ? 180 : 0) : 0;
    const text = { x, y, "text-anchor": x < 0 ? "end" : "start", "dominant-baseline": "middle", transform: `rotate(${turn} ${x} ${y})` };
    return svg("g", {}, svg("title", {}, name), svg("circle", { cx, cy, r: 5 }), svg("text", text, labels[index]));
  };
  const head = { id: "arrow", viewBox: "0 0 10 10", refX: 6, refY: 5, markerWidth: 12, markerHeight: 12, markerUnits: "userSpaceOnUse", orient: "auto" };
  const wide = RADIUS + 20 + 8 * Math.max(...labels.map((label) => label.length));
  const high = names.length > 12 ? wide : RADIUS + 24;
  const drawing = svg(
    "svg",
    { class: "graph", viewBox: `${-wide} ${-high} ${2 * wide} ${2 * high}`, role: "img", "aria-label": "Graph of the table below" },
    svg("marker", head, svg("path", { d: "M0,1 L10,5 L0,9 z" })),
    arrows.map(arrow),
    names.map(node),
  );
  const cut = arrows.length < items.length ? ` The ${arrows.length} strongest are drawn.` : "";
  return arrows.length > 0 && el("figure", { "aria-label": "Network" }, drawing, note(`Red raises and blue lowers; thicker is stronger.${cut}`));
}
