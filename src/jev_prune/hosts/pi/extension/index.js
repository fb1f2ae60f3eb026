// jev-prune in Pi. `jev-prune install pi` copies this folder and adds the .mjs files.
//
// The question comes at `turn_end`, just before Pi's own check, so after a prune no compaction even
// starts. `session_before_compact` guards the other ways in: a new prompt, the end of a run, an
// overflow. Pi summarises if that handler throws, so it only calls what cannot throw.

import { isContextOverflow } from "@earendil-works/pi-ai";
import { Bridge } from "./bridge.mjs";
import { withRecordFirst } from "./fold.js";
import { blocks, budget, currentRows, history, identity, obstacle } from "./history.js";
import launch from "./launch.mjs";
import recall from "./recall.mjs";
import { USAGE, command, early, greet, perform, step } from "./step.mjs";

export default function (pi) {
  const bridge = new Bridge(launch);
  let run = {}; // What has been decided since the user last spoke.
  let isClosed = false;
  let greeting; // Until the first request.

  const shim = (ctx, { pending, signal = ctx.signal } = {}) => ({
    ...history(pi, ctx, pending),
    call: bridge.call,
    ask: ({ title, choices }) => ctx.ui.select(title, choices, { signal }),
    notify: (text, level) => notify(ctx, text, level),
  });

  function notify(ctx, text, level) {
    if (ctx.hasUI) ctx.ui.notify(text, level);
    else console.error(text);
  }

  function pause(ctx, why) {
    notify(ctx, `jev-prune: paused. ${why}.`, "warning");
    run.action = "pause";
  }

  /** Sets `run.action`, unless an earlier answer still stands. */
  async function decide(ctx, trigger, options) {
    if (run.action === "pause" || run.action === "compact") return {};
    const reply = await step(shim(ctx, options), { trigger, canAsk: ctx.hasUI });
    run.action = reply.action;
    if (run.action === "compact" && pi.getSettings().compaction?.enabled === false) {
      pause(ctx, "Pi's auto-compaction is off. Run /compact");
    }
    return reply;
  }

  async function beforeRequest(ctx, pending) {
    run.failed ||= (await greeting)?.failed;
    greeting = undefined;
    const { window, full } = budget(pi, ctx);
    if (full) {
      await decide(ctx, "threshold", { pending });
    } else if (window && run.action !== "pause" && !run.failed) {
      // A broken Python costs one message and one time-out, not one at every step.
      run.failed = (await early(shim(ctx, { pending }))).failed;
    }
  }

  pi.on("before_agent_start", (event, ctx) => beforeRequest(ctx, [event.prompt ?? ""]));

  pi.on("turn_end", async (event, ctx) => {
    const refused = event.outcome === "error" && isContextOverflow(event.message);
    run.overflowed = refused ? event.messageEntryId : undefined;
    const goesOn = event.toolResults.length > 0 || ctx.hasPendingMessages();
    if (goesOn && event.outcome === "completed" && !ctx.signal?.aborted) await beforeRequest(ctx);
  });

  pi.on("session_before_compact", async ({ reason, willRetry, signal }, ctx) => {
    if (reason === "manual") return void (await perform(shim(ctx), "archive"));
    run.overflowed = undefined;
    await decide(ctx, reason, { signal });
    if (run.action === "compact" || run.action === "native") return void (run.action = undefined);
    run.retry = willRetry;
    return { cancel: true };
  });

  pi.on("session_compact", async (_, ctx) => void (await perform(shim(ctx), "project")));

  // After an overflow with no summary, Pi ends the run as if the task were done. Going on either
  // sends the pruned request, or turns the pause into the abort that a script can see.
  pi.on("agent_before_settle", async (event, ctx) => {
    const { overflowed, retry } = run;
    run.overflowed = run.retry = undefined;
    if (retry) return { continue: true };
    if (!overflowed) return;
    // Pi has not reported this one: auto-compaction is off, or it sees too little to summarise.
    const { pruned } = await decide(ctx, "overflow");
    if (run.action === "compact") pause(ctx, "Pi did not start its compactor. Try /compact");
    if (!pruned && run.action !== "pause") return;
    const omitted = { type: "context_edit", targetId: overflowed, replacement: null };
    return { entries: [...event.entries, omitted], continue: true };
  });

  // The last stop before a request. Aborting here keeps the user's prompt, and makes `pi -p` exit 1.
  pi.on("context", (_, ctx) => {
    if (run.action === "pause") ctx.abort();
  });

  pi.on("context_with_system", ({ messages }) => ({ messages: withRecordFirst(messages) }));

  pi.on("agent_settled", () => {
    run = {};
  });

  pi.on("session_start", (_, ctx) => {
    isClosed = false;
    // One run without this extension records the tool as removed, for good.
    const active = pi.getActiveTools();
    const allowed = pi.getAllTools().some(({ name }) => name === recall.name);
    if (allowed && !active.includes(recall.name)) pi.setActiveTools([...active, recall.name]);
    if (!obstacle(ctx)) currentRows(ctx.sessionManager); // Finishes a fold that a kill cut short.
    // Not awaited, so that Pi starts at once. It also has Python ready by the first request.
    const say = (text, level) => isClosed || notify(ctx, text, level);
    greeting = greet({ call: bridge.call, notify: say, project: ctx.cwd }, "pi", obstacle(ctx));
  });

  pi.on("session_shutdown", () => {
    isClosed = true;
    bridge.close();
  });

  pi.registerCommand("prune", {
    description: `Free room in the context, with no summary ${USAGE}`,
    async handler(text, ctx) {
      await ctx.waitForIdle();
      await command(shim(ctx), text);
    },
  });

  pi.registerTool({
    ...recall,
    label: "Recall",
    async execute(_id, args, _signal, _onUpdate, ctx) {
      const reply = await bridge.call({ op: "recall", ...identity(ctx), arguments: args });
      if (reply.is_error) throw new Error(reply.text);
      return { content: blocks(reply), details: undefined };
    },
  });
}
