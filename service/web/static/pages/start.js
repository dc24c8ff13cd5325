// The first page: drop a file, or load the example.

import { send } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { card, el, fill, heading, note, row } from "../lib/dom.js";
import { fileButton, reader } from "./upload.js";

const FAMILIES = [
  ["When does the system change?", "st-lds, l1-lds, lds", "For repeated runs, trials or days: which variable drives which at each step, and when that changes."],
  ["What lies behind many channels?", "em", "For recordings with many noisy or gappy channels: a few hidden states, and how they act on each other."],
  ["How do inputs drive outputs?", "n4sid", "For a plant or a machine: a state-space model with its order, its poles and its response to each input."],
];

export async function startPage(page, _, left) {
  const { outcome, form, readNew } = await reader("Say how to read it", left);
  const loadExample = async () => readNew(new File([await (await send("static/plant.csv")).blob()], "plant.csv"));
  const buttons = row(fileButton("Choose a file", readNew, { class: "primary" }), action("Load the example", outcome, loadExample));
  const formats = note("CSV, Excel, ODS, Parquet, Arrow, JSON, NumPy, MAT, HDF5, Stata, SPSS, R, EDF or a zip; wide, long or melted.");
  const about = "Upload time series, pick a method, and see how the variables drive one another.";
  fill(
    page,
    heading("Fit a linear dynamical system", about),
    el("section", { class: "card" }, dropZone(readNew, el("strong", {}, "Drop a file of time series here"), formats, buttons), outcome, form),
    el("div", { class: "families" }, FAMILIES.map(([question, methods, answer]) => card(question, answer, el("code", {}, methods)))),
  );
}

function dropZone(onfile, ...children) {
  const zone = el("div", { class: "drop" }, children);
  for (const kind of ["dragover", "dragleave", "drop"]) {
    zone.addEventListener(kind, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", kind === "dragover");
      if (kind === "drop" && event.dataTransfer.files.length) onfile(event.dataTransfer.files[0]);
    });
  }
  return zone;
}
