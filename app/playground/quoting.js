// Any value as source text for a shell or for Python.

import { isObject, stringify } from "./json.js";

const INDENT = "    ";
const LINE_LENGTH = 72;
// JSON leaves these raw, where a terminal may act on them or an editor hide them.
const INVISIBLE = /[\u007f-\u00a0\u00ad\u061c\u200b-\u200f\u2028-\u202f\u2060-\u206f\ufeff]/g;

export function json(value, indent) {
  const escape = (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return stringify(value, indent).replace(INVISIBLE, escape);
}

export const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function python(value) {
  if (Array.isArray(value)) return enclose("[", value.map(python), "]");
  if (isObject(value)) {
    const entries = Object.entries(value).map(([key, item]) => `${json(key)}: ${python(item)}`);
    return enclose("{", entries, "}");
  }
  if (typeof value === "boolean") return value ? "True" : "False";
  return value === null ? "None" : json(value); // A JSON string or number is also Python's.
}

/** `positional` is source text already, and `keywords` holds values. */
export function pythonCall(name, positional, keywords) {
  const given = Object.entries(keywords).filter(([, value]) => value !== undefined);
  const written = given.map(([keyword, value]) => `${keyword}=${python(value)}`);
  return enclose(`${name}(`, [...positional, ...written], ")");
}

function enclose(opening, items, closing) {
  const line = opening + items.join(", ") + closing;
  if (line.length <= LINE_LENGTH && !line.includes("\n")) return line;
  const lines = items.map((item) => `${INDENT}${item.replaceAll("\n", `\n${INDENT}`)},\n`);
  return `${opening}\n${lines.join("")}${closing}`;
}
