// For OpenCode 2, `jev-prune install opencode` turns off automatic compaction in the user's
// settings, and notes what it found there. Version 1 reads the same settings.

import { existsSync, readFileSync } from "node:fs";

const NOTE = new URL("./before.json", import.meta.url);

/** `{ was_on }`, or null if the settings were left alone. */
export function autoCompactionBefore() {
  return existsSync(NOTE) ? JSON.parse(readFileSync(NOTE, "utf8")) : null;
}
