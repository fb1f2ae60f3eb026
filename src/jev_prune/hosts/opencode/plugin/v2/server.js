// jev-prune in OpenCode 2's server.
//
// OpenCode checks its threshold before any plugin sees a request, and a compaction cannot be
// cancelled. So `install` turns automatic compaction off, and this plugin checks the budget itself.

import { Bridge } from "../bridge.mjs";
import launch from "../launch.mjs";
import recall from "../recall.mjs";
import { DESCRIPTION, HOST, once, Run, Runs, recalled } from "../runs.js";
import { autoCompactionBefore } from "../settings.js";
import { command, greet, NOBODY, perform } from "../step.mjs";
import { Audience } from "./audience.js";
import { Projection } from "./projection.js";
import { identity, isOverflow, isRefusal, Session } from "./session.js";

const GO_ON = "Carry on with the task, if any of it is left.";
const COMPACTING = "jev-prune: this request cannot fit, so the session is being compacted first.";
const STILL_ON = "OpenCode's own automatic compaction is on";
const AGAIN = "Run `jev-prune install opencode` again";
const RUN_ENDS = ["succeeded", "failed", "interrupted"].map((how) => `session.execution.${how}`);

class Plugin {
  #ctx;
  #audience;
  #bridge = new Bridge(launch);
  #callsOpen = 0;
  #unloaded = new AbortController();
  #runs = new Runs();
  /** By session: the last `projection`, `prunedAt`, and the last request's `setting`. */
  #memories = new Map();
  #before = autoCompactionBefore();
  #isOff = false;

  static async start(ctx) {
    const plugin = new Plugin();
    plugin.#ctx = ctx;
    plugin.#audience = await Audience.register(ctx, () => plugin.#greet());
    return plugin;
  }

