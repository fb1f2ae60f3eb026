// One OpenCode session as the bridge sees it: its snapshot, and the edits that come back.

import { Fold } from "./fold.js";
import {
  described,
  dropped,
  inContext,
  isDropped,
  isOrphaned,
  newest,
  repeatsThinking,
  shown,
  trigger,
  unmarked,
  withExcerpt,
  withoutThinking,
} from "./history.js";
import recall from "./recall.mjs";
import { HOST } from "./runs.js";

// OpenCode's own figures for the room it holds back.
const MOST_OUTPUT = Number(process.env.OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX) || 32_000;
const MOST_RESERVED = 20_000;

/** The data of a call to OpenCode's client, which by itself never throws. */
export async function fetched(pending) {
  const { data, error, response } = await pending;
  if (!error) return data;
  throw new Error(`OpenCode answered ${response?.status}: ${error.data?.message ?? error.message}`);
}

export const infoOf = (client, id) => fetched(client.session.get({ path: { id } }));

/** A fork has no link to its origin, but it copies the metadata in which the origin named itself. */
export function identity({ id, metadata }) {
  const origin = metadata?.jev_prune;
  return { host: HOST, session: id, parent: origin === id ? undefined : origin };
}

const idsOf = (messages) => messages.map(({ info }) => info.id);

export class Session {
  #host;
  #messages;
  #window;
  #reserve;
  #canRecall;
  #unsaved = []; // Changes that were made on opening.

  /** `host` has `client`, `config`, `providers()` and `agents()`. What is not given is fetched. */
  static async open(host, id, { messages, info } = {}) {
    const { client } = host;
    const session = new Session();
    session.#host = host;
    session.info = info ?? (await infoOf(client, id));
    messages ??= inContext(
      await fetched(client.session.messages({ path: { id } })),
      session.info.revert,
    );
    session.#messages = messages.map(({ info, parts }) => ({ info, parts: [...parts] }));
    // A pin or a focus may come before the first message, when no model is known yet.
    session.user = newest(messages, (info) => info.role === "user") ?? { model: {} };
    session.#forgetOrphans();
    await session.#measure();
    return session;
  }

