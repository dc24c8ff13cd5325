// Numbers, times and options as people read them.

export function number(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  const extreme = size !== 0 && (size < 1e-3 || size >= 1e9);
  const whole = Number.isInteger(value) || size >= 10 ** digits;
  const precision = whole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  const text = extreme ? value.toExponential(2).replace(/\.?0+e/, "e") : value.toLocaleString("en", precision);
  return text.replace(/^-/, "−");
}

export const percent = (share) => (share == null ? "–" : `${number(100 * share, 3)}%`);
export const signed = (value, digits) => (value > 0 ? "+" : "") + number(value, digits);
export const chance = (p) => (p < 1e-12 && p != null ? "< 1e-12" : number(p, 2));

/** With enough digits to show how far apart the two are. */
export function range(lower, upper) {
  if (lower == null || upper == null) return "–";
  const needed = 1 + Math.ceil(Math.log10(Math.max(Math.abs(lower), Math.abs(upper)) / Math.abs(upper - lower)));
  const digits = Math.min(8, Math.max(3, needed || 0));
  return `${number(lower, digits)} to ${number(upper, digits)}`;
}

export const bounded = (value, lower, upper) => number(value, 3) + (lower == null || upper == null || lower === upper ? "" : ` (${range(lower, upper)})`);
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** Names cut to about `most` letters, and still told apart. */
export function distinctLabels(names, most = 18) {
  const ends = (name) => (name.length > most ? `${name.slice(0, most / 2 - 1)}…${name.slice(2 - most / 2)}` : name);
  const labels = new Map();
  for (const [label, alike] of Map.groupBy(names, ends)) {
    const from = [...alike[0].split("").keys()].find((place) => alike.some((name) => name[place] !== alike[0][place]));
    const middle = (name) => `${name.slice(0, 4)}…${name.slice(Math.max(4, from - 3), from + most - 9)}…`;
    for (const name of alike) labels.set(name, alike.length === 1 ? label : middle(name));
  }
  const users = Map.groupBy(labels.values(), (label) => label);
  return names.map((name) => (users.get(labels.get(name)).length > 1 ? name : labels.get(name)));
}

export function moment(iso) {
  const parts = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
  return new Date(iso).toLocaleString(undefined, parts);
}

/** Any JSON value in a line, with long lists cut short. */
export function brief(value, most = 12) {
  if (value == null || value.length === 0) return "none";
  if (typeof value === "number") return number(value);
  if (typeof value !== "object") return String(value);
  if (!Array.isArray(value)) return brief(Object.entries(value).map(([key, item]) => `${key}: ${brief(item)}`));
  if (Array.isArray(value[0])) return `a ${value.length} × ${value[0].length} matrix`;
  const shown = value.slice(0, most).map((item) => brief(item));
  return shown.join(", ") + (value.length > most ? ` and ${number(value.length - most)} more` : "");
}
