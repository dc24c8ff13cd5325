// A finished fit as the views need it, fetched in parts so that a large model does not hold up the rest.

import { call, route, send } from "../lib/api.js";
import { firstArray } from "../lib/npz.js";

const MOST_STEPS = 2000;
const SPARSE_SHARE = 0.1; // with more non-zeros than this, a dense binary array is quicker than sparse JSON

/** `{result, source}`, as `resultView` takes them. */
export async function loadResult(fit, dataset) {
  const path = route`v1/fits/${fit.id}`;
  const part = (...fields) => call(`${path}/result`, { query: { fields: fields.join(",") } });
  const result = await part("loss", "options", "diagnostics", "model.kind");
  const modelPart = async (...names) => (await part(...names.map((name) => `model.${name}`))).model;

  const array = async (name, share) => {
    if (share <= SPARSE_SHARE) return (await modelPart(name))[name];
    const response = await send(`${path}/result`, { query: { fields: `model.${name}`, format: "npz" } });
    return firstArray(await response.arrayBuffer());
  };
  const transitions = async () => {
    const model = await modelPart("kind", "variables", "scale", "starts", "parameters");
    const share = 1 - result.diagnostics.sparsity;
    if (result.options.method !== "st-lds") return { ...model, A: await array("A", share) };
    // `sparsity` is that of Δ, and each of its entries lasts in A for half the steps on average.
    const [A, Delta] = await Promise.all([array("A", (share * model.starts.length) / 2), array("Delta", share)]);
    return { ...model, A, Delta };
  };
  const system = () => modelPart("kind", "variables", "inputs", "scale", "A", "B", "C", "D");
  const apply = (name, series, variable) =>
    call(`${path}/${name}`, { json: { series, variables: [variable], max_steps: MOST_STEPS } });

  const source = {
    series: dataset.series,
    layout: dataset.layout,
    matrices: result.model.kind === "time-variant" ? transitions : system,
    predict: (series, variable) => apply("predict", series, variable),
    smooth: (series) => apply("smooth", series, result.options.variables[0]),
  };
  return { result, source };
}
