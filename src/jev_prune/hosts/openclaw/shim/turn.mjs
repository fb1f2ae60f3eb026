// One turn of one session, through all of OpenClaw's retries: the shim that step.mjs drives.

import { changes, identity } from "./messages.mjs";
import tool from "./recall.mjs";
import { perform, step } from "./step.mjs";
import { User } from "./user.mjs";

// Any longer, and OpenClaw takes the run for stuck.
const QUESTION_SECONDS = 300;
const NO_RECALL = `this agent's tool policy does not allow the ${tool.name} tool`;

export class Turn {
  /** The model of the next request, its window, and the room that OpenClaw keeps free. */
  limits = {};
  canRecall = true;
  /** Whether the transcript may differ from what the model is sent. */
  edited = false;

  #call;
  #began = Date.now();
  #overhead = {};
  /** A message in the agent's memory: its edited form, and its stored form. */
  #edits = new WeakMap();
  #stored = new WeakMap();

  constructor(api, bridge, session) {
    this.session = session;
    this.user = new User(api, session.target);
    this.#call = bridge.call;
    this.limits = { model: session.entry.model, window: session.entry.contextTokens };
  }

  /** `messages` with the committed cuts. */
  async project(messages) {
    if (messages.some(isResult)) await perform(this.shim(messages), "project");
    return this.#view(messages);
  }

  /** The edited forms of the messages that the transcript still holds in another. */
  async unwritten() {
    const stored = await this.session.context();
    await perform(this.shim(() => stored), "project");
    return stored.flatMap((message) => this.#edits.get(message) ?? []);
  }

  /** Check the request that `agent` is about to send. Returns the reply and what to send. */
  async beforeRequest(agent, messages, signal) {
    const { model, systemPrompt, tools } = agent.state;
    this.limits = { ...this.limits, model: model.id, maxTokens: model.maxTokens };
    this.limits.window ??= model.contextWindow;
    this.canRecall = tools.some(({ name }) => name === tool.name);
    this.#overhead = {
      system: systemPrompt,
      tools: tools.map(({ name, description, parameters }) => ({ name, description, parameters })),
    };
    const shim = this.shim(messages, { signal, seconds: QUESTION_SECONDS });
    const reply = await step(shim, { canAsk: this.user.present });
    if (!this.canRecall && ["compact", "pause"].includes(reply.action)) {
      this.user.notify(`jev-prune cannot prune: ${NO_RECALL}.`, "warning");
    }
    await this.user.flush();
    return { reply, messages: this.#view(messages) };
  }

  /** `source` is a list of messages, or a function that reads one. */
  shim(source, waiting) {
    let messages;
    return {
      call: this.#call,
      snapshot: async () => {
        messages ??= Array.isArray(source) ? source : await source();
        if (messages === source) await this.#findStored(messages);
        return this.#snapshot(messages);
      },
      apply: (reply) => {
        for (const [index, message] of changes(this.#view(messages), reply)) {
          this.#edits.set(messages[index], message);
          this.edited = true;
        }
      },
      ask: (question) => this.user.ask(question, waiting),
      notify: (text, level) => this.user.notify(text, level),
    };
  }

  #view(messages) {
    return messages.map((message) => this.#edits.get(message) ?? message);
  }

  #snapshot(messages) {
    const { model, window, maxTokens = Infinity } = this.limits;
    const { reserve = Math.min(20_000, Math.floor(window / 4)) } = this.limits;
    const pinned = this.canRecall ? [] : messages.filter(isResult);
    return {
      ...this.session.names,
      ...this.#overhead,
      format: "pi",
      messages: messages.map((one) => this.#edits.get(one) ?? this.#stored.get(one) ?? one),
      model,
      window,
      limit: window - reserve,
      reserve: Math.min(reserve, maxTokens),
      pins: Object.fromEntries(pinned.map((result) => [result.toolCallId, NO_RECALL])),
    };
  }

  /**
   * OpenClaw shortens and redacts a result as it stores it, and later turns are sent that form. A
   * cut made from any other would not be found again, and would archive what was redacted.
   */
  async #findStored(messages) {
    const isNew = (one) => isResult(one) && one.timestamp >= this.#began && !this.#stored.has(one);
    const first = messages.findIndex(isNew);
    if (first < 0) return;
    const stored = await this.session.latest(messages.length - first);
    for (const result of messages.filter(isNew)) {
      const { content, details } = stored.get(identity(result)) ?? result;
      this.#stored.set(result, { ...result, content, details });
    }
  }
}

function isResult(message) {
  return message.role === "toolResult";
}
