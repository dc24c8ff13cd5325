// The filled series and the states, as tables.

import { action } from "../lib/controls.js";
import { card, row, stack } from "../lib/dom.js";
import { saveCsv } from "../lib/files.js";

export function seriesDownloads({ kind, variables }, source) {
  const errors = stack();
  const button = (label, field, asked, namesOf) =>
    action(`${label} as CSV`, errors, async () => {
      const reply = await source.ask("smooth", asked);
      const labels = source.dataset.layout.series_labels ?? [];
      const seriesOf = (index) => (labels.length === reply.lengths.length ? labels[index] : index);
      const rows = reply[field].flatMap((steps, series) =>
        steps.slice(0, reply.lengths[series]).map((cells, step) => [seriesOf(series), step, reply.times?.[series][step], ...cells]),
      );
      saveCsv(`${source.stem}-${label.toLowerCase().replace(" ", "-")}`, ["series", "step", "time", ...namesOf(reply)], rows);
    });
  const filled = button("Filled series", "values", {}, (reply) => reply.variables);
  const stateNames = ({ states }) => states[0][0].map((_, state) => `state${state + 1}`);
  const states = kind === "state-space" && button("States", "states", { variables: variables.slice(0, 1) }, stateNames);
  return card("The series", "Every step of every series, with each gap at the model's estimate.", row(filled, states), errors);
}
