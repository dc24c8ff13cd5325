// Draws the offline report from the data embedded in it.

import { fill, heading, note, stack } from "./lib/dom.js";
import { resultView } from "./views/result.js";

const { title, about, omitted, stem, dataset, variables, result, replies } = JSON.parse(document.getElementById("data").textContent);

/** The embedded reply whose `when` agrees with what is asked. */
async function ask(route, given = {}) {
  const agrees = ({ when }) => Object.entries(when).every(([name, value]) => (given[name] ?? null) === value);
  const { reply, error } = replies.find((entry) => entry.route === route && agrees(entry)) ?? {};
  if (reply) return reply;
  if (error) throw new Error(error);
  const advice = `A report leaves this out, as too large or too slow. The web page has it, and so has \`ldsfit ${route}\`.`;
  throw Object.assign(new Error(advice), { expected: true });
}

const model = async () => result.model;
const source = { live: false, stem, dataset, variables, ask, model, matrices: model, stamps: () => ask("predict") };

fill(document.getElementById("report"), stack(heading(title, about), note(omitted), resultView(result, source)));
