// The API key. It is asked for when the server wants one, and kept only for this browser tab.

import { el, failure, note, row } from "./dom.js";

const STORED_AS = "ldsfit-key";
let asking;

export const storedKey = () => sessionStorage.getItem(STORED_AS);

/** Resolves once a key is entered. Requests that are refused together share one dialog. */
export function askForKey() {
  asking ??= new Promise(showDialog).then((key) => {
    sessionStorage.setItem(STORED_AS, key);
    document.getElementById("forget-key").hidden = false;
    asking = undefined;
  });
  return asking;
}

export function offerToForgetKey() {
  const button = document.getElementById("forget-key");
  button.hidden = !storedKey();
  button.addEventListener("click", () => {
    sessionStorage.removeItem(STORED_AS);
    location.reload();
  });
}

function showDialog(resolve) {
  // A header can carry only printable ASCII.
  const input = el("input", { id: "key", type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
  const form = el(
    "form",
    { class: "stack", method: "dialog" },
    el("h2", {}, "This server needs a key"),
    storedKey() && failure({ message: "That key was not accepted." }),
    el("div", { class: "field" }, el("label", { for: "key" }, "API key"), input),
    note("It is kept until you close this tab."),
    row(el("button", { class: "primary" }, "Continue")),
  );
  const dialog = el("dialog", { "aria-label": "API key" }, form);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    dialog.remove();
    resolve(input.value.trim());
  });
  dialog.addEventListener("close", () => dialog.showModal()); // nothing works without a key
  document.body.append(dialog);
  dialog.showModal();
}
