// A fold in Pi's own session file. Pi can leave an entry out and bring it back, but it can add one
// only at the end. So the record is stored there, and moved to the front of every request.

const RECORD = "jev-prune";
const OPENING_ROLES = ["system", "compactionSummary"];

/** `list` with the record before the first message that a fold may take. */
export function withRecordFirst(list, messageOf = (message) => message) {
  const records = list.filter((one) => isRecord(messageOf(one)));
  if (records.length === 0) return list;
  const rest = list.filter((one) => !records.includes(one));
  const first = rest.findIndex((one) => !OPENING_ROLES.includes(messageOf(one).role));
  return rest.toSpliced(first < 0 ? rest.length : first, 0, ...records);
}

/** Make the reply's `remove` and `insert`. `ids` are the entries of the messages that were sent. */
export function writeFold(manager, ids, { remove, insert }) {
  for (const { entry, content } of insert.flatMap(({ messages = [] }) => messages)) {
    manager.appendContextEdit(entry, { content });
  }
  // The record comes before the removals and lists them, so that a kill among them loses nothing.
  const removes = remove.map((index) => ids[index]);
  for (const { text } of insert) {
    if (text) manager.appendCustomMessageEntry(RECORD, text, false, { removes });
  }
  for (const id of removes) manager.appendContextEdit(id, null);
}

/** Make the removals that a kill cut short. Returns whether there were any. */
export function finishFold(manager, rows) {
  const [, record] = rows.findLast(([, message]) => isRecord(message)) ?? [];
  const removes = new Set(record?.details?.removes);
  const left = rows.filter(([id]) => removes.has(id));
  for (const [id] of left) manager.appendContextEdit(id, null);
  return left.length > 0;
}

function isRecord(message) {
  return message.role === "custom" && message.customType === RECORD;
}
