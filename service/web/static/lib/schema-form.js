// Form fields made from the properties of a JSON schema, so that each option is written once, on the server.

import { chip, suggest } from "./controls.js";
import { el, fill, newId, withCode } from "./dom.js";
import { numbersIn } from "./numbers.js";

/**
 * The fields of `properties`, as `main` and `other` nodes. `read()` gives the values that were set, or throws if
 * one makes no sense, and `draft()` gives them as they stand.
 * `values` fills them in, lists of text suggest `names`, and `menus` holds the `[value, label]`s that a field may take.
 */
export function schemaForm(properties, { values = {}, names = [], menus = {}, main } = {}) {
  const offered = Object.entries(properties).filter(([name]) => menus[name]?.length !== 0);
  const fields = offered.map(([name, schema]) => ({
    name,
    main: main ? main.includes(name) : Boolean(schema["x-main"]),
    ...field(name, schema, values[name], names, menus[name]),
  }));
  const group = (main) => el("div", { class: "fields" }, fields.filter((f) => f.main === main).map((f) => f.node));
  const gather = (get) => Object.fromEntries(fields.map((f) => [f.name, get(f)]).filter(([, v]) => v !== undefined));
  return { main: group(true), other: group(false), read: () => gather((f) => f.read()), draft: () => gather((f) => (f.draft ?? f.read)()) };
}

/** Those of `values` that say something: not empty, and not the schema's default. */
export function withoutDefaults(values, properties) {
  const differs = ([name, value]) => JSON.stringify(value) !== JSON.stringify(properties[name]?.default);
  return Object.fromEntries(Object.entries(values).filter((entry) => entry[1] != null && differs(entry)));
}

function field(name, schema, value, names, listed) {
  const [id, helpId] = [newId(), newId()];
  const attributes = { id, name, "aria-describedby": helpId };
  const { node, ...reading } = listed ? listedMenu(attributes, listed, value) : editor(attributes, schema, value, names);
  const help = el("p", { id: helpId }, withCode(schema.description ?? ""));
  return { ...reading, node: el("div", { class: "field" }, el("label", { for: id }, name), node, help) };
}

function editor(attributes, schema, value, names) {
  const forms = (schema.anyOf ?? [schema]).filter((form) => form.type !== "null");
  const choices = forms.map(choicesOf);
  if (choices.every((listed) => listed.length)) return menu(attributes, choices.flat(), schema.default, value);
  if (forms.some((form) => form.additionalProperties?.enum)) return menuByName(attributes, choices.flat(), schema.default, value, names);
  if (forms.every((form) => form.items?.type === "string")) return textList(attributes, [value ?? []].flat(), names);
  const parse = forms.every((form) => form.type === "string") ? String : (text) => parseValue(attributes.name, text, forms);
  return textBox(attributes, choices.flat(), schema.default, value, parse);
}

function choicesOf(form) {
  if (form.type === "boolean") return [true, false];
  return form.enum ?? ("const" in form ? [form.const] : []);
}

function menu(attributes, choices, usual, value) {
  const offered = usual == null ? [undefined, ...choices] : choices;
  const node = el("select", attributes, offered.map((choice) => new Option(String(choice ?? "default"))));
  node.selectedIndex = Math.max(0, offered.indexOf(offered.includes(value ?? usual) ? (value ?? usual) : usual));
  return { node, read: () => (offered[node.selectedIndex] === usual ? undefined : offered[node.selectedIndex]) };
}

function listedMenu(attributes, listed, value) {
  const node = el("select", attributes, listed.map(([each, label = each]) => new Option(label, each ?? "", false, each === value)));
  return { node, read: () => listed[node.selectedIndex][0] };
}

/** One choice for all of `names`, or one for each of some. */
function menuByName(attributes, choices, usual, value, names) {
  const entries = new Map(typeof value === "object" ? Object.entries(value ?? {}) : []);
  const forAll = menu(attributes, choices, usual, entries.size ? undefined : value);
  const name = el("input", { "aria-label": `Variable to ${attributes.name}`, placeholder: "Variable", autocomplete: "off" });
  const choice = el("select", { "aria-label": `Its ${attributes.name}` }, choices.map((each) => new Option(each)));
  const chips = el("div", { class: "chips" });
  const show = () => {
    forAll.node.disabled = entries.size > 0;
    fill(chips, [...entries].map(([key, each]) => chip(`${key}: ${each}`, () => show(entries.delete(key)))));
  };
  const draft = () => (entries.size ? Object.fromEntries(entries) : forAll.read());
  const add = () => {
    if (name.value) entries.set(name.value, choice.value);
    name.value = "";
    show();
    return draft();
  };
  show();
  const adder = el("div", { class: "field" }, name, suggest(name, names), choice, el("button", { type: "button", onclick: add }, "Add"));
  return { node: [forAll.node, chips, el("details", { class: "muted" }, el("summary", {}, "For one variable"), adder)], read: add, draft };
}

function textBox(attributes, choices, usual, value, parse) {
  const input = el("input", { ...attributes, placeholder: spell(usual ?? ""), value: spell(value ?? ""), autocomplete: "off" });
  const draft = () => input.value.trim() || undefined;
  return { node: [input, choices.length > 0 && suggest(input, choices.map(String))], draft, read: () => draft() && parse(draft()) };
}

function spell(value) {
  if (Array.isArray(value) && value.length > 1 && value.every(Number.isFinite)) return value.join(", ");
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** A number, a list, or JSON, as the option's `forms` allow. Anything else is a word, such as `auto`. */
function parseValue(name, text, forms) {
  const lists = forms.filter((form) => form.type === "array").map((form) => form.items.type);
  const takes = (type) => forms.some((form) => form.type === type);
  if (/^[[{]|^(true|false)$/.test(text)) {
    try {
      return JSON.parse(text);
    } catch {
      throw new Error(`\`${name}\`: ${text} is not valid JSON.`);
    }
  }
  const numbers = numbersIn(name, text, lists.includes("integer"));
  if (numbers.every(Number.isFinite)) return numbers.length === 1 && (takes("number") || takes("integer")) ? numbers[0] : numbers;
  return lists.includes("string") && !forms.flatMap(choicesOf).includes(text) ? text.split(/\s*,\s*/) : text;
}

/** Entries are added one at a time, since a column's name may hold any separator. */
function textList(attributes, initial, names) {
  const entries = new Set(initial);
  const input = el("input", { ...attributes, placeholder: "Type, then Enter", autocomplete: "off" });
  const chips = el("div", { class: "chips" });
  const remove = (entry) => {
    entries.delete(entry);
    show();
    input.focus();
  };
  const show = () => fill(chips, [...entries].map((entry) => chip(entry, () => remove(entry))));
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
  const draft = () => (entries.size ? [...entries] : undefined);
  const read = () => {
    add();
    return draft();
  };
  return { node: [input, suggest(input, names), chips], read, draft };
}
