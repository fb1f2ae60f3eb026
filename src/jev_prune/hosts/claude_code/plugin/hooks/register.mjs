// Claude Code lets a plugin change a conversation in one place only: as its answer to a compaction.
// So a full context is pruned in the host's own compaction event, and every other prune is
// committed first and then applied by a `/compact` that the hook below answers with no summary.

import { call } from "./python.mjs";
import { applicable, changes, rebuilt, slim } from "./rows.mjs";
import { NOBODY, USAGE, command, early, perform, step } from "./step.mjs";

const APPLY = "jev-prune";
const RECALL = "mcp__jev-prune__recall";
const APPLYING =
  "Claude Code calls this a compaction, but no summary is made. " +
  "/rewind may not restore code from before it.";
const RECORD = /^\[jev-prune record /;
/** How the host declines a question by itself. Any other failure counts as a dismissal. */
const DECLINED = /no tool named|AskUserQuestion has been denied/;
/** The session that wrote this transcript last. A fork finds its parent's id here. */
const OWNER = { plugin: "jev-prune", key: "owner" };

let greeting = null;
let isInteractive = false;
let mainTurn = null;
/** The reply to a /prune whose report is not yet recorded. */
let unapplied = null;
/** Lines to show once the pruned conversation has been drawn. */
const afterRedraw = [];
/** By id: `{ tools, model, usage, paused }`. The host's own figures describe only the main loop. */
const agents = new Map();

export function register(on) {
  on("session.start", async ($, e, next) => {
    isInteractive = e.isInteractive;
    await $.command.register({
      name: "prune",
      description: "Free room in the context, with no summary",
      argumentHint: USAGE,
    });
    await greet($).catch((error) => {
      $.ui.log(`${error.message}. Nothing will be pruned. Run \`jev-prune doctor\`.`);
    });
    return next(e);
  });

  on("session.compact", async ($, e, next) => {
    if (e.trigger === "precompute") return isOff() ? next(e) : { skip: "not asked for" };
    const shim = shimFor($, e.agentId, e.messages);
    if (isUsersOwn(e)) {
      await perform(shim, "archive");
      return next(e);
    }
    if (e.trigger !== "auto") return replacement(e, await perform(shim, "project"));
    const lines = [];
    const quiet = { ...shim, notify: (line) => lines.push(line) };
    const reply = await step(quiet, { trigger: "auto", canAsk: !e.agentId });
    // The host draws the whole conversation again after a change, which would bury the result.
    const isRedrawn = !e.agentId && reply.action === "continue" && changes(reply);
    if (isRedrawn) afterRedraw.push(...lines);
    else lines.forEach(shim.notify);
    if (["compact", "native"].includes(reply.action) || (reply.failed && isOff())) return next(e);
    return reply.action === "pause" ? pause($, e, reply.notice) : replacement(e, reply);
  }).catch(($, e, next) => {
    // Without this handler the host answers a failed hook with a summary.
    if (next.called || isUsersOwn(e)) return next(e);
    const notice = `jev-prune failed: ${next.error.message ?? "timed out"}. /compact still works.`;
    $.ui.log(unsigned(notice));
    return e.trigger === "auto" ? pause($, e, notice) : { skip: notice };
  });

  on("command.run", { command: "prune" }, async ($, e) => {
    const lines = [];
    const shim = { ...shimFor($), notify: (line) => lines.push(unsigned(line)) };
    const reply = await command(shim, e.args);
    if (reply.pruned && applicable(reply).length < reply.edits.length) {
      lines.push("Results with images stay shortened, since Claude Code cannot put an image back.");
    }
    if (reply.pruned && isInteractive) lines.push(APPLYING);
    unapplied = reply;
    return { text: lines.join("\n"), isTextDisplayOnly: true, exitCode: reply.failed ? 1 : 0 };
  });

  // A command cannot start another, and a script may exit before a timer fires. So /prune is
  // applied from here, as its report is recorded.
  on("session.append", { door: "command" }, async ($, e, next) => {
    if (unapplied) applyWhenIdle($, unapplied);
    unapplied = null;
    return next(e);
  });

  // On the screen only. A record can run to hundreds of lines, and is no prompt of the user's.
  on("ui.render", { component: "UserMessage", props: { text: RECORD } }, ($, e, next) => {
    const text = "Older steps are folded into a record by jev-prune (ctrl+o shows it)";
    return next(e.props.isExpanded ? e : { ...e, props: { ...e.props, text } });
  });

  on("turn.start", ($, e, next) => {
    if (e.agentId) agent(e.agentId).paused = null;
    else mainTurn = e.turnId;
    return next(e);
  });

  on("turn.complete", ($, e, next) => {
    showResult($);
    if (!e.agentId && e.reason === "answer") $.clock.after(0, () => pruneEarly($));
    return next(e);
  });

  on("turn.step", async function* ($, e, next) {
    if (!e.agentId) {
      mainTurn = e.turnId; // An upgrade can reload this file in the middle of a turn.
      showResult($);
      return yield* next(e);
    }
    const own = agent(e.agentId);
    if (own.paused) return yield* lastWord(e, own.paused);
    own.model = e.model;
    const result = yield* next(e);
    own.usage = result.usage ?? own.usage;
    return result;
  });

  on("tool.offer", { agentId: /./, for: "list" }, async ($, e, next) => {
    const result = await next(e);
    const own = agent(e.agentId);
    own.tools ??= new Set();
    if (result.isOffered) own.tools.add(e.tool);
    return result;
  });

  // Recall reads only what the model has seen before, so it asks only if the user set that up.
  on("tool.check", { tool: RECALL }, async ($, e, next) => {
    const verdict = await next(e);
    const byDefault = verdict.decision === "ask" && !verdict.rule && !verdict.hook;
    return byDefault ? { decision: "allow" } : verdict;
  });

  on("tool.run", { tool: RECALL }, ($, e) => recall($, e));

  // Plan mode takes every plugin's tool for one that writes. An answer from here holds no image.
  on("tool.call", { tool: RECALL }, async ($, e, next) => {
    const { value: mode } = await $.state.get({ plugin: "engine", key: "mode" });
    return mode === "plan" ? recall($, e) : next(e);
  });
}

function showResult($) {
  for (const line of afterRedraw.splice(0)) $.ui.log(unsigned(line));
}

function isOff() {
  return greeting?.when_full === "off";
}

function isUsersOwn(e) {
  return e.trigger === "plugin" || (e.trigger === "manual" && e.instructions !== APPLY);
}

/** The host puts the plugin's name before whatever it shows for it. */
function unsigned(notice) {
  return notice.replace(/^jev-prune:? /, "");
}

function agent(id) {
  if (!agents.has(id)) agents.set(id, {});
  return agents.get(id);
}

async function greet($) {
  const project = await $.session.root();
  const reply = await call($, { op: "hello", host: "claude-code", project });
  if (reply.notice) $.ui.log(unsigned(reply.notice));
  const { description, parameters: inputSchema } = reply.tool;
  await $.tool.register({
    name: "recall",
    description,
    inputSchema,
    isDeferred: false,
    isReadOnly: true,
    isConcurrencySafe: true,
  });
  greeting = reply;
}

function replacement(e, reply) {
  if (!changes(reply)) return { skip: reply.notice || "nothing to prune" };
  if (e.agentId) agent(e.agentId).usage = null;
  return { messages: rebuilt(e.messages, reply), tokensAfter: reply.tokens };
}

/** `skip` alone would let the request go. Only the main turn can be aborted: see `lastWord`. */
async function pause($, e, notice) {
  if (e.agentId) agent(e.agentId).paused = notice;
  else await $.turn.abort({ turnId: mainTurn }).catch(() => {}); // It may have ended already.
  return { skip: "paused by jev-prune" };
}

/** End a sub-agent's run without a request. Its parent reads `text` as its report. */
async function* lastWord({ turnId, index }, notice) {
  const text = `This agent stopped before finishing its task. ${notice}`;
  const end = { stopReason: "end_turn", usage: null };
  yield { kind: "text", index: 0, text };
  yield { kind: "stop", ...end };
  return { turnId, index, answer: text, toolUses: [], ...end };
}

/** Not `$.session.compact()`, which passes by this plugin's own hook and summarises. */
function applyWhenIdle($, reply) {
  if (!changes(reply)) return;
  $.command.run({ command: "compact", args: APPLY }).catch((error) => {
    $.ui.log(`The change is saved, but Claude Code did not apply it: ${error.message}`);
  });
}

/**
 * Between turns, and only at a terminal: a script would take the `/compact` for its result.
 * Any prune costs the user /rewind's code checkpoints, so they must have asked for early ones.
 */
async function pruneEarly($) {
  if (isInteractive && greeting?.prune_early) applyWhenIdle($, await early(shimFor($)));
}

async function recall($, e) {
  const names = Object.keys(greeting.tool.parameters.properties).filter((name) => name in e);
  const given = Object.fromEntries(names.map((name) => [name, e[name]]));
  const request = { op: "recall", ...(await identity($, e.agentId)), arguments: given };
  const reply = await call($, request).catch((error) => ({ is_error: true, text: error.message }));
  if (reply.is_error) return { deny: reply.text };
  const images = reply.attachments
    .filter(({ media_type }) => media_type.startsWith("image/"))
    .map((source) => ({ type: "image", source: { type: "base64", ...source } }));
  if (images.length === 0) return { result: reply.text };
  return { result: reply.text, content: [{ type: "text", text: reply.text }, ...images] };
}

/** What step.mjs needs. Replies are applied by the caller, since rows change all at once. */
function shimFor($, agentId, rows) {
  return {
    call: (request) => call($, request),
    snapshot: () => snapshot($, agentId, rows),
    apply() {},
    notify: (text) => $.ui.log(unsigned(text)),
    ask: (question) => ask($, question),
  };
}

async function ask($, { title, choices }) {
  const answer = await $.ui
    .ask(title, { options: choices, header: "Context full" })
    .catch((error) => (DECLINED.test(error.message) ? NOBODY : null));
  // The dialog always takes free text too. That pauses, and the words wait in the prompt box.
  if (typeof answer === "string" && !choices.includes(answer)) {
    $.clock.after(0, () => $.prompt.fill({ text: answer, mode: "append" }));
  }
  return answer;
}

async function identity($, agentId) {
  const session = await $.session.id();
  if (agentId) return { host: "claude-code", session: `${session}/${agentId}` };
  const { value: owner } = await $.state.get(OWNER);
  if (owner !== session) await $.state.set(OWNER, session, { lasts: "transcript" });
  return { host: "claude-code", session, parent: owner === session ? undefined : owner };
}

async function snapshot($, agentId, given) {
  if (!greeting) await greet($);
  const rows = given ?? (await $.session.messages());
  const view = await $.session.messages({ as: "api", agentId });
  // The host denies this view of a workflow's agents. Without it no row is safe to rebuild.
  const messages = [...rows.map(slim), ...(Array.isArray(view) ? view : [])];
  return {
    ...(await identity($, agentId)),
    ...(await measures($, agentId)),
    project: await $.session.root(),
    format: "claude_rows",
    fold: "written",
    messages,
    ...(await tools($, agentId)),
  };
}

/** An agent may be limited to a list of tools. One that cannot recall gets no marker. */
async function tools($, agentId) {
  const names = agents.get(agentId)?.tools ?? (await $.tool.list()).map(({ name }) => name);
  return { tool_names: [...names], recall_name: RECALL, shell_recall: true };
}

async function measures($, agentId) {
  const { window, breakdown } = (await $.session.usage({ breakdown: "summary" })).context;
  const overhead = breakdown.categories
    .filter(({ id }) => ["system_prompt", "system_tools", "mcp_tools"].includes(id))
    .reduce((sum, { tokens }) => sum + tokens, 0);
  const main = { model: breakdown.model, window, limit: breakdown.autoCompactThreshold, overhead };
  if (!agentId) return { ...main, usage: counted(breakdown.apiUsage) };
  const { model = main.model, usage } = agent(agentId);
  if (model === main.model) return { ...main, usage: counted(usage) };
  const listed = (await $.agent.list()).find(({ id }) => id === agentId);
  return { model, window: listed?.contextWindowSize ?? window, overhead, usage: counted(usage) };
}

function counted(usage) {
  if (!usage) return undefined;
  const cached = usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
  return { input: usage.input_tokens + cached, output: usage.output_tokens };
}
