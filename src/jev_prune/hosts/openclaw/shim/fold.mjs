// A fold in OpenClaw's transcript, which lets a plugin replace a message but not add or remove one.
//
// A folded message stays, marked as left out of the context, so OpenClaw's cap on history no longer
// counts it. The last of them gives its place to the record, which carries it. A rewind therefore
// either keeps the record with all that it stands for, or loses it and leaves marks to be undone.

import { createHash } from "node:crypto";
import { identity } from "./messages.mjs";

const RECORD = "jev-prune";
const MARK = { excludeFromContext: true, jevPruneFolded: true };
const SMALL_DETAILS = 1000;

export function recordOf(text, timestamp) {
  return { role: "custom", customType: RECORD, content: text, display: false, timestamp };
}

export function isRecord(message) {
  return message.role === "custom" && message.customType === RECORD;
}

export function isFolded(message) {
  return message.jevPruneFolded === true;
}

/** A stored message as it was before any fold. */
export function unfolded(message) {
  if (isRecord(message)) return message.details.carries;
  if (!isFolded(message)) return message;
  const { excludeFromContext, jevPruneFolded, ...original } = message;
  return original;
}

/** Stored messages as the model is to see them: the record first, without the notes it hides. */
export function arranged(messages) {
  const records = messages.filter(isRecord);
  if (records.length === 0) return messages;
  const edge = messages.findLastIndex(isRecord);
  const end = messages.findIndex((message, index) => index > edge && !isNote(message));
  const hidden = records.flatMap((record) => record.details?.hides ?? []);
  const isHidden = (message, index) =>
    isNote(message) && (end < 0 || index < end) && take(hidden, digest(message));
  const rest = messages.filter((message, index) => !isRecord(message) && !isHidden(message, index));
  const first = rest[0]?.role === "compactionSummary" ? 1 : 0;
  const bare = records.map(({ content, timestamp }) => recordOf(content, timestamp));
  return rest.toSpliced(first, 0, ...bare);
}

/**
 * What `rewriteTranscriptEntries` needs to turn a branch whose context is `stored` into one whose
 * context is `wanted`. Throws if a fold cannot be written whole.
 */
export function replacements(branch, stored, wanted) {
  const inContext = new Set(stored.map(identity));
  const entries = branch.filter(
    ({ message }) => message && (isFolded(message) || inContext.has(identity(message))),
  );
  const forms = new Map(entries.map((entry) => [entry, unfolded(entry.message)]));
  const places = Map.groupBy(entries, (entry) => identity(forms.get(entry)));
  const kept = new Set();
  for (const message of wanted.filter((one) => !isRecord(one))) {
    const found = places.get(identity(message)) ?? [];
    for (const entry of found) kept.add(entry);
    if (found.length === 1) forms.set(found[0], edited(forms.get(found[0]), message));
    else if (!found.length && isDialogue(message)) throw new Error("a message has no entry");
  }

  const gone = entries.filter((entry) => !kept.has(entry));
  const records = wanted.filter(isRecord);
  for (const entry of gone) {
    const stays = records.some(({ content }) => content === entry.message.content);
    forms.set(entry, stays ? entry.message : { ...forms.get(entry), ...MARK });
  }
  const added = records.find(({ content }) => !gone.some((e) => e.message.content === content));
  if (added) {
    const carrier = gone.at(-1);
    if (!carrier || isRecord(forms.get(carrier))) throw new Error("the record has no entry");
    const carries = unfolded(carrier.message);
    const details = { carries, hides: hiddenNotes(stored, wanted) };
    forms.set(carrier, { ...recordOf(added.content, carries.timestamp), details });
  }
  return entries
    .filter((entry) => JSON.stringify(forms.get(entry)) !== JSON.stringify(entry.message))
    .map((entry) => ({ entryId: entry.id, message: forms.get(entry) }));
}

/** A stored message with the content that the model is to see. What the user wrote never changes. */
function edited(original, { role, content, toolCallId }) {
  if (role === "assistant") return { ...original, content };
  if (role !== "toolResult") return original;
  // An undo brings a step back as it was sent, with the punctuation gone from its ids.
  const result = { ...original, toolCallId };
  if (JSON.stringify(content) === JSON.stringify(original.content)) return result;
  // `details` often holds the output a second time. The entry on the old branch keeps it.
  const { details, ...rest } = result;
  return { ...(JSON.stringify(details ?? "").length < SMALL_DETAILS ? result : rest), content };
}

/** OpenClaw's own notes to the model are entries that no plugin can replace. */
function hiddenNotes(stored, wanted) {
  const shown = wanted.filter(isNote).map(digest);
  const notes = stored.filter(isNote).map(digest);
  return notes.filter((note) => !take(shown, note));
}

function isNote(message) {
  return message.role === "custom" && !isRecord(message);
}

function isDialogue({ role }) {
  return ["user", "assistant", "toolResult"].includes(role);
}

function digest({ content }) {
  return createHash("sha256").update(JSON.stringify(content)).digest("base64url").slice(0, 8);
}

/** Remove one `item` from `list`, and say whether there was one. */
function take(list, item) {
  const index = list.indexOf(item);
  if (index >= 0) list.splice(index, 1);
  return index >= 0;
}
