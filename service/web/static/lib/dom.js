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
export const failure = (error) => el("p", { class: error.expected ? "notice absent" : "notice error", role: "alert" }, withCode(error.message));

export function card(title, about, ...children) {
  const header = el("header", {}, el("h2", {}, title), about && note(about));
  return el("section", { class: "card", "aria-label": title }, header, children);
}

export function heading(title, about, ...actions) {
  return el("div", { class: "heading" }, el("div", {}, el("h1", {}, title), note(about)), row(actions));
}

const NOTICES_IN_VIEW = 2;

/** Warnings, with all but the first few folded away. `more(warning)` goes below each. */
export function notices(warnings, more = () => null) {
  const items = warnings.map((warning) => el("div", { class: "notice" }, el("p", {}, withCode(warning.message)), more(warning)));
  const rest = items.length > NOTICES_IN_VIEW + 1 ? items.splice(NOTICES_IN_VIEW) : [];
  const folded = rest.length > 0 && el("details", {}, el("summary", {}, `${rest.length} more warnings`), el("div", { class: "stack notices" }, rest));
  return items.length > 0 && el("div", { class: "stack notices" }, items, folded);
}

/** Content that is made when it is first opened. */
export function fold(summary, make) {
  const node = el("details", {}, el("summary", {}, summary));
  node.addEventListener("toggle", () => node.append(later(make)), { once: true });
  return node;
}

/** A card that is only its title until it is opened. */
export function foldedCard(title, about, make) {
  const summary = [el("h2", {}, title), el("span", { class: "muted" }, about)];
  return el("section", { class: "card folded", "aria-label": title }, fold(summary, make));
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

const MOST_ROWS = 500;

export function table(head, rows, { whole = false } = {}) {
  const line = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  const body = el("tbody", {}, rows.slice(0, MOST_ROWS).map((cells) => line("td", cells)));
  const content = el("table", {}, el("thead", {}, line("th", head)), body);
  const cut = rows.length > MOST_ROWS && note(`The first ${MOST_ROWS} of ${rows.length.toLocaleString("en")} rows are shown.`);
  return el("div", {}, el("div", { class: whole ? "scroll whole" : "scroll", tabindex: 0 }, content), cut);
}

/** A table of `items`. Each of `columns` is `[heading, item => cell]`, or false to leave it out. */
export function tableOf(items, columns) {
  const kept = columns.filter(Boolean);
  return table(kept.map(([heading]) => heading), items.map((item, index) => kept.map(([, cell]) => cell(item, index))));
}

/** A place that shows what `load` resolves to, or why it failed. */
export function later(load) {
  const place = stack(el("p", { class: "muted", "aria-busy": "true" }, "Loading…"));
  Promise.resolve().then(load).then(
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
    fill(errors, el("p", { class: "muted busy", "aria-busy": "true" }, "Loading…"));
    try {
      const loaded = await load();
      if (turn !== latest) return;
      fill(errors);
      await show(loaded);
    } catch (error) {
      if (turn === latest) fill(errors, failure(error));
    }
  };
}
