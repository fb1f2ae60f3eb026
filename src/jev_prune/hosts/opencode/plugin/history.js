// How a prune is kept in OpenCode's messages.
//
// A pruned tool part keeps its whole output. It gains the excerpt, in its metadata, and OpenCode's
// own `time.compacted`. With this plugin the model is shown the excerpt. Without it, and so without
// a way to recall, the model is shown OpenCode's usual stub and never a dead marker.
//
// Each mark has a `tip`: when the session's newest message was made. Forks keep that, unlike ids.

const MARK = "jev_prune";

const markOf = (part) => (part.type === "tool" ? part.state.metadata?.[MARK] : undefined);

export const isDropped = (part) => part.type === "reasoning" && Boolean(part.metadata?.[MARK]);

/** The part as the model is to see it. */
export function shown(part) {
  const mark = markOf(part);
  if (!mark) return part;
  const { compacted, ...time } = part.state.time;
  const content =
    part.state.status === "error"
      ? { error: mark.excerpt }
      : { output: mark.excerpt, attachments: [], time };
  return { ...part, state: { ...part.state, ...content } };
}

/** The tool part with `excerpt` to be shown for its output, or whole again if that is null. */
export function withExcerpt(part, excerpt, now, tip) {
  const { [MARK]: _, ...metadata } = part.state.metadata ?? {};
  const { compacted, ...time } = part.state.time;
  if (excerpt !== null) {
    metadata[MARK] = { excerpt, time: now, tip };
    if (part.state.status === "completed") time.compacted = now;
  }
  return { ...part, state: { ...part.state, metadata, time } };
}

/** Thinking with its signature put aside, which OpenCode leaves out even without this plugin. */
export function dropped(part, tip) {
  return isDropped(part) ? part : { ...part, metadata: { [MARK]: { aside: part.metadata, tip } } };
}

/** Whether the part was marked for messages that a revert, or a fork from further back, took away. */
export function isOrphaned(part, tips) {
  const tip = (isDropped(part) ? part.metadata[MARK] : markOf(part))?.tip;
  return tip !== undefined && !tips.has(tip);
}

export function unmarked(part) {
  if (part.type === "tool") return withExcerpt(part, null);
  return isDropped(part) ? { ...part, metadata: part.metadata[MARK].aside } : part;
}

/** OpenRouter's SDK keeps a second copy of a reply's thinking on its calls, and would send that. */
export const repeatsThinking = (part) =>
  part.type === "tool" && Boolean(part.metadata?.openrouter?.reasoning_details?.length);

export function withoutThinking(part) {
  const { openrouter, ...metadata } = part.metadata ?? {};
  return { ...part, metadata };
}

/** The part for the bridge: in the same place, but without what only OpenCode's screen uses. */
export function described(part) {
  if (isDropped(part)) return { type: "dropped" };
  if (part.state?.status !== "completed") return part;
  return { ...part, state: { ...part.state, metadata: undefined } };
}

/** The newest message that passes `test`. After a compaction, that need not be the last. */
export function newest(messages, test) {
  const order = (a, b) => a.time.created - b.time.created || (a.id > b.id ? 1 : -1);
  return messages
    .map(({ info }) => info)
    .filter(test)
    .sort(order)
    .at(-1);
}

export const overflowed = (info) => info.error?.name === "ContextOverflowError" && !info.summary;

/** Why OpenCode itself would compact now, or null. What it saw before a prune no longer counts. */
export function trigger(messages, { providerID, modelID }, limit, prunedAt = 0) {
  const reply = newest(messages, (info) => info.finish);
  const since = (part) => markOf(part)?.time >= reply.time.created;
  if (!reply || reply.summary || messages.some(({ parts }) => parts.some(since))) return null;
  if (prunedAt >= reply.time.created) return null; // A fold leaves no mark.
  if (overflowed(reply)) {
    return reply.providerID === providerID && reply.modelID === modelID ? "overflow" : null;
  }
  const { total, input, output, cache } = reply.tokens;
  return limit && (total || input + output + cache.read + cache.write) >= limit ? "threshold" : null;
}

/** From all of a session's messages, those that its next request would hold, in that order. */
export function inContext(all, revert) {
  const place = (id) => all.findIndex(({ info }) => info.id === id);
  const undone = place(revert?.messageID);
  const messages = undone < 0 ? all : all.slice(0, undone);
  const request = ({ parentID }) => all[place(parentID)]?.parts.find((p) => p.type === "compaction");
  const summary = messages.findLastIndex(
    ({ info }) => info.summary && info.finish && !info.error && request(info),
  );
  if (summary < 0) return messages;
  const asked = place(messages[summary].info.parentID);
  const tail = place(request(messages[summary].info).tail_start_id);
  const kept = tail < 0 ? [] : messages.slice(tail, asked);
  return [...messages.slice(asked, summary + 1), ...kept, ...messages.slice(summary + 1)];
}
