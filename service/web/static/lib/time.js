// The data's own times, on axes and in words. Steps stand in where there are none.

import { number } from "./format.js";
import { axis, wholeAxis } from "./plot.js";

const UNITS = [["year", 31_556_952], ["month", 2_629_746], ["week", 604_800], ["day", 86_400], ["hour", 3600], ["minute", 60], ["second", 1]];
const DATE = /^\d{4}-\d\d/;
const CLOCK = /^([01]\d|2[0-3]):\d\d/;

/** `{x, axis}` for `steps` with the API's `stamps`. Dates are drawn as the file's own clock showed them. */
export function timeAxis(steps, stamps) {
  const known = stamps?.filter((stamp) => stamp != null) ?? [];
  const all = (pattern) => known.length > 0 && known.every((stamp) => pattern.test(stamp));
  const local = (stamp) => stamp.replace(/(T.*)[+-]\d\d:\d\d(:\d\d)?$/, "$1");
  if (all(DATE)) {
    const hoverformat = known[0].includes("T") ? `%Y-%m-%d %H:%M:%S${known[0].includes(".") ? ".%f" : ""}` : "%Y-%m-%d";
    return { x: stamps.map((stamp) => stamp && local(stamp)), axis: axis("", { type: "date", hoverformat, tickangle: 0 }) };
  }
  if (all(CLOCK)) {
    const formats = { tickformat: "%H:%M:%S", hoverformat: "%H:%M:%S" };
    return { x: stamps.map((stamp) => stamp && `1970-01-01 ${stamp}`), axis: axis("Time of day", { type: "date", ...formats }) };
  }
  if (typeof known[0] === "number" && stamps.some((stamp, index) => stamp != null && stamp !== steps[index])) {
    return { x: stamps, axis: axis("Time", { zeroline: false, separatethousands: false, hoverformat: ".12~g" }) };
  }
  return { x: steps, axis: wholeAxis("Step", steps.at(-1) - steps[0]) };
}

export const stampText = (stamp) => (typeof stamp === "string" ? stamp.replace("T", " ").replace(/(^| )(\d\d:\d\d):00(?!\.)/, "$1$2") : `time ${stamp}`);

/** A step as people know it: by its stamp, where that says more. */
export const when = (step, stamp) => (stamp == null || stamp === step ? `step ${step}` : stampText(stamp));

/** The `{name, size}` of the unit in which to give durations. The API gives those of dates in seconds. */
export function timeUnit({ timeline, sample_time: step }) {
  if (!step) return { name: "step", size: 1 };
  if (timeline?.stamped === "numbers") return { name: step === 1 ? "step" : "time unit", size: 1 };
  const [name, size] = UNITS.find(([, seconds]) => step >= 0.99 * seconds) ?? UNITS.at(-1);
  return { name, size };
}

/** What to tell a reader whose plot has only some of the steps. */
export function thinning(steps) {
  const whole = steps.at(-1) - steps[0] + 1;
  return whole > steps.length ? `Only ${number(steps.length)} evenly spread steps of about ${number(whole)} are drawn, and zooming adds none.` : "";
}
