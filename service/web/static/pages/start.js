// The first page: drop a file, or load the example.

import { send } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { card, el, fill, heading, note, row, stack } from "../lib/dom.js";
import { fileButton, readingForm, upload } from "./upload.js";

const FAMILIES = [
  ["When does the system change?", "st-lds, l1-lds, lds", "For repeated runs, trials or days: which variable drives which at each step, and when that changes."],
  ["What lies behind many channels?", "em", "For recordings with many noisy or gappy channels: a few hidden states, and how they act on each other."],
  ["How do inputs drive outputs?", "n4sid", "For a plant or a machine: a state-space model with its order, its poles and its response to each input."],
];

export async function startPage(page) {
  const errors = stack();
  const status = el("p", { role: "status" }, "Drop a file of time series here");
  let chosen;

  const read = async () => {
    status.textContent = `Reading ${chosen.name}…`;
    try {
      await upload(chosen, reading.read());
    } catch (error) {
      // The message names the option that settles it, so the options come into view.
      status.textContent = `${chosen.name} could not be read`;
      reading.node.open = true;
      again.hidden = false;
      throw error;
    }
  };
  const again = action("Read it again", errors, read, { class: "primary", type: "submit", hidden: true });
  const reading = await readingForm("Say how to read it", {}, row(again));
  const choose = (file) => {
    chosen = file;
    again.click();
  };

  const buttons = row(fileButton("Choose a file", choose, { class: "primary" }), action("Load the example", errors, loadExample));
  const formats = note("CSV, Excel, Parquet, Arrow, NPY, NPZ, MAT or JSON; wide, long or melted.");
  const about = "Upload time series, pick a method, and see how the variables drive one another.";
  fill(
    page,
    heading("Fit a linear dynamical system", about),
    el("section", { class: "card" }, dropZone(choose, el("strong", {}, status), formats, buttons), errors, reading.node),
    el("div", { class: "families" }, FAMILIES.map(([question, methods, answer]) => card(question, answer, el("code", {}, methods)))),
  );
}

async function loadExample() {
  const example = await (await send("static/plant.csv")).blob();
  await upload(new File([example], "plant.csv"), {});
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
