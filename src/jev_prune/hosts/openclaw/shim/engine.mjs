// The context engine. OpenClaw makes one for each turn, and one for each compaction outside a turn.
//
// Nothing of ours may throw here: OpenClaw would set the engine aside and start to summarise.

import {
  buildMemorySystemPromptAddition,
  delegateCompactionToRuntime,
} from "openclaw/plugin-sdk/core";
import { isCronSessionKey, isSubagentSessionKey } from "openclaw/plugin-sdk/routing";
import { engineFactory, hookAgentLoop, shared } from "./internals.mjs";
import { Session } from "./session.mjs";
import { perform, step } from "./step.mjs";
import { Turn } from "./turn.mjs";

const INFO = {
  id: "jev-prune",
  name: "jev-prune",
  transcriptSemantics: {
    currentTurnFence: "before-current-turn-entry-v1",
    turnAdvancementIdempotency: "atomic-idempotent-v1",
  },
};
const UNCHANGED = { changed: false, bytesFreed: 0, rewrittenEntries: 0 };
// OpenClaw matches these words. With any others the turn fails.
const NOTHING_TO_DO = { ok: true, compacted: false, reason: "already under target" };
// OpenClaw counts this as a compaction, but retries a refused request after no other answer.
const RETRY = { ok: true, compacted: true };
// OpenClaw gives a compaction three minutes.
const QUESTION_SECONDS = 150;

/** OpenClaw's own behaviour. It leaves the memory guidance to any engine but its own. */
const BUILT_IN = {
  info: {},
  ingest: async () => ({ ingested: false }),
  commitTurn: async () => ({ status: "committed" }),
  compact: delegateCompactionToRuntime,
  async assemble({ messages, sessionKey, availableTools = new Set(), citationsMode }) {
    const brief = isSubagentSessionKey(sessionKey) || isCronSessionKey(sessionKey);
    const memory = { availableTools, citationsMode, agentSessionKey: sessionKey };
    const systemPromptAddition = brief ? undefined : buildMemorySystemPromptAddition(memory);
    return { messages, estimatedTokens: 0, systemPromptAddition };
  },
};

