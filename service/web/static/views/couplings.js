// The entries of A, ranked.

import { action, checkbox } from "../lib/controls.js";
import { card, el, fill, note, refresher, row, stack, tableOf } from "../lib/dom.js";
import { saveItems } from "../lib/files.js";
import { number, signed } from "../lib/format.js";
import { when } from "../lib/time.js";

const [LISTED, SAVED] = [50, 1000];

/** `{node, refresh}`. It follows the checkbox for self-effects that it is `given`, or has one of its own. */
export function couplingsCard(source, given) {
  const [errors, list] = [stack(), el("div", { class: "stack outdated" })];
  const ask = async (top) => (await source.ask("couplings", { top, diagonal: diagonal.value })).items.slice(0, top);
  const show = (items) => {
    const columns = [
      ["From", ({ from }) => from],
      ["To", ({ to }) => to],
      ["Strength", ({ strength }) => number(strength, 3)],
      ["Weight", ({ weight }) => signed(weight, 3)],
      ["Lag", ({ lag }) => lag],
      new Set(items.map(({ step }) => step)).size > 1 && ["Strongest from", ({ step, time }) => when(step, time)],
    ];
    fill(list, items.length ? tableOf(items, columns) : note("None: every one is zero."));
  };
  const refresh = refresher(errors, () => ask(LISTED), show);
  const diagonal = given ?? checkbox("Show self-effects", true, refresh);
  refresh();
  const save = action("Couplings as CSV", errors, async () => saveItems(`${source.stem}-couplings`, await ask(SAVED)));
  const about = `Up to ${LISTED} here, and ${number(SAVED)} in the CSV. They are fitted weights; the Network tab tests them.`;
  return { node: card("Strongest couplings", about, errors, list, row(!given && diagonal.node, save)), refresh };
}
