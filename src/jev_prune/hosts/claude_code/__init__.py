"""Claude Code: a plugin of function hooks that answers the host's compaction event."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from jev_prune import hosts
from jev_prune.hosts import HostError, Installer, User

if TYPE_CHECKING:
    from jev_prune.hosts.trial import Trial

_PLUGIN = "jev-prune"
_SOURCE = Path(__file__).parent / "plugin"
# The SDK's opening request loads every plugin and lists their commands, with no model turn.
_INITIALIZE = {"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}}
_PROBE = (
    *("--print", "--verbose", "--no-session-persistence", "--strict-mcp-config"),
    *("--input-format", "stream-json", "--output-format", "stream-json"),
)


class ClaudeCode(Installer):
    name = "claude-code"
    title = "Claude Code"
    program = "claude"
    minimum = "2.1.358"

    @property
    def folder(self) -> Path:
        """Plugins here load by themselves. A marketplace would rewrite the user's settings.json."""
        config = os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"
        return Path(config) / "skills" / _PLUGIN

    def installed(self) -> bool:
        return (self.folder / "hooks" / "launch.mjs").exists()

    def shim(self) -> tuple[Path, Mapping[str, str]]:
        files = hosts.javascript("hooks")
        del files["hooks/bridge.mjs"]  # It needs Node, which the host's hooks do not have.
        return _SOURCE, files

    def install(self, user: User) -> None:
        if self.folder.exists() and not self.installed():
            raise HostError(f"{self.folder} holds something else: move it away and install again")
        self.stage(*self.shim())
        user.say(f"Wrote the plugin to {self.folder}. New sessions load it; no setting changed.")

    def uninstall(self, user: User) -> None:
        self.unstage()
        user.say(f"Removed {self.folder}. Pruned sessions still open.")

    def check(self) -> str:
        printed = self.run(*_PROBE, stdin=f"{json.dumps(_INITIALIZE)}\n")
        events = [json.loads(line) for line in printed.split("\n") if line.startswith("{")]
        loaded = False
        for event in events:
            match event:
                case {"subtype": "ui_log", "plugin": "jev-prune", "text": str(complaint)}:
                    raise HostError(f"the plugin loads, but says: {complaint}")
                case {"response": {"response": {"commands": list(commands)}}}:
                    loaded = any(command["name"] == "prune" for command in commands)
        if not loaded:
            raise HostError(
                f"{self.title} does not load the plugin in {self.folder}. It may be turned off "
                f"(`claude plugin enable {_PLUGIN}@skills-dir`), or hooks may be, by "
                "`disableAllHooks` or by your organisation"
            )
        self.check_staged(*self.shim())
        return "the plugin loads, reaches Python and registers /prune"

    def try_out(self, trial: "Trial") -> None:
        trial.env |= {
            "ANTHROPIC_API_KEY": trial.key,
            "ANTHROPIC_BASE_URL": trial.url,
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000",  # The least that it accepts.
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }
        trial.install(self.name)
        trial.read_with(lambda path: ("Read", {"file_path": str(path)}))
        trial.run(self.program, "--print", "--model", "sonnet", trial.prompt)


INSTALLER = ClaudeCode()
