// A fit in a few figures, and the options that it used.

import { card, terms, WIDE } from "../lib/dom.js";
import { brief, number, percent } from "../lib/format.js";

/** [label, text] for each headline figure that this fit has. */
export function headline({ loss, diagnostics, options }) {
  const figures = [
    ["States", options.states, brief],
    ["Lags", options.lags, brief],
    ["Window", options.window, brief],
    ["λ", options.lambda, (value) => number(value, 3)],
    ["Decay", options.decay, brief],
    [`Zeros in ${options.method === "st-lds" ? "Δ" : "A"}`, "lambda" in options ? diagnostics.sparsity : null, percent],
    ["Spectral radius", diagnostics.spectral_radius, number],
    [`Error in ${diagnostics.error?.of}`, diagnostics.error?.relative, percent],
    ["Log-likelihood", loss.log_likelihood, (value) => number(value, 6)],
    ["Converged", diagnostics.converged, (converged) => (converged ? "yes" : "no")],
    ["Time", diagnostics.seconds, (seconds) => `${number(seconds, 2)} s`],
  ];
  return figures.filter(([, value]) => value != null).map(([label, value, format]) => [label, format(value)]);
}

export function optionsCard({ options }) {
  const pairs = Object.entries(options).map(([name, value]) => [name, brief(value)]);
  const shortFirst = pairs.toSorted((a, b) => (a[1].length > WIDE) - (b[1].length > WIDE));
  return card("Options used", "Each “auto” is replaced by what was chosen.", terms("facts", shortFirst));
}
