// One turn of one session, through all of OpenClaw's retries: the shim that step.mjs drives.

import { folded, hasFold } from "./edits.mjs";
import { arranged, recordOf } from "./fold.mjs";
import { shared } from "./internals.mjs";
import { changes, identity, withWordsOf } from "./messages.mjs";
import tool from "./recall.mjs";
import { greet, step } from "./step.mjs";
import { User } from "./user.mjs";

// Any longer, and OpenClaw takes the run for stuck.
const QUESTION_SECONDS = 300;
const NO_RECALL = `this agent's tool policy does not allow the ${tool.name} tool`;

export class Turn {
  /** The model of the next request, its window, and the room that OpenClaw keeps free. */
  limits = {};
  /** The names of the model's tools. */
  toolNames;
  /** Whether the transcript may differ from what the model is sent. */
  edited = false;

  #call;
  #project;
  #began = Date.now();
  #overhead = {};
  /** A message in the agent's memory: its edited form, and its stored form. */
  #edits = new WeakMap();
  #stored = new WeakMap();
  /** The fold made in this attempt: `head` stands for the agent's messages up to `last`. */
  #fold = null;

  constructor(api, bridge, session) {
    const { entry, target } = session;
    this.session = session;
    this.user = new User(api, target);
    this.#call = bridge.call;
    this.#project =
      entry.spawnedCwd ?? api.runtime.agent.resolveAgentWorkspaceDir(api.config, target.agentId);
    this.limits = { model: entry.model, window: entry.contextTokens };
    this.toolNames = session.toolNames;
  }

  /** Once for each session, say what stands in the way of a prune. */
  async greet() {
    const { sessionId } = this.session.target;
    if (shared.greeted.has(sessionId)) return;
    shared.greeted.add(sessionId);
    const shim = { ...this.#shim(), project: this.#project };
    await greet(shim, "openclaw", this.#canRecall ? "" : NO_RECALL);
  }

  /** Stored messages, with what is committed. If Python fails, the user is told. */
  async project(stored) {
    const messages = arranged(stored);
    // A rewind has brought folded messages back, which the transcript has yet to show.
    this.edited ||= this.session.isRewound;
    if (!messages.some(({ role }) => role === "assistant")) return messages;
    return this.settled(messages).catch((error) => {
      this.failed(error);
      return messages;
    });
  }

  failed(error) {
    const cause = error.message.replace(/\.$/, "");
    this.user.notify(`jev-prune failed: ${cause}. Run \`jev-prune doctor\`.`, "error");
  }

  /**
   * Arranged messages, with what is committed. The bridge must be shown a fold as written before
   * it is asked for another, or it could not keep the record for an undo.
   */
  async settled(messages) {
    this.#fold = null;
    let reply;
    do {
      reply = await this.#call({ ...this.#snapshot(this.#folded(messages)), op: "project" });
      this.#apply(messages, reply);
      if (reply.notice) this.user.notify(reply.notice, "warning");
    } while (isRestoring(reply));
    const view = this.#view(messages);
    this.#fold = null;
    return view;
  }

  /** Check the request that `agent` is about to send. Returns the reply and what to send. */
  async beforeRequest(agent, messages, signal) {
    const { model, systemPrompt, tools } = agent.state;
    this.limits = { ...this.limits, model: model.id, maxTokens: model.maxTokens };
    this.limits.window ??= model.contextWindow;
    this.toolNames = tools.map(({ name }) => name);
    this.#overhead = {
      system: systemPrompt,
      tools: tools.map(({ name, description, parameters }) => ({ name, description, parameters })),
    };
    const read = async () => {
      await this.#findStored(messages);
      return messages;
    };
    const shim = this.#shim(read, { signal, seconds: QUESTION_SECONDS });
    let reply;
    do reply = await step(shim, { canAsk: this.user.present });
    while (isRestoring(reply));
    if (!this.#canRecall && ["compact", "pause"].includes(reply.action)) {
      this.user.notify(`jev-prune cannot prune: ${NO_RECALL}.`, "warning");
    }
    await this.user.flush();
    return { reply, messages: this.#view(messages) };
  }

  /** The shim for what happens between requests, which goes by the transcript. */
  storedShim(waiting) {
    return this.#shim(async () => this.settled(await this.session.context()), waiting);
  }

  get #canRecall() {
    return this.toolNames?.includes(tool.name) ?? true;
  }

  #shim(read, waiting) {
    let messages;
    return {
      call: this.#call,
      snapshot: async () => {
        messages ??= await read();
        return this.#snapshot(this.#folded(messages));
      },
      apply: (reply) => this.#apply(messages, reply),
      ask: (question) => this.user.ask(question, waiting),
      notify: (text, level) => this.user.notify(text, level),
    };
  }

  #apply(messages, reply) {
    const sent = this.#folded(messages);
    for (const [index, message] of changes(this.#view(messages), reply)) {
      this.#edits.set(sent[index], message);
      this.edited = true;
    }
    if (!hasFold(reply)) return;
    const next = folded(sent, reply, (text, before) => recordOf(text, sent[before]?.timestamp));
    let same = 0;
    while (same < messages.length - 1 && messages.at(-1 - same) === next.at(-1 - same)) same++;
    this.#fold = { last: messages.at(-1 - same), head: next.slice(0, next.length - same) };
    this.edited = true;
  }

  #folded(messages) {
    const last = this.#fold ? messages.indexOf(this.#fold.last) : -1;
    return last < 0 ? messages : [...this.#fold.head, ...messages.slice(last + 1)];
  }

  #view(messages) {
    return this.#folded(messages).map((message) => this.#edits.get(message) ?? message);
  }

  #snapshot(messages) {
    const { model, window = 0, maxTokens = Infinity } = this.limits;
    const { reserve = Math.min(20_000, Math.floor(window / 4)) } = this.limits;
    return {
      ...this.session.names,
      ...this.#overhead,
      format: "pi",
      fold: "written",
      project: this.#project,
      messages: messages.map((one) => this.#asStored(one)),
      model,
      window,
      limit: window - reserve,
      reserve: Math.min(reserve, maxTokens),
      tool_names: this.toolNames,
      recall_name: tool.name,
    };
  }

  #asStored(message) {
    const edited = this.#edits.get(message);
    const stored = this.#stored.get(message);
    if (!stored) return edited ?? message;
    if (message.role === "assistant") return withWordsOf(stored, edited ?? message);
    return edited ?? { ...message, content: stored.content, details: stored.details };
  }

  /**
   * OpenClaw shortens and redacts a step as it stores it, and later turns are sent that form. A
   * prune made from any other would not be found again, and would archive what was redacted.
   */
  async #findStored(messages) {
    const isNew = (one) => isOfStep(one) && one.timestamp >= this.#began && !this.#stored.has(one);
    const first = messages.findIndex(isNew);
    if (first < 0) return;
    const stored = await this.session.latest(messages.length - first);
    for (const message of messages.filter(isNew)) {
      this.#stored.set(message, stored.get(identity(message)) ?? message);
    }
  }
}

function isOfStep({ role }) {
  return role === "assistant" || role === "toolResult";
}

/** Whether an undo has brought messages back, which the bridge has yet to see. */
function isRestoring({ insert = [] }) {
  return insert.some(({ messages }) => messages);
}
