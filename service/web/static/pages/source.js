// A finished fit as the views need it, fetched in parts so that a large model does not hold up the rest.

import { call, route } from "../lib/api.js";

const MOST_STEPS = 2000;
const SUMMARY = ["loss", "options", "diagnostics"];
const ARRAYS = {
  "time-variant": ["A", "Delta", "starts", "parameters"],
  "state-space": ["A", "C"],
};

/** `{result, source}`, as `resultView` takes them. */
export async function loadResult(fit, dataset) {
  const path = route`v1/fits/${fit.id}`;
  const part = (fields) => call(`${path}/result`, { query: { fields: fields.join(",") } });
  const result = await part([...SUMMARY, "model.kind"]);
  const source = {
    series: dataset.series,
    async matrices() {
      const fields = ["kind", "variables", "scale", ...ARRAYS[result.model.kind]];
      return (await part(fields.map((name) => `model.${name}`))).model;
    },
    async predict(series, variable) {
      const reply = await call(`${path}/predict`, { json: { series, variables: [variable], max_steps: MOST_STEPS } });
      return reply;
    },
    async states(series) {
      const { states } = await call(`${path}/smooth`, { json: { series, variables: result.options.variables.slice(0, 1) } });
      return { steps: states[0].map((_, step) => step), states: states[0] };
    },
  };
  return { result, source };
}
