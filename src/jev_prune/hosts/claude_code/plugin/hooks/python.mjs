// The client side of docs/bridge.md, for hooks, which have no Node. One Python per request.

import launch from "./launch.mjs";

const DEFAULT_SECONDS = 60;

/** Resolves to the reply. Rejects, naming the cause, on an `error` reply or with no reply. */
export async function call($, request) {
  const chosen = Number(await $.env.get("JEV_PRUNE_BRIDGE_TIMEOUT"));
  const seconds = chosen > 0 ? chosen : DEFAULT_SECONDS;
  // Of the host's three ways to start a process, only this one carries megabytes both ways.
  const input = `${JSON.stringify(request)}\n`;
  const child = $.process.spawn({ argv: launch.command, env: launch.env, input });
  let timer;
  const deadline = new Promise((_, reject) => {
    const giveUp = () => reject(new Error(`Python did not answer in ${seconds} seconds`));
    timer = $.clock.after(seconds * 1000, giveUp);
  });
  try {
    const reply = await Promise.race([replyOf(child), deadline]);
    if (reply.error) throw new Error(reply.error);
    return reply;
  } finally {
    timer.cancel();
    child.return().catch(() => {}); // Safe at any moment: the store commits whole or not at all.
  }
}

async function replyOf(child) {
  const said = { stdout: "", stderr: "" };
  try {
    for await (const { stream, text } of child) said[stream] += text;
  } catch (error) {
    throw new Error(`Python could not be started (${error.message})`);
  }
  if (said.stdout.endsWith("}\n")) return JSON.parse(said.stdout);
  const { code, signal } = await child.result;
  const last = said.stderr.trim().split("\n").pop();
  throw new Error(`Python stopped (${signal ?? `status ${code}`})${last ? `: ${last}` : ""}`);
}
