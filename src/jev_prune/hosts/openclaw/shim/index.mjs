// The plugin: a context engine, the recall tool, /prune, and a self-check for `jev-prune doctor`.

import { Bridge } from "./bridge.mjs";
import { createEngine } from "./engine.mjs";
import { hookAgentLoop, sessionManager } from "./internals.mjs";
import launch from "./launch.mjs";
import { toContent } from "./messages.mjs";
import tool from "./recall.mjs";
import { Session } from "./session.mjs";
import { command, USAGE } from "./step.mjs";
import { Turn } from "./turn.mjs";
import { noteOrigin } from "./user.mjs";

export default {
  id: "jev-prune",
  register(api) {
    const bridge = new Bridge(launch);
    api.lifecycle?.onDispose?.(() => bridge.close());
    api.registerContextEngine("jev-prune", (context) => createEngine(api, bridge, context));
    api.registerTool((context) => recallTool(bridge, context), { name: tool.name });
    api.registerCommand({
      name: "prune",
      description: `Free room in the context without a summary ${USAGE}`,
      acceptsArgs: true,
      handler: async (context) => ({ text: await prune(api, bridge, context) }),
    });
    api.on("before_message_write", hideCommand);
    const check = { name: "jev-prune", description: "Report whether jev-prune can work" };
    api.registerCli(({ program }) => program.command(check.name).action(() => report(bridge)), {
      descriptors: [{ ...check, hasSubcommands: false }],
    });
  },
};

/** Made for each attempt, and bound to its session: the model cannot name another. */
function recallTool(bridge, context) {
  const session = Session.find(context.config, context);
  noteOrigin(context);
  return {
    ...tool,
    label: "Recall",
    // Otherwise it is hidden behind OpenClaw's tool search.
    catalogMode: "direct-only",
    async execute(_id, args) {
      const reply = await bridge.call({ op: "recall", ...session?.names, arguments: args });
      if (reply.is_error) throw new Error(reply.text);
      return { content: toContent(reply), details: {} };
    },
  };
}

async function prune(api, bridge, context) {
  const session = Session.find(context.config, context);
  if (!session) return "jev-prune does not prune this session.";
  const turn = new Turn(api, bridge, session);
  // The command's reply is the notice.
  const shim = { ...turn.storedShim(), notify() {} };
  return (await command(shim, context.args)).notice;
}

/** OpenClaw stores a command as a user message, and would send it to the model with the next. */
function hideCommand({ message }) {
  const text = message.role === "user" && (message.content?.[0]?.text ?? message.content);
  if (typeof text !== "string" || !/^\/prune(\s|$)/i.test(text.trim())) return undefined;
  return { message: { ...message, excludeFromContext: true } };
}

async function report(bridge) {
  const needs = [bridge.call({ op: "hello" }), sessionManager()];
  const problem = await Promise.all(needs).then(() => null, (error) => error.message);
  console.log(JSON.stringify({ problem, hooked: await hookAgentLoop() }));
}
