// The person behind a session: asking them, and telling them things that the model must not read.

import { isCronSessionKey, isSubagentSessionKey } from "openclaw/plugin-sdk/routing";
import { shared } from "./internals.mjs";

/** The channel name of the Control UI, the TUI and the apps. */
const OWN_CLIENTS = "webchat";

export class User {
  #api;
  #target;
  #told = new Set();

  constructor(api, target) {
    this.#api = api;
    this.#target = target;
  }

  /** Whether a person started this turn, as opposed to a script, a timer or another agent. */
  get present() {
    const { sessionKey } = this.#target;
    if (isSubagentSessionKey(sessionKey) || isCronSessionKey(sessionKey)) return false;
    return this.#origin.messageChannel === OWN_CLIENTS || this.#chat !== undefined;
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

  /** Goes to the log and the session's history. A chat, which may be a group, gets only trouble. */
  async notify(text, level) {
    if (this.#told.has(text)) return;
    this.#told.add(text);
    const { logger, config } = this.#api;
    logger[level === "warning" ? "warn" : level](`${text} (${this.#target.sessionKey})`);
    try {
      const transcripts = await import("openclaw/plugin-sdk/session-transcript-runtime");
      await transcripts.appendAssistantMirrorMessageByIdentity({ ...this.#target, config, text });
      if (this.#chat && level !== "info") await this.#send({ text });
    } catch (error) {
      logger.warn(`jev-prune could not show a notice: ${error.message}`);
    }
  }

  get #origin() {
    return shared.origins.get(this.#target.sessionId) ?? {};
  }

  /** Where to write, if somebody started this turn from a chat app. */
  get #chat() {
    const { deliveryContext: route, requesterSenderId } = this.#origin;
    return requesterSenderId && route?.to && route.channel !== OWN_CLIENTS ? route : undefined;
  }

  async #send(payload) {
    const { sendDurableMessageBatch } = await import("openclaw/plugin-sdk/channel-outbound");
    const { channel, to, accountId, threadId } = this.#chat;
    const route = { channel, to, accountId, threadId };
    const sent = await sendDurableMessageBatch({ cfg: this.#api.config, ...route, payloads: [payload] });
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
