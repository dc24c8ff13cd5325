// The one place that calls Plotly, and the look that all figures share.

import { el } from "./dom.js";
import { distinctLabels, shorten } from "./format.js";

// Okabe and Ito's palette and ColorBrewer's red-blue scale stay distinct in the common colour blindnesses.
export const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1b2430", "#8a8f98"];
const DIVERGING = ["#053061", "#2166ac", "#4393c3", "#b3d5e8", "#f7f7f7", "#f9c3a8", "#d6604d", "#b2182b", "#67001f"];
export const GREY = "#8893a2";
const LEGEND_ROW = 30;
const MOST_DOTS = 2000; // more points than this are drawn as a line alone

/** Past the palette, hues step by the golden angle, so none comes twice. */
export const colourOf = (index) => COLOURS[index] ?? `hsl(${Math.round(index * 137.508) % 360}, 60%, ${35 + 12 * (index % 3)}%)`;

const CONFIG = {
  displaylogo: false,
  showSendToCloud: false,
  showTips: false,
  modeBarButtons: [["resetScale2d", "toImage"]],
};

/** Plotly reads tags and entities in every label, so names from the data pass through here. */
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** A figure that follows its container's width. Call `draw(traces, layout)` now and on each change. */
export function chart(label, { height = 280, captioned = false, onclick } = {}) {
  const area = el("div", { class: "chart" });
  const caption = el("figcaption", { hidden: !captioned }, label);
  const node = el("figure", { "aria-label": label }, caption, area);
  let content, frame, listening, paintedWidth;
  let legendRoom = 0;

  const paint = async () => {
    paintedWidth = area.clientWidth;
    if (!content || !paintedWidth) return;
    await Plotly.react(area, content.traces, styled(content.layout, paintedWidth, height + legendRoom), CONFIG);
    // A legend of several rows makes the figure taller, and not the plot smaller.
    const needed = Math.max(0, Math.round(area.querySelector(".legend .bg")?.getBBox().height ?? 0) - LEGEND_ROW);
    if (needed !== legendRoom) await Plotly.relayout(area, { height: height + (legendRoom = needed) });
    if (onclick && !listening) area.on?.("plotly_click", ({ points }) => onclick(points[0]));
    listening = true;
  };
  // However fast a slider moves, a figure is painted once a frame.
  const schedule = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(paint);
  };
  const observer = new ResizeObserver(() => {
    if (!area.isConnected && listening) {
      observer.disconnect();
      Plotly.purge(area);
    } else if (area.clientWidth !== paintedWidth) schedule();
  });
  observer.observe(area);
  area.style.minHeight = `${height}px`;

  const draw = (traces, layout, title = label) => {
    content = { traces, layout };
    caption.textContent = node.ariaLabel = title;
    schedule();
  };
  return { node, draw };
}

/** A card's worth of figure that never changes. */
export function figure(label, traces, layout, options) {
  const { node, draw } = chart(label, options);
  draw(traces, layout);
  return node;
}

export function axis(title, more = {}) {
  return {
    title: { text: plain(shorten(title, 36)), standoff: 8 },
    automargin: true,
    gridcolor: "#edf0f4",
    linecolor: "#c3cbd6",
    zerolinecolor: "#c3cbd6",
    exponentformat: "e",
    minexponent: 5,
    separatethousands: true,
    ticklabelstandoff: 4,
    ...more,
  };
}

/** An axis of steps, states or the like: it has no ticks between whole numbers. */
export const wholeAxis = (title, span, more = {}) =>
  axis(title, { zeroline: false, ...(span <= 8 && { dtick: 1 }), ...more });

/** A logarithmic axis, marked at each power of ten where `values` span enough of them. */
export function logAxis(title, values) {
  const positive = values.filter((value) => value > 0);
  const decades = Math.log10(Math.max(...positive) / Math.min(...positive));
  const ticks = decades < 2.5 ? { minorloglabels: "complete", dtick: "D2", exponentformat: "none" } : { dtick: Math.ceil(decades / 7), exponentformat: "power" };
  return axis(title, { type: "log", ...ticks });
}

