// OpenCode keeps every message, so a fold is made anew on each request. A reply counts messages by
// their place in the snapshot. A request may hold others, or only some, so here they go by id.

import { folded, hasFold } from "./edits.mjs";

export class Fold {
  #places;
  #reply;

  /** `ids` are those of the snapshot's messages, and `reply` is the bridge's. */
  constructor(ids = [], { remove = [], insert = [] } = {}) {
    this.#places = new Map(ids.map((id, place) => [id, place]));
    this.#reply = { remove, insert };
  }

  /** Whether a session with these messages still has all that was folded. */
  fits(ids) {
    const places = new Set(ids.map((id) => this.#places.get(id)));
    return this.#reply.remove.every((place) => places.has(place));
  }

  /** A request's `messages`, folded. `ids` says which of the session's messages each came from. */
  make(messages, ids, record) {
    if (!hasFold(this.#reply)) return messages;
    const places = ids.map((id) => this.#places.get(id));
    const gone = new Set(this.#reply.remove);
    const remove = [...places.keys()].filter((index) => gone.has(places[index]));
    const insert = this.#reply.insert.map(({ before, text }) => ({
      before: places.findLastIndex((place) => place < before) + 1,
      text,
    }));
    return folded(messages, { remove, insert }, record);
  }
}