export async function createEngine(api, bridge, context) {
  const chosen = api.pluginConfig?.engine;
  const factory = chosen && engineFactory(chosen);
  const other = factory ? await factory(context) : BUILT_IN;
  const inner = methodsOf(other);
  const { when_full } = await bridge.call({ op: "hello" }).catch(() => ({}));
  const off = when_full === "off";
  const ownsCompaction = !off || other.info.ownsCompaction;
  const hooked = await hookAgentLoop();
  let turn = null;
  let finished = false;
  let consented = false;

  function turnOf(params) {
    if (turn?.session.target.sessionId === params.sessionId) return turn;
    const session = Session.find(context.config, params);
    if (!session) return null;
    release();
    return (turn = new Turn(api, bridge, session));
  }

  function release() {
    const id = turn?.session.target.sessionId;
    // The next turn may have begun already.
    if (shared.watchers.get(id) === beforeRequest) shared.watchers.delete(id);
  }

  async function beforeRequest(agent, messages, signal) {
    const checked = await turn.beforeRequest(agent, messages, signal);
    signal?.throwIfAborted();
    const { action, tokens, notice } = checked.reply;
    if (action === "compact") {
      // A refused request is the one way into OpenClaw's compactor from inside a turn.
      consented = true;
      throw new Error(`prompt is too long: ${tokens} tokens > ${turn.limits.window} maximum`);
    }
    if (action !== "pause") return checked.messages;
    if (!(await stop(turn))) agent.abort();
    throw signal?.reason ?? new Error(notice);
  }

  return {
    ...inner,
    info: { ...other.info, ...INFO, ownsCompaction, acceptedHostParams: undefined },

    async bootstrap(params) {
      finished = false;
      if (turnOf(params)) turn.limits.window = params.runtimeContext?.tokenBudget;
      return (await inner.bootstrap?.(params)) ?? { bootstrapped: true };
    },

    async assemble(params) {
      // Only an attempt's first call has this key. The later ones are handed what it returned.
      const first = "runtimeContext" in params;
      if (!turnOf(params) || (hooked && !first)) return inner.assemble(params);
      let { messages } = params;
      if (first) {
        if (hooked) shared.watchers.set(params.sessionId, beforeRequest);
        turn.limits.model = params.model;
        turn.limits.reserve = params.runtimeSettings?.limits.maxOutputTokens ?? undefined;
        turn.toolNames = [...(params.availableTools ?? [])];
        await turn.greet();
        if (chosen && !factory) {
          const missing = `jev-prune cannot find your context engine "${chosen}"`;
          turn.user.notify(`${missing}. Run \`jev-prune doctor\`.`, "error");
        }
        messages = await uncapped(turn, messages);
      }
      const assembled = await inner.assemble({ ...params, messages });
      return { ...assembled, messages: await turn.project(assembled.messages) };
    },

    async compact(params) {
      if (!turnOf(params)) return inner.compact(params);
      const { trigger = "budget", preflightCompactionTrigger } = params.runtimeContext ?? {};
      // Between turns. The first request's own check knows more, and no compaction is counted.
      if (hooked && !off && preflightCompactionTrigger === "tokens") return NOTHING_TO_DO;
      turn.limits.window ??= params.tokenBudget;
      const waiting = { signal: params.abortSignal, seconds: QUESTION_SECONDS };
      const shim = turn.storedShim(waiting);
      if (trigger === "manual" || consented) {
        consented = false;
        await perform(shim, "archive");
        if (trigger === "manual") await turn.user.flush();
        return inner.compact(params);
      }
      const why = trigger === "budget" ? "threshold" : trigger;
      const { action, notice } = await step(shim, { trigger: why, canAsk: turn.user.present });
      const midTurn = params.runtimeContext?.runId !== undefined;
      if (action === "continue") return midTurn ? RETRY : NOTHING_TO_DO;
      if (action !== "pause") return inner.compact(params);
      await turn.user.flush();
      // Told only that the compaction failed, OpenClaw would truncate old output and try again.
      if (midTurn) await stop(turn);
      return { ok: false, compacted: false, reason: notice };
    },

    async commitTurn(params) {
      finished = true;
      return inner.commitTurn(params);
    },

    /** Once a turn is over, make the transcript's active branch match what the model is sent. */
    async maintain(params) {
      const theirs = (await inner.maintain?.(params)) ?? UNCHANGED;
      if (!finished || !turn) return theirs;
      await turn.user.flush();
      if (!turn.edited) return theirs;
      try {
        const replacements = await turn.session.replacements((stored) => turn.settled(stored));
        const result = await params.runtimeContext.rewriteTranscriptEntries({ replacements });
        // A queued turn would fail if it began before the transcript can be read again.
        await turn.session.latest(0);
        return result;
      } catch (error) {
        api.logger.warn(`jev-prune will rewrite the transcript after the next turn: ${error}`);
        return theirs;
      }
    },

    async dispose() {
      release();
      await inner.dispose?.();
    },
  };
}

async function uncapped(turn, messages) {
  const { window } = turn.limits;
  try {
    return window ? await turn.session.uncapped(messages, window) : messages;
  } catch (error) {
    turn.failed(error);
    return messages;
  }
}

/** End the run as /stop would. An error would be retried, and then sent to a fallback model. */
async function stop(turn) {
  const harness = await import("openclaw/plugin-sdk/agent-harness-runtime");
  return harness.abortAgentHarnessRun?.(turn.session.target.sessionId) ?? false;
}

/** An engine's methods, each given only the parameters that the engine says it accepts. */
function methodsOf(engine) {
  const extra = ["sessionKey", "prompt", "runtimeSettings", "sessionTarget", "runtimeContext"];
  const refused = extra.filter((key) => engine.info.acceptedHostParams?.includes(key) === false);
  const accepted = (params) =>
    params && Object.fromEntries(Object.entries(params).filter(([key]) => !refused.includes(key)));
  const names = `bootstrap ingest ingestBatch assemble compact afterTurn commitTurn maintain
    prepareSubagentSpawn onSubagentEnded dispose`.split(/\s+/);
  const methods = names
    .filter((name) => engine[name])
    .map((name) => [name, (params) => engine[name](accepted(params))]);
  return { commitTurn: BUILT_IN.commitTurn, ...Object.fromEntries(methods) };
}
