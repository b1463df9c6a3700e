// The server's warnings, each with a button that applies its fix where there is one.

import { button, byId, element, withCode } from "./dom.js";
import { withParameters } from "./draft.js";

const SOME_TOKENS = 16;

// By code: from the draft and the warning, a label and the parameters to change.
const FIXES = {
  prompt_boundary: heal,
  empty_output: fillEmpty,
  repetition_penalty_on_prompt: () => ["Remove the penalty", { repetition_penalty: undefined }],
  truncated: () => ["Keep the whole prompt", { truncate: undefined }],
};

let shown;

/** `currentDraft` gives the form as it is at the click, and `onFix` gets it mended. */
export function showWarnings(warnings, currentDraft, onFix) {
  if (warnings === shown) return;
  shown = warnings;
  const rows = warnings.map((warning) => {
    const [label, changes] = FIXES[warning.code]?.(currentDraft(), warning) ?? [];
    const code = element("strong", {}, warning.code);
    const text = element("p", {}, code, ...withCode(warning.message));
    const fix = label && button("", label, () => onFix(withParameters(currentDraft(), changes)));
    return element("li.notice", {}, text, fix);
  });
  byId("warnings").replaceChildren(...rows);
}

function fillEmpty(draft, warning) {
  if (warning.param === "stop") return ["Remove stop", { stop: undefined }];
  if (warning.param !== "max_tokens") return heal(draft, warning) ?? lengthen(draft, warning);
  const length = Number(draft.parameters.max_tokens ?? SOME_TOKENS) + SOME_TOKENS;
  return [`Allow ${length} tokens`, { max_tokens: length }];
}

function heal(draft, warning) {
  if (!advises(warning, "token_healing")) return null;
  return ["Turn on token healing", { token_healing: true }];
}

function lengthen({ parameters }, warning) {
  if (!advises(warning, "min_tokens")) return null;
  const length = Math.min(SOME_TOKENS, Number(parameters.max_tokens ?? SOME_TOKENS));
  return [`Ask for at least ${length} tokens`, { min_tokens: length }];
}

/** The server names only the remedies that it would accept. */
function advises({ message }, name) {
  return message.includes(`\`${name}\``);
}
