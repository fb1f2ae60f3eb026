// A reply of the bridge, made on a request. OpenCode 2 lets no plugin change a stored message.
//
// The bridge is sent the stored messages. In a request, a reply keeps its id and is followed by
// one `tool` message, with no id, for each of its results.

import { Fold } from "../fold.js";

const STUB = "[Old tool result content cleared]";

export class Projection {
  #fold;
  #excerpts = new Map(); // By message id and call id.
  #dropped = new Set(); // By message id and the thinking's text.

  constructor(stored = [], reply = { edits: [], drop_thinking: [] }) {
    const ids = stored.map(({ id }) => id);
    this.#fold = new Fold(ids, reply);
    for (const { at, text } of reply.edits) {
      const { id, content } = stored[at[0]];
      this.#excerpts.set(key(id, content[at[1]].id), text);
    }
    for (const at of reply.drop_thinking) {
      const { id, content } = stored[at[0]];
      this.#dropped.add(key(id, content[at[1]].text));
    }
  }

  /** A request's `messages` as the model is to see them. One that cannot recall gets no marker. */
  make(messages, stored, canRecall) {
    const ids = origins(messages);
    const edited = messages.map((message, index) => this.#edited(message, ids[index], canRecall));
    const fits = this.#fold.fits(stored.map(({ id }) => id));
    const fold = canRecall && fits ? this.#fold : new Fold();
    const record = (text) => ({ role: "user", content: [{ type: "text", text }] });
    return fold.make(edited, ids, record).filter(({ content }) => content.length > 0);
  }

  #edited(message, id, canRecall) {
    const content = message.content.flatMap((part) => {
      if (part.type === "reasoning" && this.#dropped.has(key(id, part.text))) return [];
      const excerpt = part.type === "tool-result" && this.#excerpts.get(key(id, part.id));
      if (!excerpt) return [part];
      return [{ ...part, result: resultWith(part.result, canRecall ? excerpt : STUB) }];
    });
    return { ...message, content };
  }
}

const key = (message, part) => `${message} ${part}`;

/** For each message of a request, the id of the stored message that it came from. */
function origins(messages) {
  let reply;
  return messages.map(({ id, role }) => {
    if (role === "assistant") reply = id;
    return role === "tool" ? reply : id;
  });
}

/** A failed call stays failed. */
function resultWith({ type, value }, text) {
  if (type !== "error") return { type: "text", value: text };
  return { type, value: { error: { type: value.error?.type, message: text }, content: [] } };
}
