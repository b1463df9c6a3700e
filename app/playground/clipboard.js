// Copies text, also on plain-HTTP pages, which browsers give no `navigator.clipboard`.

import { element, toast } from "./dom.js";

/** Tells the user, and the caller, whether it worked. */
export async function copy(text, what) {
  const copied = await write(text);
  toast(copied ? `${what} copied` : "The browser did not allow copying");
  return copied;
}

async function write(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return copyBySelecting(text);
  }
}

function copyBySelecting(text) {
  const focused = document.activeElement;
  const area = element("textarea", { value: text, readOnly: true });
  (document.querySelector("dialog[open]") ?? document.body).append(area);
  area.select();
  const copied = document.execCommand("copy");
  area.remove();
  focused.focus();
  return copied;
}
