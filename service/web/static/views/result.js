// Every view of one result. The page and the offline report both draw it, each from its own source:
//   live               whether there is a server to ask anything of; a report holds a few replies
//   dataset            its `series`, `steps`, `missing`, `layout` and `warnings`
//   variables          the names whose series can be drawn
//   stem, maxSteps     how the names of downloads begin, and the most steps to draw
//   ask(route, given)  the API's reply for one analysis
//   model(...fields)   those fields of the model; `matrices()` gives the ones that its family draws
//   stamps()           the `{steps, times}` of the first series
//   inputRows(series)  the recorded inputs, if `live`

import { tabs } from "../lib/controls.js";
import { columns, notices, terms } from "../lib/dom.js";
import { answerCard, residualsCard, validationCard } from "./accuracy.js";
import { couplingsCard } from "./couplings.js";
import { seriesDownloads } from "./downloads.js";
import { forecastCard } from "./forecast.js";
import { networkCard } from "./network.js";
import { plantCards } from "./plant.js";
import { predictionCard } from "./prediction.js";
import { decompositionCard, impulseCard } from "./response.js";
import { stateSpaceView } from "./state-space.js";
import { headline, optionsCard } from "./summary.js";
import { transitionsView } from "./transitions.js";
import { convergenceCard, searchCards } from "./tuning.js";

/** `more` holds further cards by the title of their tab. `tab` is the one to open, and `ontab` hears of changes. */
export function resultView(result, source, { more = {}, tab, ontab } = {}) {
  const { diagnostics, model } = result;
  const latent = model.kind === "state-space";
  const own = {
    Forecast: () => forecastCard(model, source),
    Accuracy: () => [
      predictionCard(source.variables, [{ name: "prediction", source }]),
      validationCard(result, source),
      residualsCard(diagnostics.residuals),
    ],
    Model: async () => {
      const matrices = await source.matrices();
      return latent ? [await stateSpaceView(matrices, diagnostics, source), couplingsCard(source).node] : transitionsView(matrices, diagnostics, source);
    },
    Network: () => networkCard(result, source),
    Responses: async () => [model.inputs.length > 0 && (await plantCards(model, source)), impulseCard(result, source), decompositionCard(model, source)],
    Groups: null,
    Details: () => [terms("figures", headline(result)), columns(searchCards(diagnostics), convergenceCard(diagnostics)), optionsCard(result)],
    Download: () => seriesDownloads(model, source),
  };
  const panels = Object.keys(own)
    .filter((title) => own[title] || more[title])
    .map((title) => [title, () => Promise.all([own[title], more[title]].filter(Boolean).map((make) => make()))]);
  const first = latent && model.inputs.length ? "Responses" : source.dataset.series > 1 ? "Model" : "Forecast";
  return [answerCard(result), notices([...diagnostics.warnings, ...source.dataset.warnings]), tabs(panels, tab ?? first, ontab)];
}
