// Every view of one result. The page and the command line's report both draw it, each from its own source:
//   series                     how many series can be shown
//   layout                     how the dataset was read
//   variables                  the names that can be predicted, if not all
//   matrices()                 the model's arrays
//   predict(series, variable)  the API's one-step prediction, with that variable in it
//   smooth(series)             the API's smoothed states of that series

import { columns, later, notices, terms } from "../lib/dom.js";
import { predictionCard } from "./prediction.js";
import { stateSpaceView } from "./state-space.js";
import { headline, optionsCard } from "./summary.js";
import { transitionsView } from "./transitions.js";
import { convergenceCard, searchCards } from "./tuning.js";

export function resultView(result, source) {
  const { diagnostics, options } = result;
  const modelView = async () => {
    const model = await source.matrices();
    if (model.kind === "state-space") return stateSpaceView(model, diagnostics, source);
    return transitionsView(model, diagnostics.change_points ?? [], source.layout);
  };
  return [
    terms("figures", headline(result)),
    notices(diagnostics.warnings),
    later(modelView),
    predictionCard(source.variables ?? options.variables, [{ name: "prediction", source }]),
    columns(searchCards(diagnostics), convergenceCard(diagnostics)),
    optionsCard(result),
  ];
}
