// The server has the question and the terminal has the dialog. They are two plugins, possibly on two
// machines. They talk through version 1's `tui.command.execute` event, or version 2's RPC:
//
//   server:    who {session}    ask {id, session, title, choices}    close {id}    report {text}
//   terminal:  here {session}   heard {id}    answer {id, label}
//
// An open question is repeated, so each side finds out when the other has gone.

import { NOBODY } from "./step.mjs";

export const EVENT = "tui.command.execute";
export const RPC = {
  id: "jev-prune",
  methods: { tell: { input: { type: "object" }, output: { type: "object" } } },
  events: { told: { schema: { type: "object" } } },
};
const BEAT_MS = 1000;
const PATIENCE_BEATS = 15;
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

/** A toast would go before several lines have been read, so they get a dialog. */
export const needsDialog = (text) => text.includes("\n");

export const asDialog = (text) => ({ title: "jev-prune", message: text.replace(/^jev-prune: /, "") });

/** The server's side. */
export class Terminals {
  /** Whether some terminal is thought to be there. */
  present = false;
  #publish;
  #open = new Map();

  constructor(publish) {
    this.#publish = (message) => publish(message).catch(() => {});
  }

  look(session) {
    this.#publish(session ? { kind: "who", session } : { kind: "who" });
  }

  /** With no `session`, every terminal shows it. */
  report(text, level, session) {
    return this.#publish({ kind: "report", text, level, ...(session && { session }) });
  }

  receive({ kind, id, label }) {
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

/**
 * The terminal's side: returns what receives a message of the server's, and a way to reply to it.
 *
 * `screen` has `isBusy()`, `clear()` and `show(question, answer)`. It calls `answer` with the chosen
 * label, or with null when the dialog closes.
 */
export function answerer(screen) {
  const answered = new Set();
  let showing; // The question on the screen.

  function show(question, publish) {
    const { id } = question;
    showing = { id };
    screen.show(question, (label) => {
      if (showing?.id !== id) return;
      clearTimeout(showing.orphaned);
      showing = undefined;
      answered.add(id);
      publish({ kind: "answer", id, label });
    });
  }

  return (message, publish) => {
    if (message.kind === "close" && showing?.id === message.id) screen.clear();
    if (message.kind !== "ask" || answered.has(message.id)) return;
    publish({ kind: "heard", id: message.id });
    // Another dialog is left alone: the question comes again.
    if (!showing && !screen.isBusy()) show(message, publish);
    if (showing?.id !== message.id) return;
    clearTimeout(showing.orphaned);
    showing.orphaned = setTimeout(screen.clear, PATIENCE_BEATS * BEAT_MS).unref();
  };
}
