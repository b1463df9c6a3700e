// JSON that keeps 64-bit seeds whole, as BigInt: a JavaScript number would round them.

export function parse(text) {
  return JSON.parse(text, (key, value, context) =>
    typeof value === "number" && context ? readNumber(context.source) : value,
  );
}

export function stringify(value, indent) {
  return JSON.stringify(
    value,
    (key, item) => (typeof item === "bigint" ? raw(item) : item),
    indent,
  );
}

export function readNumber(text) {
  const number = Number(text);
  return /^-?\d+$/.test(text) && !Number.isSafeInteger(number) ? BigInt(text) : number;
}

export const isObject = (value) => typeof value === "object" && !!value && !Array.isArray(value);

function raw(integer) {
  if (!JSON.rawJSON) throw new Error(`This browser cannot send a number as large as ${integer}`);
  return JSON.rawJSON(String(integer));
}
