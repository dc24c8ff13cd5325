// The replies to a nowcast, to news and to a Granger test.

import { action } from "../lib/controls.js";
import { el, note, row, stack, tableOf } from "../lib/dom.js";
import { saveItems } from "../lib/files.js";
import { brief, chance, count, number, percent, range, signed } from "../lib/format.js";
import { when } from "../lib/time.js";

/** A table of `items`, and a button that saves them all. */
export function savedTable(name, items, columns) {
  const errors = stack();
  return [tableOf(items, columns), row(action("Save as CSV", errors, () => saveItems(name, items))), errors];
}

const CELL = [["Variable", ({ variable }) => variable], ["When", ({ step, time }) => when(step, time)]];

export function nowcastView({ items, level }, { stem }) {
  if (!items.length) return note("Every variable is known up to the last row. Raise the horizon to look past it.");
  const estimate = [["Estimate", ({ mean }) => number(mean)], [`${percent(level)} interval`, ({ lower, upper }) => range(lower, upper)]];
  return savedTable(`${stem}-nowcast`, items, [...CELL, ...estimate]);
}

export function newsView({ variable, step, time, before, after, items }, { stem }) {
  const columns = [
    ...CELL,
    ["Kind", ({ kind }) => kind],
    ["Value", ({ value }) => number(value)],
    ["Expected", ({ expected }) => number(expected)],
    ["Impact", ({ impact }) => signed(impact, 3)],
  ];
  return [
    el("p", { class: "verdict" }, `${variable} at ${when(step, time)}: from ${number(before)} to ${number(after)}`),
    items.length ? savedTable(`${stem}-news`, items, columns) : note("That dataset has nothing new."),
  ];
}

export function grangerView({ from, to, statistic, df, p, lags, rows }) {
  const finding = p < 0.05 ? `The past of ${brief(from)} helps to predict ${brief(to)}` : `No clear sign that the past of ${brief(from)} helps to predict ${brief(to)}`;
  const evidence = `p ${chance(p)}, from a Wald statistic of ${number(statistic)} for ${count(df, "coefficient")}, with ${count(lags, "lag")} and ${count(rows, "row")}.`;
  return el("header", {}, el("p", { class: "verdict" }, finding), note(evidence));
}
