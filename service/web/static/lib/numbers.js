// Numbers as people type them.

/**
 * The numbers in `text`, with NaN for any other word. Spaces, semicolons and commas part them.
 * `0,05` may be one number or two, so it is refused unless only `whole` numbers make sense.
 */
export function numbersIn(name, text, whole = false) {
  return text.trim().replaceAll("−", "-").split(/\s*;\s*|\s*,\s+|\s+/).flatMap((word) => {
    const parts = word.split(",");
    const doubtful = /\d,\d/.test(word) && !whole && (!word.includes(".") || /(^|,)-?\d{1,3},\d{3}(\.|,|$)/.test(word));
    if (doubtful) {
      throw new Error(`\`${name}\`: ${word} can be read in two ways. Write decimals with a point, as in 0.05, thousands with no mark, and lists with spaces.`);
    }
    return parts.map((part) => (part ? Number(part) : NaN));
  });
}
