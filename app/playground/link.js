// A draft as a link. It rides in the fragment, which browsers send to no server.

import { isDraft } from "./draft.js";
import { parse, stringify } from "./json.js";

const NAME = "draft";

export function linkTo(draft) {
  const link = new URL(location.pathname, location.origin);
  link.hash = new URLSearchParams({ [NAME]: stringify(draft) });
  return link.href;
}

/** The draft in this page's address, or null if it has none. */
export function linkedDraft() {
  const text = new URLSearchParams(location.hash.slice(1)).get(NAME);
  if (text === null) return null;
  const draft = parseOrNull(text);
  if (!isDraft(draft)) throw new Error("This link is damaged: it may have been cut short");
  return draft;
}

function parseOrNull(text) {
  try {
    return parse(text);
  } catch {
    return null;
  }
}
