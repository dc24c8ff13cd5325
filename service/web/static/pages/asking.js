// The analyses and studies that need a question, and so a server. Their forms come from the API's own schemas.

import { argumentsOf, call, isOpen, route } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { el, failure, fill, foldedCard, later, note, notices, row, stack } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { schemaForm, withoutDefaults } from "../lib/schema-form.js";
import { scoreView } from "../views/accuracy.js";
import { grangerView, newsView, nowcastView } from "../views/replies.js";
import { backtestView, bootstrapView, contrastView, eachView } from "../views/studies.js";
import { labelMenu } from "./fit-form.js";
import { datasetName, showHistory } from "./history.js";
import { watch } from "./progress.js";
import { fileButton, upload } from "./upload.js";

/** The cards that the page adds to a result, by the title of their tab. */
export function questions(fit, { model }, source, signal) {
  const { dataset } = source;
  const names = [...model.variables, ...model.inputs];
  const unit = labelMenu(dataset, [undefined, "as in the fit"]);
  const groupings = unit.slice(1).filter(([name]) => new Set(dataset.labels[name]).size < dataset.labels[name].length);

  const analysis = (name, view, { main, menus, values }) =>
    asking(name, { main, menus, values, names, label: "Show" }, async (given) => {
      const reply = await source.ask(name, given);
      return [view(reply, source), notices(reply.warnings)];
    });
  const study = (kind, view, form) => studying(fit, kind, { ...form, names }, (reply) => view(reply, source), signal);

  /** An analysis of another dataset, which is picked from those that have the model's columns, or uploaded. */
  const onOtherData = async (name, view, form, reading, chosen) => {
    const { items } = await call("v1/datasets", { query: { limit: 100 } });
    const usable = items.filter(({ id, variables }) => id !== dataset.id && new Set([...variables, ...names]).size === variables.length);
    const menu = usable.map((other) => [other.id, `${datasetName(other)} · ${moment(other.created_at)}`]);
    const [place, errors] = [stack(), stack()];
    const onfile = (file) =>
      fill(errors, later(async () => {
        const { id } = await upload(file, reading, signal);
        showHistory();
        place.replaceWith(await onOtherData(name, view, form, reading, id));
      }));
    const asked = menu.length ? await analysis(name, view, { ...form, menus: { ...form.menus, dataset: menu }, values: { dataset: chosen } }) : note("No other dataset has this model's columns yet.");
    return fill(place, row(fileButton(reading.after ? "Upload newer rows" : "Upload a file", onfile)), errors, asked);
  };
  const variable = model.variables.map((name) => [name]);

  return {
    Forecast: () => [
      foldedCard("Nowcast", "The latest values that are not out yet.", () => analysis("nowcast", nowcastView, { main: ["horizon"], menus: { dataset: [] } })),
      foldedCard("News", "How newer data have moved one estimate.", () =>
        onOtherData("news", newsView, { main: ["dataset", "variable", "step"], menus: { variable } }, { after: dataset.id })),
    ],
    Accuracy: () => [
      foldedCard("Score on another dataset", "The same model, with no refit.", () =>
        Promise.all([
          dataset.series === 1 && note(`If the data begin with the fitted rows, set start to ${dataset.steps} to score only the new ones.`),
          onOtherData("score", scoreView, { main: ["dataset", "start"] }, forAnotherFile(dataset.layout.options)),
        ])),
      foldedCard("Backtest", "Refit at past dates, and forecast from each.", () => study("backtest", backtestView, { main: ["horizon", "origins"] })),
    ],
    Network: () => [
      foldedCard("Granger test", "Whether the past of some columns helps to predict others.", () =>
        analysis("granger", grangerView, { main: ["from", "to"], menus: { dataset: [] } })),
      foldedCard("Bootstrap", "How often each coupling survives a refit to reweighted data.", () => study("bootstrap", bootstrapView, { main: ["draws"], menus: { unit } })),
    ],
    Groups: dataset.series > 1 && (() => [
      foldedCard("Contrast", "Whether groups of series differ in their couplings.", () =>
        groupings.length ? study("contrast", contrastView, { main: ["by", "unit"], menus: { unit, by: groupings } }) : note("This needs a column that names a group, and is constant within each series.")),
      foldedCard("A model for each", "One for each series or unit, drawn towards the pooled model.", () => study("each", eachView, { main: ["unit"], menus: { unit } })),
    ]),
  };
}

/** The reading options that say what a file's cells mean, without those that describe that one file. */
const forAnotherFile = ({ name, format, encoding, footer, ...meaning }) => meaning;

/** A form for the arguments of `name`, and below it what `answer(given)` resolves to. `first` stands there at first. */
async function asking(name, { label, values = {}, ...filled }, answer, first) {
  const { fit: _, kind: __, ...properties } = await argumentsOf(name);
  const form = schemaForm(properties, { ...filled, values: withoutDefaults(values, properties) });
  const [errors, outcome] = [stack(), stack(first)];
  const submit = async () => fill(outcome, await answer(form.read(), fill(outcome)));
  const more = form.other.firstChild && el("details", {}, el("summary", {}, "More options"), form.other);
  return [el("form", { class: "stack" }, form.main, more, row(action(label, errors, submit, { class: "primary", type: "submit" }))), errors, outcome];
}

/** A study's form, with the fit's latest study of that kind. */
async function studying(fit, kind, form, view, signal) {
  const [latest] = (await call("v1/studies", { query: { fit: fit.id, kind, limit: 1 } })).items;
  const shown = async (study, place) => {
    const reply = await studyResult(study, place, signal);
    return [view(reply), notices(reply.warnings)];
  };
  const start = async (given, place) => shown(await call("v1/studies", { json: { fit: fit.id, kind, ...given } }), place);
  const earlier = stack();
  if (latest) shown(latest, earlier).catch(failure).then((content) => fill(earlier, content));
  return asking(kind, { ...form, values: latest?.options, label: "Run" }, start, earlier);
}

/** Until the study ends, `place` shows its progress. */
export async function studyResult(study, place, signal) {
  const path = route`v1/studies/${study.id}`;
  if (isOpen(study)) {
    const { node, ended } = watch(path, study, signal);
    fill(place, node);
    study = await ended.finally(() => node.remove());
  }
  if (study.status !== "succeeded") throw new Error(study.error?.message ?? "It was cancelled.");
  return call(`${path}/result`);
}
