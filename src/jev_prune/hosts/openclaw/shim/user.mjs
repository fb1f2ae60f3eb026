// The person behind a session: asking them, and telling them things that the model must not read.

import { isCronSessionKey, isSubagentSessionKey } from "openclaw/plugin-sdk/routing";
import { shared } from "./internals.mjs";

/** The channel name of the Control UI, the TUI and the apps. */
const OWN_CLIENTS = "webchat";

/**
 * Note whether a person started this turn, as opposed to a script, a timer or another agent. Only
 * the makers of tools are told.
 */
export function noteOrigin({ sessionKey, messageChannel, deliveryContext, requesterSenderId }) {
  shared.people.delete(sessionKey);
  if (isSubagentSessionKey(sessionKey) || isCronSessionKey(sessionKey)) return;
  if (messageChannel === OWN_CLIENTS) shared.people.set(sessionKey, {});
  else if (requesterSenderId && deliveryContext?.to) {
    shared.people.set(sessionKey, { chat: { ...deliveryContext } });
  }
}

export class User {
  #api;
  #target;
  /** Where to write, if the turn came from a chat app. */
  #chat;
  #told = new Set();
  #unshown = [];

  constructor(api, target) {
    const person = shared.people.get(target.sessionKey);
    this.present = person !== undefined;
    this.#api = api;
    this.#target = target;
    this.#chat = person?.chat;
  }

  async ask({ title, choices }, { signal, seconds }) {
    const harness = await import("openclaw/plugin-sdk/agent-harness-runtime");
    const { sessionKey, agentId } = this.#target;
    const request = { sessionKey, agentId, timeoutMs: seconds * 1000 };
    const options = choices.map((label) => ({ label }));
    const question = { header: "Context full", question: title, options };
    // Most chat apps have no buttons, so there OpenClaw takes the next message for the answer.
    const result = this.#chat
      ? await harness.runAgentHarnessGatewayQuestion({
          ...request,
          questions: [{ id: "full", ...question }],
          delivery: { onBlockReply: (payload) => this.#send(payload) },
          promptOptions: { intro: "jev-prune:" },
          signal,
        })
      : await showDialog(harness.callGatewayTool, request, question, signal);
    return result.answers?.answers.full?.[0] ?? null;
  }

  /** Log a line now, and keep it for `flush`. */
  notify(text, level) {
    const log = this.#api.logger[level === "warning" ? "warn" : level];
    if (level !== "info" && this.#told.has(text)) return;
    this.#told.add(text);
    log(`${text} (${this.#target.sessionKey})`);
    this.#unshown.push({ text, level });
  }

  /**
   * Show the lines in the session's history, and in a chat, which may be a group, only trouble.
   * Not before a turn's first request: an entry after the user's message would fail the turn.
   */
  async flush() {
    const { logger, config } = this.#api;
    for (const { text, level } of this.#unshown.splice(0)) {
      try {
        const transcripts = await import("openclaw/plugin-sdk/session-transcript-runtime");
        await transcripts.appendAssistantMirrorMessageByIdentity({ ...this.#target, config, text });
        if (this.#chat && level !== "info") await this.#send({ text });
      } catch (error) {
        logger.warn(`jev-prune could not show a notice: ${error.message}`);
      }
    }
  }

  async #send(payload) {
    const { sendDurableMessageBatch } = await import("openclaw/plugin-sdk/channel-outbound");
    const { channel, to, accountId, threadId } = this.#chat;
    const route = { cfg: this.#api.config, channel, to, accountId, threadId };
    const sent = await sendDurableMessageBatch({ ...route, payloads: [payload] });
    if (sent.error) throw sent.error;
  }
}

/** Ask in OpenClaw's own clients. What the user types meanwhile stays a message to the agent. */
async function showDialog(call, request, question, signal) {
  const questions = [{ questionId: "full", ...question }];
  const { id } = await call("question.request", {}, { ...request, questions });
  try {
    // The question expires first, which ends the wait.
    const patience = { timeoutMs: 2 * request.timeoutMs };
    return await call("question.waitAnswer", patience, { id }, { signal });
  } catch (error) {
    await call("question.resolve", {}, { id, cancel: true }).catch(() => {});
    if (signal?.aborted) return {};
    throw error;
  }
}
