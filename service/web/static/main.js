// Shows the page that the address names: #/, #/datasets/ID, #/fits/ID or #/compare/ID/ID.

import { el, failure, fill, stack } from "./lib/dom.js";
import { offerToForgetKey } from "./lib/key.js";
import { comparePage } from "./pages/compare.js";
import { datasetPage } from "./pages/dataset.js";
import { fitPage } from "./pages/fit.js";
import { showHistory } from "./pages/history.js";
import { startPage } from "./pages/start.js";

const PAGES = new Map([["datasets", datasetPage], ["fits", fitPage], ["compare", comparePage]]);
let visit;

async function show() {
  visit?.abort();
  const { signal } = (visit = new AbortController());
  const [name, ...ids] = location.hash.slice(2).split("/");
  const [main, page] = [document.getElementById("page"), stack()];
  fill(main, page).focus({ preventScroll: true });
  scrollTo(0, 0);
  showHistory();
  try {
    await (PAGES.get(name) ?? startPage)(page, ids, signal);
  } catch (error) {
    fill(page, failure(error), el("a", { href: "#/" }, "Start again"));
  }
  if (!signal.aborted) document.title = `${page.querySelector("h1")?.textContent ?? "Error"} · ldsfit`;
}

offerToForgetKey();
addEventListener("hashchange", show);
show();
