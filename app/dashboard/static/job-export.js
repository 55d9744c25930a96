// A job definition as a curl command and as a TOML job file.

import { getApiKey } from "./api-key.js";

const quoteForShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const listEntries = (table) => Object.entries(table).filter(([, value]) => value != null);

export function formatCurlCommand(spec) {
  const formatList = (items) => `[\n${items.map((item) => `    ${JSON.stringify(item)}`).join(",\n")}\n  ]`;
  const members = listEntries(spec).map(
    ([name, value]) => `  ${JSON.stringify(name)}: ${Array.isArray(value) ? formatList(value) : JSON.stringify(value)}`,
  );
  return [
    `curl ${quoteForShell(new URL("v1/jobs", location.href).href)}`,
    ...(getApiKey() ? ['-H "Authorization: Bearer $KERNELSOS_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${quoteForShell(`{\n${members.join(",\n")}\n}`)}`,
  ].join(" \\\n  ");
}

// A JSON scalar is valid TOML, except that TOML also escapes DEL.
function formatTomlValue(value) {
  if (Array.isArray(value)) return `[${value.map(formatTomlValue).join(", ")}]`;
  if (typeof value === "object")
    return `{ ${listEntries(value)
      .map((entry) => formatTomlPair(...entry))
      .join(", ")} }`;
  return JSON.stringify(value).replaceAll("\x7f", "\\u007f");
}

function formatTomlPair(key, value, text = formatTomlValue(value)) {
  return `${/^[\w-]+$/.test(key) ? key : formatTomlValue(key)} = ${text}`;
}

export function formatJobFile({ objective, ...spec }) {
  const formatRows = (rows) => `[\n${rows.map((row) => `  ${formatTomlValue(row)},\n`).join("")}]`;
  const lines = listEntries(spec).map(([key, value]) =>
    formatTomlPair(key, value, Array.isArray(value) ? formatRows(value) : undefined),
  );
  const objectiveLines = objective
    ? ["[objective]", ...listEntries(objective).map((entry) => formatTomlPair(...entry))]
    : ["# To run a program for each point:", "# [objective]", '# command = "./simulate {x1} {x2}"'];
  return [...lines, "", ...objectiveLines, ""].join("\n");
}
