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

export const percent = (share) => `${number(100 * share, 3)}%`;
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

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