export function line(name, x, y, colour, more = {}) {
  const mode = x.length === 1 ? "markers" : "lines";
  return { name: plain(name), x, y, mode, line: { color: colour, width: 1.6 }, marker: { color: colour }, ...more };
}

/** Data as dots, joined where there are too many to tell apart. */
export function dots(name, x, y) {
  if (x.length > MOST_DOTS) return line(name, x, y, COLOURS[6], { line: { color: COLOURS[6], width: 0.7 } });
  return line(name, x, y, COLOURS[6], { mode: "markers", marker: { color: COLOURS[6], size: x.length > 300 ? 3 : 5 } });
}

/** A filled outline around the places that have both bounds, if there are any. */
export function band(name, x, lower, upper, colour, more = {}) {
  const known = [...x.keys()].filter((index) => lower?.[index] != null && upper[index] != null);
  const back = known.toReversed();
  return {
    name,
    x: [...known, ...back].map((index) => x[index]),
    y: [...known.map((index) => upper[index]), ...back.map((index) => lower[index])],
    mode: "lines",
    line: { color: colour, width: known.length === 1 ? 8 : 0 },
    fill: "toself",
    fillcolor: colour,
    opacity: 0.2,
    hoverinfo: "skip",
    ...more,
  };
}

export const verticalRule = (x) => ({
  type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: GREY, width: 1.2, dash: "dot" },
});

export const cellOutline = (row, column) => ({
  type: "rect", x0: column - 0.5, x1: column + 0.5, y0: row - 0.5, y1: row + 0.5, line: { color: COLOURS[6], width: 1.5 },
});

/**
 * The traces and layout of a heat map, with the first row on top and colours from −limit to limit.
 * `across` and `down` are each `{title, names}`. A hover gives the cell of `values`, and the names in full.
 */
export function heatMap(rows, across, down, limit, values = rows) {
  const trace = {
    type: "heatmap",
    z: rows,
    x: across.names.map(plain),
    y: down.names.map(plain),
    zmin: -limit,
    zmax: limit,
    colorscale: DIVERGING.map((colour, index) => [index / (DIVERGING.length - 1), colour]),
    colorbar: { thickness: 10, outlinewidth: 0, xpad: 4, ypad: 0, exponentformat: "e" },
    xgap: across.names.length <= 32 ? 1 : 0,
    ygap: down.names.length <= 32 ? 1 : 0,
    hovertemplate: `${across.title} %{x}<br>${down.title} %{y}<br>%{z:.4~g}<extra></extra>`,
  };
  const layout = { xaxis: namedAxis(across), yaxis: namedAxis(down), uirevision: 1 };
  if (values !== rows || [layout.xaxis, layout.yaxis].some(({ labelalias }) => Object.keys(labelalias).length)) {
    trace.customdata = values.map((cells, i) => cells.map((value, j) => [trace.x[j], trace.y[i], value]));
    trace.hovertemplate = `${across.title} %{customdata[0]}<br>${down.title} %{customdata[1]}<br>%{customdata[2]:.4~g}<extra></extra>`;
  }
  layout.yaxis.range.reverse();
  return [[trace], layout];
}

function namedAxis({ title, names }) {
  const cut = distinctLabels(names).map((label, index) => [plain(names[index]), plain(label)]);
  const labelalias = Object.fromEntries(cut.filter(([name, label]) => name !== label));
  return axis(title, { type: "category", nticks: names.length > 32 ? 16 : 40, range: [-0.5, names.length - 0.5], labelalias, showgrid: false, showline: false, tickfont: { size: 11 } });
}

function styled(layout, width, height) {
  return {
    width,
    height,
    margin: { l: 56, r: 12, t: 24, b: 40 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#414c5a" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", maxheight: 120 },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger should scroll the page
    hoverlabel: { namelength: -1 },
    ...layout,
  };
}
