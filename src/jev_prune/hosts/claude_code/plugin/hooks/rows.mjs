// The rows that replace a conversation. jev_prune.formats.claude_rows addresses edits by row.

/** The edits that a row can take. It holds only text, so an undo cannot put an image back. */
export function applicable(reply) {
  return reply.edits.filter((edit) => edit.attachments.length === 0);
}

/** `rows` with the reply applied. A row that keeps its `handle` stays as the host has it. */
export function rebuilt(rows, reply) {
  const edits = new Map(applicable(reply).map((edit) => [edit.at[0], edit]));
  const dropped = new Set(reply.drop_thinking.map(([index]) => index));
  return rows.flatMap((row, index) => {
    if (dropped.has(index)) return [];
    if (!edits.has(index)) return [row];
    const [{ tool_use_id, isError }] = row.toolResults;
    const toolResults = [{ tool_use_id, isError, text: edits.get(index).text }];
    return [{ role: "user", text: "", toolUses: [], toolResults }];
  });
}

/** A row without its second and third copies of each result, which Python does not read. */
export function slim({ role, text, toolUses, toolResults = [] }) {
  return {
    role,
    text,
    toolUses: toolUses.map(({ tool_use_id }) => ({ tool_use_id })),
    toolResults: toolResults.map(({ tool_use_id, text }) => ({ tool_use_id, text })),
  };
}
