// Labelled controls. Each returns its `node`, and reads its state as `value`.

import { el, failure, fill, later, newId } from "./dom.js";

const LONGEST_MENU = 500;
const SUGGESTIONS = 50;

const labelled = (...children) => el("label", { class: "control" }, children);

export function checkbox(label, checked, onchange) {
  const input = el("input", { type: "checkbox", checked, onchange });
  return { node: labelled(input, label), get value() { return input.checked; } };
}

/** A whole number from `min` to `max`. */
export function wholeNumber(label, value, [min, max], onchange) {
  const input = el("input", { type: "number", min, max, value, required: true });
  input.addEventListener("change", () => {
    if (!input.reportValidity()) return;
    value = input.valueAsNumber;
    onchange();
  });
  return { node: labelled(label, input), get value() { return value; } };
}

/** A whole number from 0 to `size` − 1. It is hidden where there is no choice. */
export function indexPicker(label, size, onchange) {
  const picker = wholeNumber(label, 0, [0, size - 1], onchange);
  picker.node.hidden = size < 2;
  return picker;
}

/** Panels, each `[title, make]`, of which one shows at a time. Each is made when it is first shown. */
export function tabs(panels, first, onchange = () => {}) {
  const made = panels.map(([title, make], index) => {
    const panel = el("div", { role: "tabpanel", id: newId(), "aria-label": title });
    const tab = el("button", { type: "button", role: "tab", "aria-controls": panel.id, onclick: () => pick(index) }, title);
    return { title, make, panel, tab };
  });
  const show = (chosen) =>
    made.forEach(({ make, panel, tab }, index) => {
      panel.hidden = index !== chosen;
      tab.ariaSelected = String(index === chosen);
      if (index === chosen && !panel.firstChild) panel.append(later(make));
    });
  const pick = (index) => {
    show(index);
    onchange(made[index].title);
  };
  const onkeydown = ({ key, target }) => {
    const next = { ArrowLeft: target.previousSibling, ArrowRight: target.nextSibling }[key];
    next?.focus();
  };
  show(Math.max(0, made.findIndex(({ title }) => title === first)));
  return [el("div", { role: "tablist", onkeydown }, made.map(({ tab }) => tab)), made.map(({ panel }) => panel)];
}

/** A button that takes its entry out of a list. */
export const chip = (text, onclick) => el("button", { type: "button", "aria-label": `Remove ${text}`, onclick }, `${text} ×`);

/** One of `names`, by position: a menu, or a search box where a menu would be too long. */
export function namePicker(label, names, onchange) {
  const menu = names.length <= LONGEST_MENU;
  const input = menu ? el("select", {}, names.map((name) => new Option(name, name))) : el("input");
  let value = 0;
  const picker = {
    node: labelled(label, input, !menu && suggest(input, names)),
    get value() { return value; },
    set value(index) {
      value = index;
      input.value = names[index];
    },
  };
  input.setAttribute("aria-label", label);
  input.addEventListener("change", () => {
    const index = names.indexOf(input.value);
    picker.value = index < 0 ? value : index;
    if (index >= 0) onchange();
  });
  picker.value = 0;
  return picker;
}

/** A list that offers the first few of `names` that match what is typed in `input`. */
export function suggest(input, names) {
  const list = el("datalist", { id: newId() });
  const offer = () => {
    const typed = input.value.toLowerCase();
    const matches = names.filter((name) => name.toLowerCase().includes(typed));
    fill(list, matches.slice(0, SUGGESTIONS).map((name) => el("option", { value: name })));
  };
  input.setAttribute("list", list.id);
  input.addEventListener("focus", offer);
  input.addEventListener("input", offer);
  return list;
}

/** A position from 0 to `size` − 1, which `describe` puts in words. */
export function slider(label, size, describe, onchange) {
  const input = el("input", { type: "range", min: 0, max: size - 1, value: 0, "aria-label": label });
  const output = el("output");
  output.style.width = `${describe(size - 1).length + 2}ch`; // fixed, so that the track keeps its length
  const say = () => input.setAttribute("aria-valuetext", (output.value = describe(input.valueAsNumber)));
  input.addEventListener("input", () => {
    say();
    onchange();
  });
  say();
  return {
    node: el("label", { class: "control slider", hidden: size < 2 }, label, input, output),
    get value() { return input.valueAsNumber; },
    set value(position) {
      input.value = position;
      say();
    },
  };
}

/** A button that is disabled while `work` runs, and shows a failure in `errors`. */
export function action(label, errors, work, properties = {}) {
  const button = el("button", { type: "button", ...properties }, label);
  button.addEventListener("click", async (event) => {
    event.preventDefault();
    button.disabled = true;
    fill(errors);
    try {
      await work();
    } catch (error) {
      fill(errors, failure(error)).scrollIntoView({ block: "nearest" });
    } finally {
      button.disabled = false;
    }
  });
  return button;
}
