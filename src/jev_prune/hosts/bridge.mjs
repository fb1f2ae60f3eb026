// The client side of docs/bridge.md: one Python child, started on demand and again after a failure.

import { spawn } from "node:child_process";

const DEFAULT_SECONDS = 60;

export class Bridge {
  #launch;
  #child = null;
  #lastId = 0;

  /** @param {{command: string[], env: Record<string, string>}} launch from launch.mjs */
  constructor(launch) {
    this.#launch = launch;
  }

  /** Resolves to the reply. Rejects, naming the cause, on an `error` reply or with no reply. */
  call = async (request) => {
    if (!this.#child?.alive) this.#child = new Child(this.#launch);
    const reply = await this.#child.send({ ...request, id: ++this.#lastId });
    if (reply.error) throw new Error(reply.error);
    return reply;
  };

  close() {
    this.#child?.stop("the session was closed");
  }
}

class Child {
  alive = true;
  #process;
  #waiting = new Map();

  constructor({ command: [python, ...args], env }) {
    const child = spawn(python, args, { env: { ...process.env, ...env }, windowsHide: true });
    this.#process = child;
    let unfinished = "";
    let errors = "";
    // Not readline, which also breaks lines at U+2028 inside a JSON string.
    child.stdout.setEncoding("utf8").on("data", (chunk) => {
      const lines = chunk.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      for (const line of lines) this.#receive(line);
    });
    child.stderr.setEncoding("utf8").on("data", (chunk) => {
      errors = (errors + chunk).slice(-1000);
    });
    child.stdin.on("error", () => {}); // A broken pipe is reported by "close", with its cause.
    child.on("error", (error) => {
      this.stop(`Python could not be started (${python}: ${error.code ?? error.message})`);
    });
    child.on("close", (status, signal) => {
      const last = errors.trim().split("\n").pop();
      this.stop(`Python stopped (${signal ?? `status ${status}`})${last ? `: ${last}` : ""}`);
    });
    // An idle child must not keep the host from exiting; it ends when its input closes.
    for (const handle of [child, child.stdin, child.stdout, child.stderr]) handle.unref?.();
  }

  send(request) {
    const line = `${JSON.stringify(request)}\n`;
    const chosen = Number(process.env.JEV_PRUNE_BRIDGE_TIMEOUT);
    const seconds = chosen > 0 ? chosen : DEFAULT_SECONDS;
    return new Promise((resolve, reject) => {
      const giveUp = () => this.stop(`Python did not answer in ${seconds} seconds`);
      this.#waiting.set(request.id, { resolve, reject, timer: setTimeout(giveUp, seconds * 1000) });
      this.#process.stdin.write(line);
    });
  }

  /** Safe at any moment: the store commits whole or not at all. */
  stop(cause) {
    this.alive = false;
    this.#process.kill("SIGKILL");
    for (const id of this.#waiting.keys()) this.#take(id).reject(new Error(cause));
  }

  #receive(line) {
    try {
      const reply = JSON.parse(line);
      this.#take(reply.id).resolve(reply);
    } catch {
      this.stop(`Python sent something that is not a reply: ${line.slice(0, 200)}`);
    }
  }

  #take(id) {
    const waiter = this.#waiting.get(id);
    this.#waiting.delete(id);
    clearTimeout(waiter.timer);
    return waiter;
  }
}
