// A reply's fold, made on a plain list. No imports: some hosts' sandboxes have no Node.

/** Whether the reply removes or inserts messages, as a fold or its undo does. */
export function hasFold({ remove = [], insert = [] }) {
  return remove.length > 0 || insert.length > 0;
}

/**
 * `messages` with the reply's `remove` and `insert` made. Make its other edits first, in place:
 * every index in a reply refers to the messages as they were sent.
 *
 * `record(text, before)` makes the host's form of a fold's record. `restored(message)` makes its
 * form of a message that an undo brings back, given as the shim once sent it.
 */
export function folded(messages, reply, record, restored = (message) => message) {
  const { remove = [], insert = [] } = reply;
  const removed = new Set(remove);
  const inserted = new Map();
  for (const { before, text, messages: originals } of insert) {
    if (before > messages.length) throw new Error(`there is no message ${before} to insert before`);
    const added = originals ? originals.map((one) => restored(one)) : [record(text, before)];
    inserted.set(before, (inserted.get(before) ?? []).concat(added));
  }
  const body = messages.flatMap((message, index) => {
    const added = inserted.get(index) ?? [];
    return removed.has(index) ? added : [...added, message];
  });
  return body.concat(inserted.get(messages.length) ?? []);
}