  /** A prune belongs to its history. The bridge sends again what an earlier one did to these parts. */
  #forgetOrphans() {
    const tips = new Set(this.#messages.map(({ info }) => info.time.created));
    this.#messages.forEach(({ parts }, message) => {
      parts.forEach((part, place) => {
        if (!isOrphaned(part, tips)) return;
        parts[place] = unmarked(part);
        this.#unsaved.push([[message, place], unmarked]);
      });
    });
  }

  async #measure() {
    const { providerID, modelID } = this.user.model;
    const provider = (await this.#host.providers()).find(({ id }) => id === providerID);
    const { context = 0, input, output } = provider?.models[modelID]?.limit ?? {};
    const reply = Math.min(output, MOST_OUTPUT) || MOST_OUTPUT;
    const reserved = this.#host.config.compaction?.reserved ?? Math.min(MOST_RESERVED, reply);
    this.#window = context && (input || context);
    this.#reserve = input ? reserved : reply;

    const agent = (await this.#host.agents()).find(({ name }) => name === this.user.agent);
    const rules = [...(agent?.permission ?? []), ...(this.info.permission ?? [])];
    const rule = rules.findLast(({ permission }) => new Bun.Glob(permission).match(recall.name));
    const denied = rule?.action === "deny" && rule.pattern === "*";
    this.#canRecall = !denied && this.user.tools?.[recall.name] !== false;
  }

  trigger(prunedAt) {
    const limit = Math.max(0, this.#window - this.#reserve);
    return trigger(this.#messages, this.user.model, limit, prunedAt);
  }

  get justCompacted() {
    return Boolean(newest(this.#messages, (info) => info.finish)?.summary);
  }

  snapshot() {
    const pins = {};
    for (const part of this.#messages.flatMap(({ parts }) => parts)) {
      if (part.type !== "tool") continue;
      if (part.metadata?.providerExecuted) pins[part.callID] = "the provider ran this tool";
      else if (part.state.metadata?.interrupted) pins[part.callID] = "it was interrupted";
    }
    const messages = this.#messages.map(({ info, parts }) => ({
      // A user message's `summary` holds the diffs of its turn.
      info: { ...info, summary: info.summary === true },
      parts: parts.map((part) => described(this.#shown(part))),
    }));
    const budget = { model: this.user.model.modelID, window: this.#window, reserve: this.#reserve };
    const means = this.#canRecall ? { fold: "projected" } : { tool_names: [] };
    const about = { ...identity(this.info), project: this.info.directory };
    return { ...about, format: "opencode", messages, pins, ...means, ...budget };
  }

  /** The fold in a reply to this session's snapshot. */
  foldOf(reply) {
    return new Fold(idsOf(this.#messages), reply);
  }

  /** `messages`, which are this session's or its first few, as the model is to see them. */
  project(messages, fold) {
    const current = new Map(this.#messages.map(({ info, parts }) => [info.id, parts]));
    const edited = messages.map(({ info, parts }) => {
      const kept = (current.get(info.id) ?? parts).filter((part) => !isDropped(part));
      return { info, parts: kept.map((part) => this.#shown(part)) };
    });
    if (!this.#canRecall || !fold?.fits(idsOf(this.#messages))) return edited;
    return fold.make(edited, idsOf(messages), (text) => this.#record(text));
  }

  /** A message for one request. It is never stored. */
  #record(text) {
    const { sessionID, agent, model } = this.user;
    const id = "msg_jev_prune_record";
    return {
      info: { id, sessionID, role: "user", time: { created: 0 }, agent, model },
      parts: [{ id: "prt_jev_prune_record", messageID: id, sessionID, type: "text", text }],
    };
  }

  #shown(part) {
    return this.#canRecall ? shown(part) : part;
  }

  /** Parts are saved one by one. If that is cut short, the bridge's next reply holds the rest. */
  async apply({ edits, drop_thinking, pruned }, onUnsaved) {
    const now = Date.now();
    const tip = newest(this.#messages, () => true)?.time.created;
    const changes = this.#unsaved.splice(0);
    for (const at of drop_thinking) {
      this.#messages[at[0]].parts.forEach((part, place) => {
        if (repeatsThinking(part)) changes.push([[at[0], place], withoutThinking]);
      });
      changes.push([at, (part) => dropped(part, tip)]);
    }
    for (const { at, text } of edits) {
      const { output, error } = this.#messages[at[0]].parts[at[1]].state;
      const excerpt = text === (output ?? error) ? null : text;
      changes.push([at, (part) => withExcerpt(part, excerpt, now, tip)]);
    }
    for (const [[message, place], change] of changes) {
      const { parts } = this.#messages[message];
      parts[place] = change(parts[place]);
    }
    try {
      if (pruned || changes.length) await this.sign();
      for (const [[message, place], change] of changes) {
        await this.#save(this.#messages[message].parts[place], change);
      }
    } catch (error) {
      await onUnsaved(error);
    }
  }

  /** Let forks know where they came from. */
  async sign() {
    const { client } = this.#host;
    const { id, metadata } = await infoOf(client, this.info.id);
    if (metadata?.jev_prune === id) return;
    const body = { metadata: { ...metadata, jev_prune: id } };
    await fetched(client.session.update({ path: { id }, body }));
  }

  /** Starts from the stored part: what other plugins changed for one request must not be saved. */
  async #save({ id, messageID, sessionID }, change) {
    const { client } = this.#host;
    const { parts } = await fetched(client.session.message({ path: { id: sessionID, messageID } }));
    const stored = parts.find((part) => part.id === id);
    if (!stored) return;
    // The route is public, but the client that plugins get reaches it only through this field.
    if (!client._client?.patch) throw new Error("its client has no `_client.patch`");
    const url = `/session/${sessionID}/message/${messageID}/part/${id}`;
    const headers = { "content-type": "application/json" };
    await fetched(client._client.patch({ url, headers, body: change(stored) }));
  }
}
