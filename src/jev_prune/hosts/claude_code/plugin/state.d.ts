// Claude Code wants every value that a plugin keeps to be declared.
declare module "claude-code" {
  interface PluginState {
    "jev-prune": { owner: string };
  }
}
