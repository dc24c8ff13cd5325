// Pick a method, set its options, and submit the fit.

import { call, methods, route } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { card, el, fill, row, stack } from "../lib/dom.js";
import { schemaForm, withoutDefaults } from "../lib/schema-form.js";

export async function fitForm(dataset, earlier = {}) {
  const table = await methods();
  const [main, other, errors] = [stack(), stack(), stack()];
  let method, form;

  // What was set carries over to the options of the same name in the next method.
  const pick = (picked, values = form.read()) => {
    const { method: _, ...properties } = picked.schema.properties;
    method = picked;
    form = schemaForm(properties, { values: withoutDefaults(values, properties), names: dataset.variables });
    fill(main, form.main);
    fill(other, form.other);
  };
  pick(table.find(({ name }) => name === earlier.method) ?? table[0], earlier);

  const choice = (option) => {
    const radio = { type: "radio", name: "method", value: option.name, checked: option === method };
    const input = el("input", { ...radio, onchange: () => pick(option) });
    return el("label", {}, input, el("strong", {}, option.name), el("span", { class: "muted" }, option.title));
  };
  const submit = async () => {
    const fit = await call("v1/fits", { json: { dataset: dataset.id, method: method.name, ...form.read() } });
    location.hash = route`#/fits/${fit.id}`;
  };
  const fields = el(
    "form",
    { class: "stack" },
    el("fieldset", {}, el("legend", {}, "method"), el("div", { class: "methods" }, table.map(choice))),
    main,
    el("details", {}, el("summary", {}, "More options"), other),
    errors,
    row(action("Fit", errors, submit, { class: "primary", type: "submit" })),
  );
  return card("Fit a model", "Every option may be left as it is.", fields);
}
