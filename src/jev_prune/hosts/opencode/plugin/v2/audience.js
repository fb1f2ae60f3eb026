// Who is there to ask, and to tell. One server serves all of a user's terminals and scripts, so a
// session is attended only if some terminal says that it has it open.

import { RPC, Terminals } from "../dialog.js";

/** How long after a run's start a terminal may still speak up. */
const ROLL_CALL_MS = 5000;

export class Audience {
  #publish;
  #terminals;
  #rollCalls = new Map(); // By session.

  /** `onArrival` is called when a terminal starts. */
  static async register(ctx, onArrival) {
    const audience = new Audience();
    audience.#terminals = new Terminals((message) => audience.#publish(message));
    const { events } = await ctx.rpc.register(RPC, {
      async tell(message) {
        audience.#receive(message, onArrival);
        return {};
      },
    });
    audience.#publish = (message) => events.emit("told", message);
    return audience;
  }

  #receive(message, onArrival) {
    this.#terminals.receive(message);
    if (message.kind !== "here") return;
    const rollCall = this.#rollCalls.get(message.session);
    if (rollCall) {
      rollCall.isAnswered = true;
      rollCall.resolve();
    }
    if (!message.session) onArrival();
  }

  /** Call before each request, since a terminal may open a session that is already running. */
  look(session) {
    if (!this.#rollCalls.has(session)) {
      const rollCall = { ...Promise.withResolvers(), isAnswered: false };
      setTimeout(rollCall.resolve, ROLL_CALL_MS).unref();
      this.#rollCalls.set(session, rollCall);
    }
    if (!this.#rollCalls.get(session).isAnswered) this.#terminals.look(session);
  }

  async attends(session) {
    const rollCall = this.#rollCalls.get(session);
    await rollCall?.promise;
    return Boolean(rollCall?.isAnswered);
  }

  forget(session) {
    this.#rollCalls.delete(session);
  }

  ask(session, question, signal) {
    return this.#terminals.ask(session, question, signal);
  }

  report(session, text, level) {
    return this.#terminals.report(text, level, session);
  }
}
