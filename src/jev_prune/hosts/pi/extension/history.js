// Pi's session as the bridge sees it, and the bridge's edits as Pi's own `context_edit` entries.

import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { finishFold, withRecordFirst, writeFold } from "./fold.js";
import launch from "./launch.mjs";
import recall from "./recall.mjs";

const DEFAULT_RESERVE = 16384;
const parents = new Map();

export function identity(ctx) {
  const { id, parentSession: file } = ctx.sessionManager.getHeader();
  if (!parents.has(id)) {
    // A fork names its parent by path, and that file may have been deleted since.
    const header = file && existsSync(file) && readFileSync(file, "utf8").split("\n", 1)[0];
    parents.set(id, header ? JSON.parse(header).id : undefined);
  }
  return { host: "pi", session: id, parent: parents.get(id), project: ctx.cwd };
}

/** Pi's own count and limit: when `full`, it is about to compact, unless that is switched off. */
export function budget(pi, ctx) {
  const { compaction } = pi.getSettings();
  const override = compaction?.modelOverrides?.[`${ctx.model?.provider}/${ctx.model?.id}`];
  const reserve = override?.reserveTokens ?? compaction?.reserveTokens ?? DEFAULT_RESERVE;
  const { tokens, contextWindow: window } = ctx.getContextUsage() ?? {};
  const limit = Math.max(0, window - reserve);
  return { window, limit, full: tokens > limit };
}

export function blocks({ text, attachments }) {
  const images = attachments.map((a) => ({ type: "image", mimeType: a.media_type, data: a.data }));
  return [...(text || !images.length ? [{ type: "text", text }] : []), ...images];
}

/** Why this Pi cannot be pruned, or "". */
export function obstacle({ sessionManager }) {
  const needed = ["appendContextEdit", "appendCustomMessageEntry"];
  const isEditable = needed.every((name) => typeof sessionManager[name] === "function");
  return isEditable ? "" : "this version of Pi does not let an extension edit the context";
}

/** Each message that the model is to see, after the id of its entry. */
export function currentRows(manager) {
  const rows = manager
    .buildSessionProjection()
    .entries.flatMap(({ sourceEntry, messages }) => messages.map((m) => [sourceEntry.id, m]));
  if (finishFold(manager, rows)) return currentRows(manager);
  return withRecordFirst(rows, ([, message]) => message);
}

/** The `snapshot` and `apply` of step.mjs. */
export function history(pi, ctx, pending = []) {
  let rows = [];
  return {
    snapshot() {
      if (obstacle(ctx)) throw new Error(obstacle(ctx));
      rows = currentRows(ctx.sessionManager);
      // `details` is for the screen, and can be as large as the output.
      const messages = rows.map(([entry, message]) => ({ ...message, details: undefined, entry }));
      const { window, limit } = budget(pi, ctx);
      const sizes = { model: ctx.model?.id, window, limit };
      const conversation = { format: "pi", fold: "written", messages, pending };
      return { ...identity(ctx), ...conversation, ...sizes, ...tools(pi) };
    },

    apply({ action, edits, drop_thinking: dropped, remove, insert }) {
      // Any edit makes Pi count afresh, and too low. While a summary may still be chosen, Pi must
      // go on finding the context full, or it would not start one. The edits will be sent again.
      if (action !== "continue" && action !== "native") return;
      const replace = (index, content) =>
        ctx.sessionManager.appendContextEdit(rows[index][0], { content });
      for (const [index, addresses] of Map.groupBy(dropped, ([index]) => index)) {
        const gone = new Set(addresses.map(([, block]) => block));
        replace(index, rows[index][1].content.filter((_, block) => !gone.has(block)));
      }
      for (const edit of edits) replace(edit.at[0], blocks(edit));
      writeFold(ctx.sessionManager, rows.map(([id]) => id), { remove, insert });
    },
  };
}

/** What the model could recall with. `--tools` can leave our tool out, as sub-agents often do. */
function tools(pi) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const inShell =
    folders.some((folder) => existsSync(join(folder, "jev-prune"))) &&
    launch.env.JEV_PRUNE_HOME === process.env.JEV_PRUNE_HOME;
  return { tool_names: pi.getActiveTools(), recall_name: recall.name, shell_recall: inShell };
}
