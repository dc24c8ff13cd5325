// Building blocks of the page. Strings always become text nodes, so nothing from a user is parsed as HTML.

/** An element. Properties named `on…` are listeners, the rest attributes; false and null are left out. */
export function el(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

/** Replace a node's children, leaving out those that are false or null. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

let lastId = 0;
export const newId = () => `id-${++lastId}`;

export const stack = (...children) => el("div", { class: "stack" }, children);
export const row = (...children) => el("div", { class: "row" }, children);
export const columns = (...children) => el("div", { class: "columns" }, children);
export const note = (...children) => el("p", { class: "muted" }, children);
export const failure = (error) => el("p", { class: "notice error", role: "alert" }, withCode(error.message));

export function card(title, about, ...children) {
  const header = el("header", {}, el("h2", {}, title), about && note(about));
  return el("section", { class: "card", "aria-label": title }, header, children);
}

export function heading(title, about, ...actions) {
  return el("div", { class: "heading" }, el("div", {}, el("h1", {}, title), note(about)), row(actions));
}

export function notices(warnings) {
  const items = warnings.map(({ message }) => el("p", { class: "notice" }, withCode(message)));
  return el("div", { class: "stack notices" }, items);
}

/** The service's messages put option names between backticks. */
export function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));
}

export const WIDE = 32; // letters, past which a value takes a whole line

/** A list of [term, value] pairs, in the style `kind`. */
export function terms(kind, pairs) {
  const entry = ([term, value]) =>
    el("div", { class: value.length > WIDE && "wide" }, el("dt", {}, term), el("dd", {}, value));
  return el("dl", { class: kind }, pairs.map(entry));
}

export function table(head, rows, { whole = false } = {}) {
  const line = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  const body = el("tbody", {}, rows.map((cells) => line("td", cells)));
  const content = el("table", {}, el("thead", {}, line("th", head)), body);
  return el("div", { class: whole ? "scroll whole" : "scroll", tabindex: 0 }, content);
}

/** A place that shows what `load` resolves to, or why it failed. */
export function later(load) {
  const place = stack(el("p", { class: "muted", "aria-busy": "true" }, "Loading…"));
  load().then(
    (content) => fill(place, content),
    (error) => fill(place, failure(error)),
  );
  return place;
}

/** A function that loads and then shows. A reply that a later call has overtaken is dropped. */
export function refresher(errors, load, show) {
  let latest = 0;
  return async () => {
    const turn = ++latest;
    try {
      const loaded = await load();
      if (turn !== latest) return;
      fill(errors);
      show(loaded);
    } catch (error) {
      if (turn === latest) fill(errors, failure(error));
    }
  };
}
