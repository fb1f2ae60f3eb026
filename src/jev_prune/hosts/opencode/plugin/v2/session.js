// One OpenCode 2 session as the bridge sees it.

import overflowWords from "../overflow.mjs";
import recall from "../recall.mjs";
import { HOST } from "../runs.js";

// OpenCode's own figures for the room it holds back, and for what it keeps beside a summary.
const RESERVE_SHARE = 0.15;
const LEAST_RESERVE = 16_000;
const RECENT_SHARE = 0.25;
const MOST_RECENT = 30_000;
const CHARACTERS_PER_TOKEN = 4;

const OVERFLOW = new RegExp(overflowWords, "i");

export const isOverflow = (text) => OVERFLOW.test(text);

export function isRefusal(error) {
  const said = `${error?.message} ${error?.response?.body}`;
  return error?.type === "provider.invalid-request" && isOverflow(said);
}

export function identity({ id, fork }) {
  return { host: HOST, session: id, parent: fork?.sessionID };
}

export class Session {
  #window;
  #checkpoint;

  /** Without `model`, it is the one that the session's next request would go to. */
  static async open(ctx, sessionID, model) {
    const session = new Session();
    const info = await ctx.session.get({ sessionID });
    const all = await ctx.session.context({ sessionID });
    // Undone messages stay stored until the next prompt.
    const undone = all.findIndex(({ id }) => id === info.revert?.messageID);
    session.info = info;
    session.messages = undone < 0 ? all : all.slice(0, undone);
    // A pin or a focus may come before the first message, when no model need be known yet.
    session.model = model ?? info.model ?? session.#lastReply?.model ?? {};
    const { data: models } = await ctx.model.list();
    const { providerID, id } = session.model;
    session.#measure(models.find((one) => one.providerID === providerID && one.id === id));
    session.#boundCheckpoint();
    return session;
  }

  #measure(model) {
    const { context = 0, input = 0 } = model?.limit ?? {};
    this.#window = context && input ? Math.min(context, input) : context || input;
    const least = this.#window >= 2 * LEAST_RESERVE ? LEAST_RESERVE : 0;
    this.limit = this.#window - Math.max(Math.floor(this.#window * RESERVE_SHARE), least);
    this.modelName = model?.modelID ?? this.model.id;
  }

  /**
   * Beside a summary OpenCode quotes the whole of the last turn, from its store. Prunes let a turn
   * grow past any window, and then no summary would make room. So the quote's middle is left out.
   */
  #boundCheckpoint() {
    const [first] = this.messages;
    const whole = first?.type === "compaction" ? first.metadata?.recent : undefined;
    if (!whole || !this.limit) return;
    const room = Math.min(MOST_RECENT, this.limit * RECENT_SHARE) * CHARACTERS_PER_TOKEN;
    const shown = withoutOldSteps(whole, room);
    if (shown === whole) return;
    this.#checkpoint = { id: first.id, whole, shown };
    this.messages[0] = { ...first, metadata: { ...first.metadata, recent: shown } };
  }

  /** A request's `messages`, with the quote beside its summary bounded. */
  withCheckpoint(messages) {
    if (!this.#checkpoint) return messages;
    const { id, whole, shown } = this.#checkpoint;
    const bounded = (part) => ({ ...part, text: part.text.replace(whole, () => shown) });
    return messages.map((message) =>
      message.id === id ? { ...message, content: message.content.map(bounded) } : message,
    );
  }

  get #lastReply() {
    return this.messages.findLast(
      ({ type, tokens, error }) => type === "assistant" && (tokens || isRefusal(error)),
    );
  }

  /** Whether a summary has been made or tried, and nobody has said anything since. */
  get justCompacted() {
    const last = this.messages.findLast(
      ({ type, tokens }) => type === "compaction" || type === "user" || tokens,
    );
    return last?.type === "compaction";
  }

  fits(tokens) {
    return !this.#window || tokens < this.#window;
  }

  /** Why OpenCode itself would compact now, or null. What it saw before a prune no longer counts. */
  trigger(prunedAt = 0) {
    const reply = this.#lastReply;
    if (!reply || reply.time.created <= prunedAt) return null;
    if (isRefusal(reply.error)) {
      const { providerID, id } = this.model;
      return reply.model.providerID === providerID && reply.model.id === id ? "overflow" : null;
    }
    const { input, output, reasoning, cache } = reply.tokens;
    const counted = input + output + reasoning + cache.read + cache.write;
    return this.limit && counted >= this.limit ? "threshold" : null;
  }

  snapshot(canRecall) {
    return {
      ...identity(this.info),
      format: "opencode2",
      messages: this.messages.map(described),
      model: this.modelName,
      window: this.#window,
      limit: this.limit,
      fold: canRecall ? "projected" : undefined,
      tool_names: canRecall ? [recall.name] : [],
      project: this.info.location.directory,
    };
  }
}

/** Without what only OpenCode's screen uses, such as the diff of each edit. */
function described(message) {
  if (message.type !== "assistant") return message;
  const content = message.content.map((part) =>
    part.state ? { ...part, state: { ...part.state, metadata: undefined } } : part,
  );
  return { ...message, content };
}

/** The quote's last `room` characters or so, and all that the user said before them. */
function withoutOldSteps(quote, room) {
  if (quote.length <= room) return quote;
  const entries = quote.split(/(?<=\n\n)(?=\[(?:User|Assistant|Skill|Synthetic|Shell)[^\n]*?\])/);
  const note = "[Steps that the summary covers are left out. Search finds their output.]\n\n";
  const kept = [];
  let left = quote.length;
  for (const entry of entries) {
    if (left <= room || !entry.startsWith("[Assistant")) kept.push(entry);
    else if (kept.at(-1) !== note) kept.push(note);
    left -= entry.length;
  }
  return kept.join("");
}
