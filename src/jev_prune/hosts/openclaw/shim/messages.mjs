// Pure functions over OpenClaw's messages, which have the bridge's "pi" format.

/** The same for a stored message and its assembled copy, whose call id has lost its punctuation. */
export function identity({ role, timestamp, toolCallId = "" }) {
  return `${role} ${timestamp} ${toolCallId.replace(/[^A-Za-z0-9]/g, "")}`;
}

/** Whether the model is sent this message. OpenClaw also stores notices that only people see. */
export function forModel(message) {
  return !(message.role === "assistant" && message.provider === "openclaw");
}

/** A reply with the text and calls of its `stored` form. Its thinking stays as it is. */
export function withWordsOf(stored, reply) {
  const isWords = ({ type }) => type !== "thinking";
  const words = stored.content.filter(isWords);
  if (words.length !== reply.content.filter(isWords).length) return reply;
  return { ...reply, content: reply.content.map((one) => (isWords(one) ? words.shift() : one)) };
}

/** An output as the bridge gives it, as a result's content. */
export function toContent({ text, attachments = [] }) {
  const images = attachments.map(({ media_type, data }) => ({
    type: "image",
    mimeType: media_type,
    data,
  }));
  return text || !images.length ? [{ type: "text", text }, ...images] : images;
}

/** The messages that a bridge reply changes, by index. The given ones are left as they are. */
export function changes(messages, { edits = [], drop_thinking: thinking = [] }) {
  const changed = new Map();
  for (const edit of edits) {
    changed.set(edit.at[0], { ...messages[edit.at[0]], content: toContent(edit) });
  }
  for (const [index, addresses] of Map.groupBy(thinking, (at) => at[0])) {
    const dropped = new Set(addresses.map((at) => at[1]));
    const content = messages[index].content.filter((_, block) => !dropped.has(block));
    changed.set(index, { ...messages[index], content });
  }
  return changed;
}
