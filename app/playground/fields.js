// The panel of parameters. Each control writes straight into the draft that it was made for.

import { byId, element } from "./dom.js";
import { parse, readNumber, stringify } from "./json.js";
import { GROUPS, appliesTo } from "./parameters.js";

const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\" };
const UNESCAPES = Object.fromEntries(Object.entries(ESCAPES).map((pair) => pair.reverse()));

// How each kind of value is typed in. `read` throws when the text is no such value.
const KINDS = {
  number: { tag: "input", write: String, read: readFiniteNumber, needs: "a number" },
  text: { tag: "input", write: String, read: String },
  prose: { tag: "textarea", write: String, read: String },
  json: { tag: "textarea", write: stringify, read: parse, needs: "JSON" },
  lines: { tag: "textarea", write: writeLines, read: readLines },
};

const opened = new Set(["Essentials", "Probabilities"]);

export function showParameters(draft) {
  const groups = Object.entries(GROUPS).map(([title, specs]) => group(title, specs, draft));
  byId("parameters").replaceChildren(...groups.filter(Boolean));
}

/** Marks the control that the server refused, and brings it into the open. */
export function blame(name) {
  const control = byId(`parameter-${name}`);
  control?.setAttribute("aria-invalid", "true");
  if (control) control.closest("details").open = true;
}

export function clearBlame() {
  for (const control of byId("parameters").querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
  }
}

function group(title, specs, { mode, parameters }) {
  const names = Object.keys(specs).filter((name) => appliesTo(mode, name));
  if (!names.length) return null;
  const open = opened.has(title) || names.some((name) => parameters[name] !== undefined);
  const summary = element("summary", {}, title);
  const fields = names.map((name) => field(name, specs[name], parameters));
  const details = element("details", { open }, summary, ...fields);
  summary.onclick = () => (details.open ? opened.delete(title) : opened.add(title));
  return details;
}

function field(name, spec, parameters) {
  const set = (value) => (parameters[name] = value === spec.unset ? undefined : value);
  const control = (spec.kind === "switch" ? toggle : typed)(spec, parameters[name], set);
  control.id = `parameter-${name}`;
  control.oninvalid = () => (control.closest("details").open = true);
  return element(
    `div.field.${spec.long ? "long" : spec.kind}`,
    { title: spec.help },
    element("label", { htmlFor: control.id }, name),
    control,
    spec.slider && slider(spec, control),
    spec.hint && element("p.hint", {}, spec.hint),
  );
}

function toggle(spec, value, set) {
  const input = element("input", { type: "checkbox", role: "switch" });
  input.checked = value ?? spec.unset;
  input.onchange = () => set(input.checked);
  return input;
}

function typed(spec, value, set) {
  const { tag, write, read, needs } = KINDS[spec.kind];
  const input = element(tag, tag === "input" ? { type: "text" } : { rows: 2 });
  input.value = value === undefined ? "" : write(value);
  input.placeholder = spec.placeholder ?? spec.unset ?? "";
  input.spellcheck = false;
  input.addEventListener("input", () => {
    try {
      set(input.value === "" ? undefined : read(input.value));
      input.setCustomValidity("");
    } catch {
      input.setCustomValidity(`This needs ${needs}, or nothing.`);
    }
  });
  return input;
}

/** A second way to fill in `input`, which is the one that keyboards and screen readers get. */
function slider({ slider: [min, max, step], unset }, input) {
  const range = element("input", { type: "range", min, max, step, tabIndex: -1, ariaHidden: true });
  const follow = () => {
    range.value = input.value || (unset ?? min);
    range.style.setProperty("--filled", `${(100 * (range.value - min)) / (max - min)}%`);
  };
  range.oninput = () => {
    input.value = range.value;
    input.dispatchEvent(new Event("input"));
  };
  input.addEventListener("input", follow);
  follow();
  return range;
}

function readFiniteNumber(text) {
  if (!text.trim() || !Number.isFinite(Number(text))) throw new RangeError(text);
  return readNumber(text.trim());
}

function writeLines(strings) {
  const escape = (string) => String(string).replace(/[\n\r\t\\]/g, (found) => ESCAPES[found]);
  return [strings].flat().map(escape).join("\n");
}

function readLines(text) {
  const unescape = (line) => line.replace(/\\[nrt\\]/g, (found) => UNESCAPES[found]);
  return text.split("\n").filter(Boolean).map(unescape);
}
