// The server has the question and the terminal has the dialog. They are two plugins, possibly on two
// machines, and talk through OpenCode's `tui.command.execute` event:
//
//   server:    who       ask {id, session, title, choices}      close {id}
//   terminal:  here      heard {id}      answer {id, label}
//
// An open question is repeated, so each side finds out when the other has gone.

import { NOBODY } from "./step.mjs";

export const EVENT = "tui.command.execute";
export const BEAT_MS = 1000;
export const PATIENCE_BEATS = 15;
const PREFIX = "jev-prune ";

export const encode = (message) => ({
  type: EVENT,
  properties: { command: PREFIX + JSON.stringify(message) },
});

/** Our message in an event, or an empty one. */
export function decode({ type, properties }) {
  if (type !== EVENT || !properties.command.startsWith(PREFIX)) return {};
  try {
    return JSON.parse(properties.command.slice(PREFIX.length)) ?? {};
  } catch {
    return {};
  }
}

/** The server's side. */
export class Terminals {
  /** Whether some terminal is thought to be there. */
  present = false;
  #publish;
  #open = new Map();

  constructor(publish) {
    this.#publish = (message) => publish(encode(message)).catch(() => {});
  }

  look() {
    this.#publish({ kind: "who" });
  }

  receive(event) {
    const { kind, id, label } = decode(event);
    const question = this.#open.get(id);
    if (kind === "here" || kind === "heard") this.present = true;
    if (kind === "heard" && question) Object.assign(question, { heard: true, silent: 0 });
    if (kind === "answer") question?.settle(label);
  }

  /** The chosen label; null if it was dismissed, or its terminal or run ended; or NOBODY. */
  async ask(session, { title, choices }, signal) {
    if (signal.aborted) return null;
    const id = crypto.randomUUID();
    const { promise, resolve } = Promise.withResolvers();
    const question = { heard: false, silent: 0, settle: resolve };
    const beat = () => {
      if (question.silent++ < PATIENCE_BEATS) {
        return this.#publish({ kind: "ask", id, session, title, choices });
      }
      this.present = false;
      this.look();
      resolve(question.heard ? null : NOBODY);
    };
    this.#open.set(id, question);
    signal.addEventListener("abort", () => resolve(null));
    const timer = setInterval(beat, BEAT_MS);
    beat();
    const answer = await promise;
    clearInterval(timer);
    this.#open.delete(id);
    await this.#publish({ kind: "close", id });
    return answer;
  }
}
