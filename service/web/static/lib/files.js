// Files that the browser saves.

const UTF8_MARK = "\ufeff"; // without it, Excel reads a CSV in the local code page

export function save(blob, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function saveCsv(name, head, rows) {
  const lines = [head, ...rows].map((cells) => `${cells.map(cell).join(",")}\r\n`);
  save(new Blob([UTF8_MARK, ...lines], { type: "text/csv" }), `${name}.csv`);
}

/** A reply's `items`, with a column for each field. */
export function saveItems(name, items) {
  const head = Object.keys(items[0] ?? {});
  saveCsv(name, head, items.map((item) => head.map((key) => item[key])));
}

/** Text that a spreadsheet would run as a formula gains a leading apostrophe. */
function cell(value) {
  if (value == null || typeof value === "number") return value ?? "";
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  const inert = /^(\s*[=+\-@＝＋－＠]|[\t\r])/.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
