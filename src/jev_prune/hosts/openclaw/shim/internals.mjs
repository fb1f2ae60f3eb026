// Everything that OpenClaw does not promise to plugins. Each part is looked for, never assumed.

import { getPluginRuntimeGatewayRequestScope } from "openclaw/plugin-sdk/plugin-runtime";

// OpenClaw loads a plugin more than once in a process, and again on each reload.
export const shared = (globalThis[Symbol.for("jev-prune.openclaw")] ??= {
  /** Session id: what to run before each model request of its current turn. */
  watchers: new Map(),
  /** Session key: how to reach the person who started its latest turn, if one did. */
  people: new Map(),
  hooked: new WeakSet(),
});
// A running gateway may have made `shared` with an earlier version of the plugin.
/** The ids of sessions in which no fold has lost its record. */
shared.intact ??= new Set();
/** The ids of sessions that have been told what stands in the way of a prune. */
shared.greeted ??= new Set();

const optional = (name) => import(`openclaw/plugin-sdk/${name}`).catch(() => ({}));

/**
 * Let `shared.watchers` see and edit each request. Returns whether that is possible.
 *
 * A context engine is never shown the running turn's results, and can reach them only through a
 * compaction. The agent loop's `transformContext` sees them all.
 */
export async function hookAgentLoop() {
  const { Agent } = await optional("agent-core");
  const core = Agent && Object.getPrototypeOf(Agent.prototype);
  const create = core?.createLoopConfig;
  if (typeof create !== "function" || !Object.isExtensible(core)) return false;
  if (shared.hooked.has(core)) return true;
  shared.hooked.add(core);
  core.createLoopConfig = function (...args) {
    const config = create.apply(this, args);
    const watch = shared.watchers.get(config.sessionId);
    if (!watch) return config;
    const next = config.transformContext ?? ((messages) => messages);
    config.transformContext = async (messages, signal) =>
      next(await watch(this, messages, signal), signal);
    return config;
  };
  return true;
}

/** The class that reads transcripts as OpenClaw itself does. */
export async function sessionManager() {
  const { SessionManager } = await optional("agent-sessions");
  if (!["openAsync", "openBounded", "openModelContext"].every((name) => SessionManager?.[name])) {
    throw new Error("this version of OpenClaw does not let plugins read a session's context");
  }
  return SessionManager;
}

/** The factory of another plugin's context engine, if that plugin is loaded. */
export function engineFactory(id) {
  const registries = [
    getPluginRuntimeGatewayRequestScope()?.pluginRegistry,
    globalThis[Symbol.for("openclaw.pluginRegistryState")]?.activeRegistry,
  ];
  return registries.map((registry) => registry?.contextEngines?.get(id)).find(Boolean)?.factory;
}
