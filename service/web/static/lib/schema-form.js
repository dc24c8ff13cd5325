// Form fields made from the properties of a JSON schema, so that each option is written once, on the server.

import { suggest } from "./controls.js";
import { el, fill, newId, withCode } from "./dom.js";

/**
 * The fields of `properties`, as `main` and `other` nodes, and `read()` for the values that were set.
 * `values` fills them in, and lists of text suggest `names`.
 */
export function schemaForm(properties, { values = {}, names = [] } = {}) {
  const fields = Object.entries(properties).map(([name, schema]) => field(name, schema, values[name], names));
  const group = (main) => el("div", { class: "fields" }, fields.filter((f) => f.main === main).map((f) => f.node));
  const read = () => Object.fromEntries(fields.map((f) => [f.name, f.read()]).filter(([, v]) => v !== undefined));
  return { main: group(true), other: group(false), read };
}

/** Those of `values` that say something: not empty, and not the schema's default. */
export function withoutDefaults(values, properties) {
  const differs = ([name, value]) => JSON.stringify(value) !== JSON.stringify(properties[name]?.default);
  return Object.fromEntries(Object.entries(values).filter((entry) => entry[1] != null && differs(entry)));
}

function field(name, schema, value, names) {
  const [id, helpId] = [newId(), newId()];
  const { node, read } = editor({ id, name, "aria-describedby": helpId }, schema, value, names);
  const help = el("p", { id: helpId }, withCode(schema.description ?? ""));
  const whole = el("div", { class: "field" }, el("label", { for: id }, name), node, help);
  return { name, read, node: whole, main: Boolean(schema["x-main"]) };
}

function editor(attributes, schema, value, names) {
  const forms = (schema.anyOf ?? [schema]).filter((form) => form.type !== "null");
  const choices = forms.map(choicesOf);
  if (choices.every((listed) => listed.length)) return menu(attributes, choices.flat(), schema.default, value);
  if (forms.every((form) => form.type === "array")) return textList(attributes, value ?? [], names);
  const parse = forms.every((form) => form.type === "string") ? String : parseValue;
  return textBox(attributes, choices.flat(), schema.default, value, parse);
}

function choicesOf(form) {
  if (form.type === "boolean") return [true, false];
  return form.enum ?? ("const" in form ? [form.const] : []);
}

function menu(attributes, choices, usual, value) {
  const offered = usual == null ? [undefined, ...choices] : choices;
  const node = el("select", attributes, offered.map((choice) => new Option(String(choice ?? "automatic"))));
  node.selectedIndex = Math.max(0, offered.indexOf(offered.includes(value ?? usual) ? (value ?? usual) : usual));
  return { node, read: () => (offered[node.selectedIndex] === usual ? undefined : offered[node.selectedIndex]) };
}

function textBox(attributes, choices, usual, value, parse) {
  const spell = (given) => (typeof given === "string" ? given : given == null ? "" : JSON.stringify(given));
  const input = el("input", { ...attributes, placeholder: spell(usual ?? "default"), value: spell(value), autocomplete: "off" });
  const read = () => (input.value.trim() ? parse(input.value.trim()) : undefined);
  return { node: [input, choices.length > 0 && suggest(input, choices.map(String))], read };
}

/** A number, numbers with commas between them, or JSON. Anything else is a word, such as `auto`. */
function parseValue(text) {
  const numbers = text.split(",").map((part) => (part.trim() ? Number(part) : NaN));
  if (numbers.every(Number.isFinite)) return numbers.length === 1 ? numbers[0] : numbers;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Entries are added one at a time, since a column's name may hold any separator. */
function textList(attributes, initial, names) {
  const entries = new Set(initial);
  const input = el("input", { ...attributes, placeholder: "Type, then Enter", autocomplete: "off" });
  const chips = el("div", { class: "chips" });
  const chip = (entry) => {
    const onclick = () => {
      entries.delete(entry);
      show();
      input.focus();
    };
    return el("button", { type: "button", "aria-label": `Remove ${entry}`, onclick }, `${entry} ×`);
  };
  const show = () => fill(chips, [...entries].map(chip));
  const add = () => {
    if (input.value) entries.add(input.value);
    input.value = "";
    show();
  };
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !input.value) return;
    event.preventDefault();
    add();
  });
  // Picking a suggestion is the one kind of input that is not typing.
  input.addEventListener("input", ({ inputType }) => (inputType ?? "insertReplacementText") === "insertReplacementText" && add());
  show();
  const read = () => {
    add();
    return entries.size ? [...entries] : undefined;
  };
  return { node: [input, suggest(input, names), chips], read };
}
