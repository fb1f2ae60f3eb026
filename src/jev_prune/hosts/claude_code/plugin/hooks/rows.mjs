// The rows that replace a conversation. jev_prune.formats.claude_rows addresses edits by row.

import { folded, hasFold } from "./edits.mjs";

/** The edits that a row can take. It holds only text, so an undo cannot put an image back. */
export function applicable(reply) {
  return reply.edits.filter((edit) => edit.attachments.length === 0);
}

/** Whether `rebuilt` would change anything. */
export function changes(reply) {
  return applicable(reply).length > 0 || reply.drop_thinking.length > 0 || hasFold(reply);
}

/** `rows` with the reply applied. A row that keeps its `handle` stays as the host has it. */
export function rebuilt(rows, reply) {
  const edits = new Map(applicable(reply).map((edit) => [edit.at[0], edit]));
  const dropped = new Set(reply.drop_thinking.map(([index]) => index));
  const edited = rows.map((row, index) => {
    if (dropped.has(index)) return [];
    if (!edits.has(index)) return [row];
    const [{ tool_use_id, isError }] = row.toolResults;
    const toolResults = [{ tool_use_id, isError, text: edits.get(index).text }];
    return [{ role: "user", text: "", toolUses: [], toolResults }];
  });
  return folded(edited, reply, said, restored).flat();
}

function said(text) {
  return { role: "user", text, toolUses: [] };
}

/** A folded row, and then what the host had attached to it. An empty row was thinking. */
function restored({ attached = [], role, text, toolUses, toolResults }) {
  const isEmpty = !text && toolUses.length === 0 && toolResults.length === 0;
  return [...(isEmpty ? [] : [{ role, text, toolUses, toolResults }]), ...attached.map(said)];
}

/** A row without its second and third copies of each result, which nothing reads. */
export function slim({ role, text, toolUses, toolResults = [] }) {
  return {
    role,
    text,
    toolUses: toolUses.map(({ tool_use_id, tool, input }) => ({ tool_use_id, tool, input })),
    toolResults: toolResults.map(({ tool_use_id, text, isError }) => ({ tool_use_id, text, isError })),
  };
}
