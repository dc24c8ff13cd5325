// Draws the command line's HTML report from the data embedded in it.

import { fill, heading, stack } from "./lib/dom.js";
import { resultView } from "./views/result.js";

const { title, about, layout, result, prediction, smoothed } = JSON.parse(document.getElementById("data").textContent);

const source = {
  series: 1,
  layout,
  variables: prediction.variables,
  matrices: async () => result.model,
  predict: async () => prediction,
  smooth: async () => smoothed,
};

fill(document.getElementById("report"), stack(heading(title, about), resultView(result, source)));
