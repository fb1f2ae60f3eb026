// One stored conversation: who it is, and what its transcript holds.

import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout } from "node:timers/promises";
import { isIncognitoSessionKey, parseAgentSessionKey } from "openclaw/plugin-sdk/routing";
import { getSessionEntry, resolveStorePath } from "openclaw/plugin-sdk/session-store-runtime";
import { sessionManager } from "./internals.mjs";
import { forModel, identity } from "./messages.mjs";

// The most that OpenClaw's reader allows.
const MOST = { maxBytes: 64 * 1024 * 1024, maxEvents: 10_000 };
// OpenClaw loads no more than this of a transcript for each token of the model's window.
const BYTES_PER_TOKEN = 8;
const SMALL_DETAILS = 1000;
const INDEX_WAIT_MS = 60_000;
// Inside an engine's callbacks, reads stop short of the running turn. This context is outside them.
const unfenced = AsyncLocalStorage.snapshot();

export class Session {
  /**
   * Returns null for a conversation that is left to OpenClaw: an incognito one, which must not
   * reach the archive, or a throwaway copy made for a memory flush or a skill review.
   */
  static find(config, { sessionId, sessionKey, sessionTarget, agentId }) {
    if (!sessionId || !sessionKey || isIncognitoSessionKey(sessionKey)) return null;
    agentId ??= sessionTarget?.agentId ?? parseAgentSessionKey(sessionKey)?.agentId;
    if (!agentId || sessionKey.includes(":internal-session-effects:")) return null;
    const storePath =
      sessionTarget?.storePath ?? resolveStorePath(config?.session?.store, { agentId });
    return new Session({ agentId, sessionId, sessionKey, storePath });
  }

  constructor(target) {
    this.target = target;
    try {
      this.entry = getSessionEntry(target) ?? {};
    } catch {
      this.entry = {}; // Reading the transcript will fail too, and that is reported.
    }
  }

  /** How the bridge knows it. A key outlives its conversations; the id does not. */
  get names() {
    const parent = this.entry.forkSource?.sessionId;
    return { host: "openclaw", session: this.target.sessionId, ...(parent && { parent }) };
  }

  /** What the model would be sent, from the last compaction on. */
  async context() {
    return contextOf(await this.#read((reader) => reader.openModelContext(this.target)));
  }

  /** The stored form of the latest `count` messages, and maybe a few more, by identity. */
  async latest(count) {
    const entries = (await this.#tail({ maxEvents: 3 * count + 8 })).getBranch();
    const messages = entries.flatMap((entry) => entry.message ?? []);
    return new Map(messages.map((message) => [identity(message), message]));
  }

  /**
   * `messages` with the beginning that OpenClaw's cap on raw history left out. The cap counts what
   * is stored, not what is sent, and the first thing to go is the user's task.
   */
  async uncapped(messages, window) {
    let capped = false;
    const maxBytes = Math.min(window * BYTES_PER_TOKEN, MOST.maxBytes);
    const loaded = await this.#tail({ maxBytes, onTruncated: () => (capped = true) });
    if (!capped) return messages;
    const given = new Map(messages.map((message, index) => [identity(message), index]));
    const isGiven = (one) => one.role !== "compactionSummary" && given.has(identity(one));
    // What the user's own `historyLimit` drops stays dropped.
    const reply = contextOf(loaded).find((message) => message.stopReason === "toolUse");
    if (reply && !isGiven(reply)) return messages;
    const whole = await this.context();
    const joint = whole.findIndex(isGiven);
    // With nothing in common, all but the new prompt was left out.
    if (joint < 0) return whole.slice(0, Math.max(0, whole.findLastIndex(isPrompt)));
    return [...whole.slice(0, joint), ...messages.slice(given.get(identity(whole[joint])))];
  }

  /** What `rewriteTranscriptEntries` needs to put these messages in place of their stored forms. */
  async replacements(messages) {
    const branch = (await this.#read((reader) => reader.openAsync(this.target))).getBranch();
    const entries = branch.filter((entry) => entry.message);
    const stored = Map.groupBy(entries, (entry) => identity(entry.message));
    return messages.flatMap((message) => {
      const [entry, twin] = stored.get(identity(message)) ?? [];
      if (!entry || twin) return [];
      // `details` often holds the output a second time. The original entry keeps it.
      const { details, ...rest } = entry.message;
      const kept = JSON.stringify(details ?? "").length < SMALL_DETAILS ? entry.message : rest;
      return { entryId: entry.id, message: { ...kept, content: message.content } };
    });
  }

  #tail(limits) {
    return this.#read((reader) => reader.openBounded(this.target, { ...MOST, ...limits }));
  }

  /** After a rewrite, OpenClaw refuses some reads until it has rebuilt its index. */
  async #read(open) {
    const reader = await sessionManager();
    const deadline = Date.now() + INDEX_WAIT_MS;
    for (;;) {
      try {
        return await unfenced(open, reader);
      } catch (error) {
        const rebuilding = error.name === "SessionTranscriptProjectionUnavailableError";
        if (!rebuilding || Date.now() > deadline) throw error;
        await setTimeout(25);
      }
    }
  }
}

function contextOf(manager) {
  return manager.buildSessionContext().messages.filter(forModel);
}

function isPrompt(message) {
  return message.role === "user";
}
