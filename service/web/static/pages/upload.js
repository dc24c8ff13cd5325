// Sending a file, and the options that say how to read it.

import { call, readOptions, route } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { schemaForm } from "../lib/schema-form.js";

/** The `{file, options}` behind each dataset uploaded from this tab, so that it can be read again. */
export const uploads = new Map();

export async function upload(file, options) {
  const request = { method: "POST", body: file, headers: { "Content-Type": "application/octet-stream" } };
  const dataset = await call("v1/datasets", { ...request, query: { name: file.name, ...options } });
  uploads.set(dataset.id, { file, options });
  location.hash = route`#/datasets/${dataset.id}`;
}

/** The reading options, folded away under `summary`. `last` goes below the fields. */
export async function readingForm(summary, filled, ...last) {
  const { main, other, read } = schemaForm(await readOptions(), filled);
  other.prepend(...main.children);
  return { node: el("details", {}, el("summary", {}, summary), el("form", { class: "stack", onsubmit: (event) => event.preventDefault() }, other, last)), read };
}

/** A button that opens the browser's file chooser. */
export function fileButton(label, onfile, properties = {}) {
  const input = el("input", { type: "file", hidden: true });
  input.addEventListener("change", () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be chosen again
    if (file) onfile(file);
  });
  return [el("button", { type: "button", onclick: () => input.click(), ...properties }, label), input];
}
