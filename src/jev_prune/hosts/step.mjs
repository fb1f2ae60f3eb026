// What every JavaScript shim does with the bridge. No imports: some hosts' sandboxes have no Node.
//
// `shim` supplies, each possibly async:
//   call(request)   the bridge's reply; throws if there is none
//   snapshot()      the conversation as it is now
//   apply(reply)    put its `edits`, `drop_thinking`, `remove` and `insert` into effect
//   ask(question)   the chosen label, null if dismissed, or NOBODY
//   notify(text, level)   show the user a line; `level` is "info", "warning" or "error"
//
// Nothing here throws, because hosts answer a throwing hook with a summary.

/** What `ask` returns if the host turns out to have nobody to ask. */
export const NOBODY = Symbol("nobody to ask");

/** What may follow `/prune`, for hosts that describe or complete a command. */
export const USAGE = "[undo | status | pin PATH|TOOL | focus WORDS]";

/**
 * Check the budget, asking as often as Python says to. Returns the last reply, already applied and
 * its notice shown, so its `action` is never "ask". After a failure the reply has `failed`, and
 * its action is "pause" if the context is known to be full.
 */
export async function step(shim, { trigger = null, canAsk = true } = {}) {
  let fields = { trigger, can_ask: canAsk };
  let full = trigger !== null;
  let pruned = false;
  try {
    for (;;) {
      const reply = await exchange(shim, { op: "step", ...fields });
      pruned ||= reply.pruned;
      if (reply.action !== "ask") return { ...reply, pruned };
      full = true;
      const answer = (await shim.ask(reply.question)) ?? null;
      fields =
        answer === NOBODY
          ? { trigger, can_ask: false }
          : { trigger, can_ask: true, episode: reply.episode, answer };
    }
  } catch (error) {
    return fail(shim, error, full);
  }
}

/**
 * A step for a host that can compact only when it finds the context full by its own count. A
 * standing answer may prune now; a question, a pause or a summary waits for the host's trigger.
 */
export async function early(shim) {
  const call = async (request) => {
    const reply = await shim.call({ ...request, trigger: null, can_ask: true });
    return reply.action === "continue" ? reply : { ...reply, action: "continue", notice: "" };
  };
  return perform({ ...shim, call }, "step");
}

/** Run an op that takes a snapshot and asks nothing. Returns the reply, as `step` does. */
export async function perform(shim, op, fields = {}) {
  try {
    return await exchange(shim, { op, ...fields });
  } catch (error) {
    return fail(shim, error, false);
  }
}

/** Run `/prune` with the text that the user typed after it. The notice may have several lines. */
export async function command(shim, text = "") {
  return perform(shim, "command", { text });
}

/**
 * Call at the start of a session, with `call`, `notify` and the session's `project` folder. Tells
 * the user at once if nothing can be pruned: because of Python, or of `obstacle`, which the shim
 * found in its host. Returns the reply to "hello", or one that has `failed`.
 */
export async function greet(shim, host, obstacle = "") {
  try {
    const reply = await shim.call({ op: "hello", host, project: shim.project });
    const problem = reply.error || obstacle;
    if (problem) throw new Error(problem);
    if (reply.notice) await shim.notify(reply.notice, "warning");
    return reply;
  } catch (error) {
    const notice = `jev-prune cannot prune: ${causeOf(error)}. Run \`jev-prune doctor\`.`;
    return refuse(shim, notice, "continue");
  }
}

async function exchange(shim, request) {
  const reply = await shim.call({ ...(await shim.snapshot()), ...request });
  if (reply.error) throw new Error(reply.error);
  await shim.apply(reply);
  if (reply.notice) await shim.notify(reply.notice, reply.action === "pause" ? "warning" : "info");
  return reply;
}

function causeOf(error) {
  return String(error?.message ?? error).replace(/\.$/, "");
}

function fail(shim, error, full) {
  const cause = causeOf(error);
  const state = full ? " The context is full, so the task is paused; /compact still works." : "";
  const notice = `jev-prune failed: ${cause}.${state} Run \`jev-prune doctor\`.`;
  return refuse(shim, notice, full ? "pause" : "continue");
}

async function refuse(shim, notice, action) {
  try {
    await shim.notify(notice, "error");
  } catch {
    // The screen may be gone too. The caller still has the notice.
  }
  const unchanged = { edits: [], drop_thinking: [], remove: [], insert: [] };
  return { action, failed: true, notice, pruned: false, ...unchanged };
}
