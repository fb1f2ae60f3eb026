// One stored conversation: who it is, and what its transcript holds.

import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout } from "node:timers/promises";
import { isIncognitoSessionKey, parseAgentSessionKey } from "openclaw/plugin-sdk/routing";
import { getSessionEntry, resolveStorePath } from "openclaw/plugin-sdk/session-store-runtime";
import { arranged, isFolded, isRecord, replacements, unfolded } from "./fold.mjs";
import { sessionManager, shared } from "./internals.mjs";
import { forModel, identity } from "./messages.mjs";

// The most that OpenClaw's reader allows.
const MOST = { maxBytes: 64 * 1024 * 1024, maxEvents: 10_000 };
// OpenClaw loads no more than this of a transcript for each token of the model's window.
const BYTES_PER_TOKEN = 8;
const INDEX_WAIT_MS = 60_000;
// Inside an engine's callbacks, reads stop short of the running turn. This context is outside them.
const unfenced = AsyncLocalStorage.snapshot();

export class Session {
  /** Whether the transcript was found to leave out messages for which no record stands. */
  isRewound = false;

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
    const parent = this.entry.previousSessionId ?? this.entry.forkSource?.sessionId;
    return { host: "openclaw", session: this.target.sessionId, ...(parent && { parent }) };
  }

  /** The names of the tools that its latest turn had, if OpenClaw has noted them. */
  get toolNames() {
    return this.entry.systemPromptReport?.tools?.entries?.map(({ name }) => name);
  }

  /** What the model would be sent, from the last compaction on. */
  async context() {
    const stored = await this.#stored();
    return arranged((await this.#rewound(stored)) ?? stored);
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
    const rewound = await this.#rewound(messages);
    if (rewound) return beforePrompt(rewound);
    let capped = false;
    const maxBytes = Math.min(window * BYTES_PER_TOKEN, MOST.maxBytes);
    const loaded = await this.#tail({ maxBytes, onTruncated: () => (capped = true) });
    if (!capped) return messages;
    const given = new Map(messages.map((message, index) => [identity(message), index]));
    const isGiven = (one) => one.role !== "compactionSummary" && given.has(identity(one));
    // What the user's own `historyLimit` drops stays dropped.
    const reply = contextOf(loaded).find((message) => message.stopReason === "toolUse");
    if (reply && !isGiven(reply)) return messages;
    const whole = await this.#stored();
    const joint = whole.findIndex(isGiven);
    // With nothing in common, all but the new prompt was left out.
    if (joint < 0) return beforePrompt(whole);
    return [...whole.slice(0, joint), ...messages.slice(given.get(identity(whole[joint])))];
  }

  /** What `rewriteTranscriptEntries` needs to make the context what `project` makes of it. */
  async replacements(project) {
    const stored = await this.#stored();
    const wanted = await project(arranged((await this.#rewound(stored)) ?? stored));
    const branch = (await this.#read((reader) => reader.openAsync(this.target))).getBranch();
    return replacements(branch, stored, wanted);
  }

  async #stored() {
    return contextOf(await this.#read((reader) => reader.openModelContext(this.target)));
  }

  /**
   * The context with its folded messages back, if a rewind or a fork has cut off their record.
   * Both give the session a new id, so its whole transcript need not be read on every turn.
   */
  async #rewound(messages) {
    const { sessionId } = this.target;
    const isCopy = this.entry.previousSessionId || this.entry.forkSource;
    if (!isCopy || shared.intact.has(sessionId) || messages.some(isRecord)) return null;
    const manager = await this.#read((reader) => reader.openAsync(this.target));
    const stored = contextOf(manager);
    const entries = manager.getBranch().filter(({ message }) => message && isFolded(message));
    for (const entry of entries) entry.message = unfolded(entry.message);
    const whole = contextOf(manager);
    this.isRewound = whole.length > stored.length && !stored.some(isRecord);
    if (this.isRewound) return whole;
    shared.intact.add(sessionId);
    return null;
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

function beforePrompt(messages) {
  return messages.slice(0, Math.max(0, messages.findLastIndex(({ role }) => role === "user")));
}
