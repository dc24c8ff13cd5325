// Pick a method, set its options, and submit the fit.

import { call, methods, route } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { card, el, fill, row, stack } from "../lib/dom.js";
import { brief, shorten } from "../lib/format.js";
import { schemaForm, withoutDefaults } from "../lib/schema-form.js";

/** Two methods share an option only if they describe it alike: `lambda` and `tolerance` differ in meaning. */
const meaning = (name, { description }) => (name === "states" ? name : `${name}: ${description}`);

/** The options that were asked for, without the method and the defaults. */
export async function askedOptions({ options }) {
  const { schema } = (await methods()).find(({ name }) => name === options.method);
  return withoutDefaults(options, schema.properties);
}

export async function askedInBrief(fit) {
  const asked = await askedOptions(fit);
  return Object.keys(asked).length ? shorten(brief(asked), 60) : "defaults";
}

/** What a field that names a label of the series may take. */
export const labelMenu = ({ labels }, ...first) => (Object.keys(labels).length ? [...first, ...Object.keys(labels).map((name) => [name])] : []);

/** The form starts as this tab last left it, or else from the `earlier` fit's options. */
export async function fitForm(dataset, earlier) {
  const table = await methods();
  const [main, other, errors] = [stack(), stack(), stack()];
  const storedAs = `ldsfit-form-${earlier?.id ?? dataset.id}`;
  const draft = JSON.parse(sessionStorage.getItem(storedAs)) ?? { method: earlier?.options.method, values: {}, fresh: true };
  let method = table.find(({ name }) => name === draft.method) ?? table[0];
  let form;

  const properties = () => Object.entries(method.schema.properties).filter(([name]) => name !== "method");
  const keep = (values = form.draft()) => {
    for (const [name, schema] of properties()) draft.values[meaning(name, schema)] = values[name];
    sessionStorage.setItem(storedAs, JSON.stringify({ method: method.name, values: draft.values }));
  };
  const show = () => {
    const values = Object.fromEntries(properties().map(([name, schema]) => [name, draft.values[meaning(name, schema)]]));
    const menus = { unit: labelMenu(dataset, [undefined, "none"]) };
    form = schemaForm(Object.fromEntries(properties()), { values, names: dataset.variables, menus });
    fill(main, form.main);
    fill(other, form.other);
    more.open ||= properties().some(([name, schema]) => !schema["x-main"] && values[name] !== undefined);
  };
  const more = el("details", {}, el("summary", {}, "More options"), other);
  if (draft.fresh && earlier) keep(await askedOptions(earlier));
  show();

  const choice = (option) => {
    const onchange = () => {
      method = option;
      show();
    };
    const input = el("input", { type: "radio", name: "method", value: option.name, checked: option === method, onchange });
    return el("label", {}, input, el("strong", {}, option.name), el("span", { class: "muted" }, option.title));
  };
  const submit = async () => {
    const options = form.read();
    keep();
    const fit = await call("v1/fits", { json: { dataset: dataset.id, method: method.name, ...options } });
    location.hash = route`#/fits/${fit.id}`;
  };
  const fields = el(
    "form",
    { class: "stack" },
    el("fieldset", {}, el("legend", {}, "method"), el("div", { class: "methods" }, table.map(choice))),
    main,
    more,
    errors,
    row(action("Fit", errors, submit, { class: "primary", type: "submit" })),
  );
  for (const kind of ["input", "change", "click", "keydown"]) fields.addEventListener(kind, () => keep());
  return card("Fit a model", "Every option may be left as it is.", fields);
}