  /**
   * OpenCode reloads a plugin whose files change, even in the middle of a request, and after an
   * upgrade our first call changes them. So a check that has begun is finished, unless it has to ask.
   */
  stop() {
    this.#unloaded.abort();
    if (this.#callsOpen === 0) this.#bridge.close();
  }

  #call = async (request) => {
    this.#callsOpen++;
    try {
      return await this.#bridge.call(request);
    } finally {
      this.#callsOpen--;
      if (this.#unloaded.signal.aborted) this.stop();
    }
  };

  async #greet() {
    const notify = (text, level) => this.#audience.report(undefined, text, level);
    const shim = { call: this.#call, notify, project: this.#ctx.location.directory };
    const { failed, when_full } = await greet(shim, HOST);
    if (failed || when_full === "off" || this.#before) return;
    await notify(`jev-prune: ${STILL_ON}, so it may summarise unasked. ${AGAIN}.`, "warning");
  }

  #memoryOf(id) {
    if (!this.#memories.has(id)) {
      this.#memories.set(id, { projection: new Projection(), setting: { canRecall: true } });
    }
    return this.#memories.get(id);
  }

  /** What step.mjs needs. The session is opened in there, where a failure is reported. */
  #shim(id, run, open) {
    const memory = this.#memoryOf(id);
    const { canRecall, ...overhead } = memory.setting;
    return {
      call: this.#call,
      snapshot: async () => ({ ...(await open()).snapshot(canRecall), ...overhead }),
      apply: async (reply) => {
        memory.projection = new Projection((await open()).messages, reply);
        if (reply.pruned) memory.prunedAt = Date.now();
      },
      ask: async (question) => {
        if (!(await this.#audience.attends(id))) return NOBODY;
        const ended = AbortSignal.any([run.signal, this.#unloaded.signal]);
        return this.#audience.ask(id, question, ended);
      },
      notify: (text, level) => run.isNews(text, level) && this.#audience.report(id, text, level),
    };
  }

  /** If Python fails, the last projection still holds. */
  #project(request, session) {
    const { projection, setting } = this.#memoryOf(request.sessionID);
    const messages = session.withCheckpoint(request.messages);
    request.messages = projection.make(messages, session.messages, setting.canRecall);
  }

  /** Null if the session cannot be read. The request then goes as it is. */
  async #open({ sessionID: id, model }, run) {
    try {
      return await Session.open(this.#ctx, id, model);
    } catch ({ message }) {
      run.isHopeless = true; // If it is refused, another try would be the same.
      const text = `jev-prune cannot read this session: ${message}. /compact still works.`;
      if (run.isNews(text, "error")) await this.#audience.report(id, text, "error");
      return null;
    }
  }

  async beforeRequest(request) {
    const { sessionID: id, system, tools } = request;
    const run = this.#runs.of(id);
    const memory = this.#memoryOf(id);
    memory.setting = {
      canRecall: recall.name in tools,
      system: system.map(({ text }) => text).join("\n"),
      tools: JSON.stringify(tools),
    };
    this.#audience.look(id);
    const session = await this.#open(request, run);
    if (!session) return;
    const shim = this.#shim(id, run, () => session);
    const trigger = run.wasRefused ? "overflow" : session.trigger(memory.prunedAt);
    run.wasRefused = false;
    run.isSubagent = Boolean(session.info.parentID);
    const canAsk = !run.isSubagent;
    const reply = await run.check(shim, { trigger: this.#isOff ? null : trigger, canAsk });
    // An error here sends nothing, reaches every kind of client, and makes `opencode run` exit 1.
    if (reply?.action === "pause") throw new Error(reply.notice);
    if (reply && !reply.failed) this.#isOff = reply.action === "native";
    this.#project(request, session);

    const asOpenCodeWould = this.#isOff && this.#before?.was_on && trigger;
    if (reply?.action !== "compact" && !asOpenCodeWould) return;
    const mustWait = trigger === "overflow" || !session.fits(reply?.tokens ?? 0);
    await this.#compact(session, run, mustWait);
  }

  /**
   * OpenCode's own compaction, which runs between two steps. Only stopping the run keeps this
   * request from going first. That is done if the user is watching, or the request cannot fit.
   */
  async #compact(session, run, mustWait) {
    const { id: sessionID, parentID } = session.info;
    // Straight after a summary the request must go, or summaries could follow one another for ever.
    if (session.justCompacted) {
      run.isHopeless = mustWait;
      return;
    }
    const isWatched = !parentID && !this.#isOff && (await this.#audience.attends(sessionID));
    const { compact, interrupt, synthetic } = this.#ctx.session;
    await compact({ sessionID });
    if (!isWatched && !mustWait) return;
    // A sub-agent's parent is told that it failed, and can resume it.
    if (!parentID) await synthetic({ sessionID, text: GO_ON });
    // After an interrupt, `opencode run` would exit at once, as if the task were done.
    if (!isWatched) throw new Error(COMPACTING);
    await interrupt({ sessionID, resume: true });
  }

  /** A summary or a side question sees the session as the task does. */
  async beforeOtherRequest(request, op) {
    const run = new Run();
    const session = await this.#open(request, run);
    if (!session) return;
    const shim = this.#shim(request.sessionID, run, () => session);
    await perform(shim, this.#isOff ? "project" : op);
    this.#project(request, session);
  }

  /** Whether a request that was refused as too long should be made again. */
  #recovers(run) {
    return !run.isHopeless && (!this.#isOff || this.#before?.was_on);
  }

  /** OpenCode gives up on a request that is too long, but tries again if the server was busy. */
  async afterResponse(event) {
    const { sessionID: id, kind, response } = event;
    const run = this.#runs.get(id);
    if (kind !== "primary" || ![400, 413].includes(response.status) || !run) return;
    if (!this.#recovers(run) || !isOverflow(await response.clone().text())) return;
    run.wasRefused = true;
    const message = "jev-prune: the provider refused the request as too long";
    event.response = Response.json({ error: { message } }, { status: 503 });
  }

  beforeRetry(event) {
    if (this.#runs.get(event.sessionID)?.wasRefused) event.decision = { retry: true, delay: 0 };
  }

  async onEvent({ type, data: { sessionID: id, reason, error } }) {
    if (type === "session.deleted") this.#memories.delete(id);
    if (!this.#runs.has(id)) return;
    if (type === "session.compaction.started" && reason === "auto" && !this.#isOff) {
      const advice = "Take `compaction.auto` out of this project's settings, to be asked first";
      const remedy = this.#before ? advice : AGAIN;
      await this.#audience.report(id, `jev-prune: ${STILL_ON}. ${remedy}.`, "warning");
    }
    if (!RUN_ENDS.includes(type)) return;
    // A refusal that came inside a stream, or over a WebSocket, has ended the run.
    const run = this.#runs.get(id);
    const isRetried = isRefusal(error) && this.#recovers(run) && !run.isSubagent;
    const attended = isRetried && this.#audience.attends(id);
    this.#runs.end(id);
    this.#audience.forget(id);
    if (await attended) await this.#ctx.session.synthetic({ sessionID: id, text: GO_ON });
  }

  async command({ sessionID: id, prompt }) {
    const open = once(() => Session.open(this.#ctx, id));
    this.#audience.look(id);
    const { notice } = await command(this.#shim(id, new Run(), open), prompt.text);
    const isShown = await this.#audience.attends(id);
    if (!this.#runs.has(id)) this.#audience.forget(id);
    // Other clients have no half of this plugin, and show nothing of a command but its error.
    if (!isShown) throw new Error(notice);
  }

  async recall(args, { sessionID }) {
    const caller = identity(await this.#ctx.session.get({ sessionID }));
    const { text, files } = await recalled(this.#call, caller, args);
    const attached = files.map(({ mime, url }) => ({ type: "file", mime, uri: url }));
    return { content: [{ type: "text", text }, ...attached] };
  }
}

async function setup(ctx) {
  const plugin = await Plugin.start(ctx);
  await ctx.session.hook("context", (request) => plugin.beforeRequest(request));
  await ctx.session.hook("compaction", (request) => plugin.beforeOtherRequest(request, "archive"));
  await ctx.session.hook("generate", (request) => plugin.beforeOtherRequest(request, "project"));
  await ctx.session.hook("http.response", (event) => plugin.afterResponse(event));
  await ctx.session.hook("retry", (event) => plugin.beforeRetry(event));

  // The user's own commands are added later, so a /prune of theirs takes the place of ours.
  await ctx.command.transform((commands) => {
    const execute = (invocation) => plugin.command(invocation);
    for (const name of ["prune", "jev-prune"]) {
      commands.add({ name, description: DESCRIPTION, execute });
    }
  });

  await ctx.tool.transform((tools) => {
    const { name, description, parameters: input } = recall;
    const execute = (args, context) => plugin.recall(args, context);
    tools.add({ name, description, input, options: { codemode: false }, execute });
  });

  // The built-in `explore` agent is denied each tool it does not list. The user's rules come later.
  await ctx.agent.transform((agents) => {
    const rule = { action: recall.name, resource: "*", effect: "allow" };
    if (agents.get("explore")) agents.update("explore", (agent) => agent.permissions.push(rule));
  });

  const stopped = new AbortController();
  listen(ctx, plugin, stopped.signal).catch(() => {});
  return () => {
    stopped.abort();
    plugin.stop();
  };
}

async function listen(ctx, plugin, signal) {
  const types = [...RUN_ENDS, "session.compaction.started", "session.deleted"];
  for await (const event of ctx.event.subscribe({ types, signal })) {
    plugin.onEvent(event).catch(() => {});
  }
}

export default { id: "jev-prune", setup };
