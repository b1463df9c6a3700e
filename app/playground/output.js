// The output card: a passage for each choice, and the run's seed, finish reasons and counts.

import { copy } from "./clipboard.js";
import { button, byId, element } from "./dom.js";
import { Passage } from "./passage.js";
import { BAND_NAMES } from "./tokens.js";

export function showLegend() {
  const entries = BAND_NAMES.map((name, band) => element("li", { "data-band": band }, name));
  byId("legend").replaceChildren(...entries);
}

export class Output {
  #run = null;
  #passages = [];

  /** `actions` has `keepSeed(seed)` and `addReply(run, choice)`. */
  constructor(actions) {
    this.actions = actions;
  }

  /** Shows as much as there is of `run`, or nothing for null. */
  show(run) {
    if (run !== this.#run || !this.#passages.length) this.#begin(run);
    for (const passage of this.#passages) passage.update();
    byId("output").ariaBusy = run?.isOver === false;
    if (run?.isOver && this.#passages.length) this.#end(run);
  }

  #begin(run) {
    this.#run = run;
    this.#passages = (run?.choices ?? []).map((choice) => new Passage(run, choice));
    const choices = this.#passages.map(({ node }) => element("div.choice", {}, node));
    byId("choices").replaceChildren(...choices);
    byId("no-output").hidden = choices.length > 0;
    byId("facts").hidden = true;
  }

  #end(run) {
    for (const passage of this.#passages) {
      passage.settle();
      passage.node.parentElement.replaceChildren(passage.node, this.#about(run, passage.choice));
    }
    byId("facts").replaceChildren(...this.#facts(run));
    byId("facts").hidden = false;
  }

  #about(run, choice) {
    const addReply = () => this.actions.addReply(run, choice);
    return element(
      "div.about",
      {},
      fact("finish reason", choice.finish ?? (run.error ? "failed" : "stopped by you")),
      run.draft.mode === "chat" && button(".small", "Add to the chat", addReply),
      button(".small", "Copy text", () => copy(choice.text, "Text")),
    );
  }

  #facts({ seed, usage, explanation, choices }) {
    const received = choices.reduce((sum, choice) => sum + choice.tokens.length, 0);
    const keep = seed !== undefined && button(".small", "Keep", () => this.actions.keepSeed(seed));
    return [
      fact("prompt tokens", usage?.prompt_tokens ?? explanation.prompt_tokens.length),
      fact("generated tokens", usage?.completion_tokens ?? received),
      fact("seed", seed ?? "none (greedy)", keep),
    ];
  }
}

function fact(name, value, action) {
  return element("span.fact", { "data-fact": name }, name, element("b", {}, String(value)), action);
}
