// The "Copy as" dialog.

import { SERVER, hasKey } from "./api.js";
import { copy } from "./clipboard.js";
import { byId, element, withCode } from "./dom.js";
import { PATHS, bodyOf } from "./draft.js";
import { CLIENTS, Inexpressible, KEY_VARIABLE } from "./snippets.js";

let client = "curl";

export function openSnippets(draft, model) {
  const body = bodyOf(draft);
  const request = { server: SERVER, path: PATHS[draft.mode], body, model, needsKey: hasKey() };
  byId("clients").replaceChildren(...Object.keys(CLIENTS).map((name) => tab(name, request)));
  byId("snippet-note").replaceChildren(...withCode(note(request)));
  showSnippet(request);
  byId("snippets").showModal();
}

function tab(name, request) {
  const input = element("input", { type: "radio", name: "client", checked: name === client });
  input.onchange = () => {
    client = name;
    showSnippet(request);
  };
  return element("label", {}, input, name);
}

function showSnippet(request) {
  const { code, refusal } = write(request);
  byId("snippet").replaceChildren(...(refusal ? withCode(refusal) : [code]));
  byId("snippet").classList.toggle("refusal", !code);
  const copier = byId("copy-snippet");
  copier.disabled = !code;
  copier.textContent = "Copy";
  // A modal dialog covers the toast, so the button tells too.
  copier.onclick = async () =>
    (copier.textContent = (await copy(code, "Snippet")) ? "Copied" : "Failed");
}

function write(request) {
  try {
    return { code: CLIENTS[client](request) };
  } catch (error) {
    if (error instanceof Inexpressible) return { refusal: error.message };
    throw error;
  }
}

function note({ body, needsKey }) {
  const isGreedy = body.temperature === 0 || body.do_sample === false;
  const lacksSeed = !isGreedy && body.seed === undefined;
  const seed = lacksSeed ? "Generate first, and this will have that run's seed. " : "";
  return needsKey ? `${seed}Put your key in \`${KEY_VARIABLE}\`.` : seed;
}
