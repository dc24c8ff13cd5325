// A finished fit as the views need it, fetched in parts so that a large model does not hold up the rest.

import { call, route, send } from "../lib/api.js";
import { firstArray } from "../lib/npz.js";

export const MOST_STEPS = 25_000;
const SPARSE_SHARE = 0.1; // with more non-zeros than this, a dense binary array is quicker than sparse JSON
const POSTED = new Set(["forecast", "nowcast", "news", "score", "predict", "smooth", "granger"]);
// A result is served as it was stored, and those of the first format have none of these.
const LATER_FIELDS = new Set(["timeline", "sample_time", "loadings", "input_lags", "memory", "memory_lags", "preparation"]);

/** `{result, source}`, as `resultView` takes them. */
export async function loadResult(fit, dataset) {
  const path = route`v1/fits/${fit.id}`;
  const part = (...fields) => call(`${path}/result`, { query: { fields: fields.join(",") } });
  const result = await part("loss", "options", "diagnostics", "model.kind", "model.variables", "model.inputs");
  const { variables, inputs } = result.model;

  const model = async (...names) => {
    const stored = names.filter((name) => "validation" in result.diagnostics || !LATER_FIELDS.has(name));
    return { ...result.model, ...(await part("model.kind", ...stored.map((name) => `model.${name}`))).model };
  };
  const array = async (name, share) => {
    if (share <= SPARSE_SHARE) return (await model(name))[name];
    const response = await send(`${path}/result`, { query: { fields: `model.${name}`, format: "npz" } });
    return firstArray(await response.arrayBuffer());
  };
  const transitions = async () => {
    const rest = await model("scale", "starts", "parameters", "memory", "memory_lags", ...(inputs.length ? ["B", "input_lags", "preparation"] : []));
    const share = 1 - result.diagnostics.sparsity;
    if (result.options.method !== "st-lds") return { ...rest, A: await array("A", share) };
    // `sparsity` is that of Δ, and each of its entries lasts in A for half the steps on average.
    const [A, Delta] = await Promise.all([array("A", (share * rest.starts.length) / 2), array("Delta", share)]);
    return { ...rest, A, Delta };
  };
  const ask = (name, given = {}) => call(`${path}/${name}`, POSTED.has(name) ? { json: given } : { query: given });
  const values = (query) => call(route`v1/datasets/${dataset.id}/values`, { query });

  const source = {
    live: true,
    stem: `${fit.options.method}-${fit.id.slice(0, 8)}`,
    dataset,
    variables,
    maxSteps: MOST_STEPS,
    ask,
    model,
    matrices: result.model.kind === "time-variant" ? transitions : () => model("scale", "A", "C", "loadings"),
    stamps: () => values({ series: 0, columns: variables[0], max_steps: MOST_STEPS }),
    inputRows: async (series) => (await values({ series, columns: inputs })).values[0],
  };
  return { result, source };
}
