// The shell command that repeats a fit.

/** Between single quotes a POSIX shell reads nothing as syntax, so only the quote itself needs care. */
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curlCommand(url, body, needsKey) {
  const key = needsKey ? ' -H "Authorization: Bearer $LDSFIT_API_KEY"' : "";
  return `curl${key} -H 'Prefer: wait=60' \\\n  --json ${quoted(JSON.stringify(body))} \\\n  ${quoted(url)}`;
}
