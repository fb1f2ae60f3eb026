// What both versions of OpenCode do alike. A run lasts from a prompt until its session is idle.

import { step, USAGE } from "./step.mjs";

export const HOST = "opencode";
export const DESCRIPTION = `Free room with no summary ${USAGE}`;

export class Run {
  /** The notice of a pause. It is not shown but thrown, since only an error stops a request. */
  paused;
  #ended = new AbortController();
  #said = new Set();
  #failed = false;

  get signal() {
    return this.#ended.signal;
  }

  end() {
    this.#ended.abort();
  }

  /** A warning would otherwise come again at every step. */
  isNews(text, level) {
    if (level !== "info" && this.#said.has(text)) return false;
    this.#said.add(text);
    return true;
  }

  /** Check the budget before a request. Returns the last reply, or null if there is none to heed. */
  async check(shim, { trigger, canAsk }) {
    // A bridge that hangs must not delay every step.
    if (this.#failed && !trigger) return null;
    const lines = [];
    const quiet = { ...shim, notify: (text, level) => lines.push({ text, level }) };
    const reply = await step(quiet, { trigger, canAsk });
    if (this.signal.aborted) return null;
    this.#failed = Boolean(reply.failed);
    if (reply.action === "pause") this.paused = reply.notice;
    for (const { text, level } of lines) {
      if (text !== this.paused) await shim.notify(text, level);
    }
    return reply;
  }
}

/** By session. */
export class Runs extends Map {
  of(id) {
    if (!this.has(id)) this.set(id, new Run());
    return this.get(id);
  }

  end(id) {
    this.get(id)?.end();
    this.delete(id);
  }

  endAll() {
    for (const id of this.keys()) this.end(id);
  }
}

/** The recall tool's `text` and `files`, each with `mime` and `url`. Throws if it was refused. */
export async function recalled(call, caller, args) {
  const reply = await call({ op: "recall", ...caller, arguments: args });
  if (reply.is_error) throw new Error(reply.text);
  const files = reply.attachments.map(({ media_type: mime, data }) => ({
    mime,
    url: data.includes(":") ? data : `data:${mime};base64,${data}`,
  }));
  return { text: reply.text, files };
}

/** Keeps the first result that is not an error. */
export function once(load) {
  let value;
  return async () => {
    value ??= await load();
    return value;
  };
}
