// The text syntax of the job form's lists and conditions. A parser throws an Error for invalid text.

const NUMBER_PATTERN = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const QUOTED_PATTERN = /^"(?:[^"\\]|\\.)*"$/;

// Splits `text` at each `separator` outside double quotes, and drops empty items.
function splitItems(text, separator) {
  const items = text.match(new RegExp(String.raw`(?:"(?:[^"\\]|\\.)*"|[^${separator}])+`, "g")) ?? [];
  return items.map((item) => item.trim()).filter(Boolean);
}

// A code with a leading zero, or with more digits than a double holds, stays a string.
function parseChoice(text) {
  if (QUOTED_PATTERN.test(text) || text === "true" || text === "false") return JSON.parse(text);
  const isCode = /^0\d|^\d{16,}$/.test(text);
  return NUMBER_PATTERN.test(text) && !isCode && Number.isFinite(Number(text)) ? Number(text) : text;
}

function formatChoice(choice) {
  const isAmbiguous =
    typeof choice === "string" && (/[,;="]|^\s|\s$|^$/.test(choice) || parseChoice(choice) !== choice);
  return isAmbiguous ? JSON.stringify(choice) : String(choice);
}

const unquoteText = (text) => (QUOTED_PATTERN.test(text) ? JSON.parse(text) : text);

export const parseNames = (text) => splitItems(text, ",").map(unquoteText);
export const parseChoices = (text) => splitItems(text, ",").map(parseChoice);
export const formatChoices = (choices) => choices.map(formatChoice).join(", ");

export function parseConditions(text) {
  function parseCondition(condition) {
    const [name, choices, ...excess] = splitItems(condition, "=");
    if (!choices || excess.length) throw new Error(`Expected "parameter = value, value", but found "${condition}".`);
    return [unquoteText(name), parseChoices(choices)];
  }
  return Object.fromEntries(splitItems(text, ";").map(parseCondition));
}

export const formatConditions = (conditions) =>
  Object.entries(conditions)
    .map(([name, choices]) => `${formatChoice(name)} = ${formatChoices(choices)}`)
    .join("; ");

export function parseNumbers(text) {
  if (/\d,\d/.test(text) && /\d[\s;]+[-+.\d]/.test(text))
    throw new Error("The commas could be decimal marks or separators. Use decimal points, and one kind of separator.");
  function parseNumber(item) {
    if (!NUMBER_PATTERN.test(item) || !Number.isFinite(Number(item)))
      throw new Error(`"${item}" is not a finite number.`);
    return Number(item);
  }
  return text
    .split(/[\s,;[\]]+/)
    .filter(Boolean)
    .map(parseNumber);
}

// A single number applies to every element of an output.
export function parseNumberOrList(text) {
  const numbers = parseNumbers(text);
  return numbers.length === 1 ? numbers[0] : numbers;
}

// `content` is a number, a list, or the { length, digest } reference of a long list.
export const formatNumbers = (content) =>
  content.digest ? `(${content.length} stored values)` : [content].flat().join(", ");

export function parseHeaders(text) {
  function parseHeader(line) {
    const [, name, value] = line.match(/^([^:]+):(.*)$/) ?? [];
    if (!name) throw new Error('Expected one "Name: value" on each line.');
    return [name.trim(), value.trim()];
  }
  return Object.fromEntries(
    text
      .split("\n")
      .filter((line) => line.trim())
      .map(parseHeader),
  );
}

export function parseJsonObject(text) {
  const content = JSON.parse(text);
  if (content?.constructor !== Object) throw new Error('Expected a JSON object, such as {"name": 1}.');
  return content;
}
