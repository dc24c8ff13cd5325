// Sending a file, and the options that say how to read it.

import { call, readOptions, route } from "../lib/api.js";
import { el, failure, fill, note, row, stack } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { schemaForm, withoutDefaults } from "../lib/schema-form.js";
import { showHistory } from "./history.js";

/** The `{file, options}` behind each dataset uploaded from this tab, so that it can be read again. */
export const uploads = new Map();

export async function upload(file, options, signal) {
  const request = { method: "POST", body: file, headers: { "Content-Type": "application/octet-stream" }, signal };
  const dataset = await call("v1/datasets", { ...request, query: { name: file.name, ...options } });
  uploads.set(dataset.id, { file, options });
  return dataset;
}

/** A browser refuses to read a file that has changed since it was chosen. */
const isReadable = (file) => file.size > 0 && file.slice(0, 1).arrayBuffer().then(() => true, () => false);

/** A column that is added to `series` or `time` takes the place of the `none` that stood there. */
function settled(options) {
  for (const role of ["series", "time"]) {
    if (options[role]?.length > 1) options[role] = options[role].filter((name) => name !== "none");
  }
  return options;
}

export function suggestionButtons(suggestions, onpick) {
  const button = ({ label, options }) => el("button", { type: "button", class: "suggestion", onclick: () => onpick(options) }, words(label));
  return suggestions?.length > 0 && row(suggestions.map(button));
}

/**
 * Reads one file at a time, and opens its dataset unless the user has `left` the page by then.
 * `outcome` shows how that goes, and `form` holds the options, which start as `options` and suggest `names`.
 */
export async function reader(summary, left, { file, options = {}, names } = {}) {
  const [properties, outcome, fields] = [await readOptions(), stack(), stack()];
  const chooser = fileInput((chosen) => read(chosen));
  let current, sending, lastName;

  const setOptions = (values) => {
    current = schemaForm(properties, { values: withoutDefaults(values, properties), names });
    current.other.prepend(...current.main.children);
    fill(fields, current.other);
  };
  const report = (...content) => fill(outcome, content).scrollIntoView({ block: "nearest" });
  const readAgain = () => (file ? read(file) : chooser.click());
  const readWith = (values) => {
    setOptions(values);
    readAgain();
  };

  async function read(chosen) {
    sending?.abort();
    const { signal } = (sending = new AbortController());
    [file, lastName] = [chosen, chosen.name];
    again.hidden = false;
    report(el("p", { role: "status" }, `Reading ${chosen.name}…`));
    try {
      const dataset = await upload(chosen, settled(current.read()), signal);
      if (left.aborted) showHistory();
      else location.hash = route`#/datasets/${dataset.id}`;
    } catch (error) {
      const readable = !error.unreachable || (await isReadable(chosen));
      if (!signal.aborted) (readable ? refused : askAgain)(chosen, error);
    }
  }

  function refused({ name }, error) {
    form.open ||= !error.suggestions?.length; // the message names the option that settles it
    report(el("strong", {}, `${name} could not be read`), failure(error), suggestionButtons(error.suggestions, readWith));
  }

  function askAgain({ name }) {
    file = undefined;
    const button = el("button", { type: "button", class: "primary", onclick: readAgain }, "Choose the file again");
    report(failure({ message: `${name} has changed since it was chosen, so the browser needs you to choose it again.` }), row(button));
  }

  /** Options that were set for one file say nothing of another. */
  const readNew = (chosen) => {
    if (lastName && lastName !== chosen.name) setOptions({});
    read(chosen);
  };
  const again = el("button", { class: "primary", hidden: !names }, "Read it again");
  const onsubmit = (event) => {
    event.preventDefault();
    readAgain();
  };
  const hint = names && note(`This makes a new dataset.${file ? "" : " You will be asked for the file, which the server does not keep."}`);
  const form = el("details", {}, el("summary", {}, summary), el("form", { class: "stack", onsubmit }, fields, row(again, hint)), chooser);
  setOptions(options);
  return { outcome, form, readNew, readWith };
}

function fileInput(onfile) {
  const input = el("input", { type: "file", hidden: true });
  input.addEventListener("change", () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be chosen again
    if (file) onfile(file);
  });
  return input;
}

/** A button that opens the browser's file chooser. */
export function fileButton(label, onfile, properties = {}) {
  const input = fileInput(onfile);
  return [el("button", { type: "button", onclick: () => input.click(), ...properties }, label), input];
}
