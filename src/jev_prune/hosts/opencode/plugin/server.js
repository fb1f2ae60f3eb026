// jev-prune in OpenCode 1's server. `jev-prune install opencode` copies this folder and adds the .mjs
// files.
//
// A compaction cannot be cancelled once OpenCode has queued it, so this plugin turns automatic
// compaction off and checks the budget itself before each request. It does that in memory only:
// if the plugin does not load, OpenCode is as it always was.

import { isMainThread } from "node:worker_threads";
import { Bridge } from "./bridge.mjs";
import { decode, encode, needsDialog, Terminals } from "./dialog.js";
import { overflowed } from "./history.js";
import launch from "./launch.mjs";
import recall from "./recall.mjs";
import { DESCRIPTION, HOST, once, recalled, Run, Runs } from "./runs.js";
import { fetched, identity, infoOf, Session } from "./session.js";
import { autoCompactionBefore } from "./settings.js";
import { command, greet, perform } from "./step.mjs";

// Beside the terminal interface, the server runs in a worker and has no standard error of its own.
const HAS_CONSOLE = isMainThread;
// `opencode run` exits as soon as its session is idle.
const ONE_RUN = isMainThread && process.argv.slice(2).find((a) => a[0] !== "-") === "run";

async function server({ client, directory }) {
  const bridge = new Bridge(launch);
  const terminals = new Terminals((message) => client.tui.publish({ body: encode(message) }));
  const host = {
    client,
    providers: once(async () => (await fetched(client.config.providers())).providers),
    agents: once(() => fetched(client.app.agents())),
  };
  const runs = new Runs();
  const memories = new Map(); // By session: the last `fold`, which outlasts Python, and `prunedAt`.
  const refused = new Map(); // By session: the run that is ending in an overflow.
  // What a request holds besides messages, as last seen. It counts until the provider gives usage.
  const tools = new Map();
  let system = "";
  let commandName, nativeAuto;
  let off = false;

  /** The setting covers every session, so consent lifts it only while no other one is running. */
  function setAutoCompaction() {
    const consented = runs.size > 0 && [...runs.values()].every((run) => run.compactionQueued);
    const auto = off || consented ? nativeAuto : false;
    host.config.compaction = { ...host.config.compaction, auto };
  }

  /** A failure is left for the next step to report. */
  async function readSetting() {
    const reply = await bridge.call({ op: "hello" }).catch(() => {});
    if (reply) off = reply.when_full === "off";
    setAutoCompaction();
  }

  async function notify(message, variant, run) {
    if (run && !run.isNews(message, variant)) return;
    if (HAS_CONSOLE) console.error(message);
    if (terminals.present && needsDialog(message)) return terminals.report(message, variant);
    await client.tui.showToast({ body: { message, variant, duration: 8000 } }).catch(() => {});
  }

  /** What step.mjs needs. The session is opened in there, where a failure is reported. */
  function shim(id, run, open) {
    const overhead = { system, tools: [...tools.values()].join("\n") };
    const unsaved = ({ message }) =>
      notify(`jev-prune: pruned, but OpenCode did not store it: ${message}.`, "warning", run);
    return {
      call: bridge.call,
      snapshot: async () => ({ ...(await open()).snapshot(), ...overhead }),
      async apply(reply) {
        const session = await open();
        const prunedAt = reply.pruned ? Date.now() : memories.get(id)?.prunedAt;
        memories.set(id, { fold: session.foldOf(reply), prunedAt });
        await session.apply(reply, unsaved);
      },
      ask: (question) => terminals.ask(id, question, run.signal),
      notify: (text, level) => notify(text, level, run),
    };
  }

  async function beforeRequest(session, run) {
    const { id, parentID } = session.info;
    const trigger = off ? null : session.trigger(memories.get(id)?.prunedAt);
    const attended = terminals.present && !parentID;
    const reply = await run.check(shim(id, run, () => session), { trigger, canAsk: attended });
    if (reply && !reply.failed) off = reply.action === "native";
    if (reply?.action !== "compact") return;
    // Only stopping the run keeps this request from going out, but that would also end a script's
    // call or a sub-agent. There the request goes first, as it would have without this plugin.
    // So it does straight after a summary, or summaries could follow one another for ever.
    const { model } = session.user;
    if (attended && !session.justCompacted) return stopAndCompact(id, model, true);
    const queued = new Promise((resolve) => (run.onQueued = resolve));
    await Promise.race([queued, compact(id, model, true)]);
  }

  /** OpenCode's own compaction. With `auto` the task then goes on, and this waits for its end. */
  async function compact(id, { providerID, modelID }, auto) {
    const body = { providerID, modelID, auto };
    await fetched(client.session.summarize({ path: { id }, body })).catch(({ message }) =>
      notify(`jev-prune: the compaction failed: ${message}.`, "error"),
    );
  }

  async function stopAndCompact(id, model, auto) {
    await client.session.abort({ path: { id } });
    compact(id, model, auto);
  }

  /** An overflow ends the run. A message with no parts starts another, unseen by the model. */
  async function resume({ id: failed, sessionID: id, parentID: messageID }, run) {
    if (ONE_RUN) return notify("jev-prune: to prune and go on, run again with --continue.", "info");
    // A sub-agent's parent has already been told that it failed, and how to resume it.
    const { parentID } = await infoOf(client, id);
    const { info } = await fetched(client.session.message({ path: { id, messageID } }));
    const { agent, model, format } = info;
    if (run.compactionQueued) return stopAndCompact(id, model, !parentID);
    if (parentID) return;
    const body = { agent, model, variant: model.variant, system: info.system, format, parts: [] };
    const prompt = () => fetched(client.session.prompt({ path: { id }, body }));
    // The first call may only have joined the run that was ending.
    if ((await prompt()).info.id === failed) await prompt();
  }

  return {
    async config(config) {
      host.config = config;
      nativeAuto = autoCompactionBefore()?.was_on || config.compaction?.auto;
      commandName = config.command?.prune ? "jev-prune" : "prune";
      const ours = { template: "", description: DESCRIPTION };
      config.command = { ...config.command, [commandName]: ours };
      allowRecallInExplore(config);
      setAutoCompaction();
      terminals.look();
      readSetting(); // Not awaited: it also has Python ready by the first request.
    },

    async event({ event }) {
      const { sessionID: id, info, part } = event.properties;
      const message = decode(event);
      const isArrival = message.kind === "here" && !terminals.present;
      terminals.receive(message);
      if (isArrival) greet({ call: bridge.call, notify, project: directory }, HOST);
      if (event.type === "session.error" && overflowed(event.properties) && !off) {
        refused.set(id, runs.get(id));
      } else if (event.type === "message.updated" && info.time.completed && overflowed(info)) {
        const run = refused.get(info.sessionID);
        refused.delete(info.sessionID);
        if (run) await resume(info, run).catch(() => {});
      } else if (part?.type === "compaction" && runs.get(part.sessionID)?.onQueued) {
        const run = runs.get(part.sessionID);
        run.onQueued();
        Object.assign(run, { compactionQueued: true, onQueued: undefined });
      } else if (event.type === "session.idle") {
        runs.end(id);
        setAutoCompaction();
      } else if (event.type === "session.deleted") {
        memories.delete(info.id);
      }
    },

    async "chat.message"({ sessionID }) {
      runs.of(sessionID).info = undefined;
      setAutoCompaction();
      if (off) await readSetting();
    },

    async "experimental.chat.messages.transform"(_, { messages }) {
      const id = messages[0]?.info.sessionID;
      if (!id) return;
      const run = runs.of(id);
      run.checked = true;
      try {
        // A summary's request lacks the newest messages, without which a fold is not recognised.
        const open = run.compacting ?? (() => Session.open(host, id, { messages, info: run.info }));
        const session = await open();
        run.info = session.info; // Fetching it would be half the cost of a step.
        if (!run.compacting) await beforeRequest(session, run);
        messages.splice(0, Infinity, ...session.project(messages, memories.get(id)?.fold));
      } catch ({ message }) {
        await notify(`jev-prune failed: ${message}. /compact still works.`, "error", run);
      }
      setAutoCompaction();
    },

    async "experimental.session.compacting"({ sessionID: id }) {
      const open = once(() => Session.open(host, id));
      const run = Object.assign(runs.of(id), { compacting: open, compactionQueued: false });
      setAutoCompaction();
      const { failed } = await perform(shim(id, run, open), off ? "project" : "archive");
      if (!failed && !off) await (await open()).sign().catch(() => {});
    },

    async "experimental.chat.system.transform"(_, output) {
      // Titles and summaries have short prompts of their own.
      const text = output.system.join("\n");
      if (text.length > system.length) system = text;
    },

    // The last stop before a request. An error here sends nothing, reaches every kind of client with
    // its text, and makes `opencode run` exit 1.
    async "chat.params"({ sessionID, agent, message }) {
      const run = runs.get(sessionID);
      if (agent === "compaction" && run) run.compacting = undefined;
      if (agent !== message.agent || !run) return;
      if (run.paused) throw new Error(run.paused);
      if (run.checked || off) return;
      const gone = "jev-prune cannot see this OpenCode's requests, so nothing prunes or compacts";
      await notify(`${gone} by itself. Use /compact, or uninstall it.`, "error", run);
    },

    async "command.execute.before"({ command: name, sessionID: id, arguments: text }) {
      if (name !== commandName) return;
      const open = once(() => Session.open(host, id));
      const { notice } = await command(shim(id, new Run(), open), text);
      // Nothing else keeps a command from starting a model turn.
      throw new Error(notice);
    },

    async "tool.definition"({ toolID }, definition) {
      // OpenCode would make every argument required.
      if (toolID === recall.name) definition.jsonSchema = recall.parameters;
      tools.set(toolID, definition.description);
    },

    tool: {
      [recall.name]: {
        description: recall.description,
        args: recall.parameters.properties,
        async execute(args, { sessionID: id }) {
          const caller = identity(await infoOf(client, id));
          const { text, files } = await recalled(bridge.call, caller, args);
          return { output: text, attachments: files.map((file) => ({ type: "file", ...file })) };
        },
      },
    },

    async dispose() {
      runs.endAll();
      bridge.close();
    },
  };
}

/** The built-in `explore` agent is denied each tool it does not list. The user's rules stand. */
function allowRecallInExplore(config) {
  if (config.permission?.[recall.name] || config.permission?.["*"] === "deny") return;
  const explore = config.agent?.explore;
  const permission = { [recall.name]: "allow", ...explore?.permission };
  config.agent = { ...config.agent, explore: { ...explore, permission } };
}

// OpenCode 2 loads this file too, and wants a `setup`. Its own plugin is in v2/.
export default { id: "jev-prune-v1", server, setup() {} };
