// A fit or a study while it runs.

import { follow, send } from "../lib/api.js";
import { action } from "../lib/controls.js";
import { el, row, stack } from "../lib/dom.js";
import { number, words } from "../lib/format.js";

/** `node` shows the job's progress and can cancel it. `ended` resolves to the job as it ends. */
export function watch(path, job, signal) {
  const [bar, stage, errors] = [el("progress", { "aria-label": "Progress" }), el("p", { role: "status" }), stack()];
  const cancel = action("Cancel", errors, () => send(`${path}/cancel`, { method: "POST" }));
  const show = ({ status, progress }) => {
    const { fraction, iteration, objective } = progress ?? {};
    const what = status === "queued" ? "Waiting for a worker" : words(progress?.stage ?? "starting");
    const parts = [what, iteration != null && `iteration ${number(iteration)}`, objective != null && `objective ${number(objective, 6)}`];
    stage.textContent = parts.filter(Boolean).join(" · ");
    if (fraction == null) bar.removeAttribute("value");
    else bar.value = fraction;
  };
  const offline = () => (stage.textContent = "The server cannot be reached. Trying again…");
  return { node: stack(bar, stage, errors, row(cancel)), ended: follow(path, job, { show, offline }, signal) };
}
