"""Pi: an extension in its `extensions` folder. No setting of Pi's changes."""

import contextlib
import json
import os
from pathlib import Path

from jev_prune import hosts
from jev_prune.hosts import HostError, Installer, User

SOURCE = Path(__file__).with_name("extension")


class Pi(Installer):
    name = program = "pi"
    title = "Pi"
    minimum = "1.11.0"

    @property
    def folder(self) -> Path:
        agent = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")
        return agent.expanduser().absolute() / "extensions" / "jev-prune"

    def installed(self) -> bool:
        return (self.folder / "launch.mjs").exists()

    def install(self, user: User) -> None:
        if self.folder.exists() and not self.installed():
            raise HostError(f"{self.folder} holds another extension: move it away first")
        self.stage(SOURCE, hosts.javascript())
        user.say(f"Wrote the extension to {self.folder}. It adds /prune and a recall tool.")

    def uninstall(self, user: User) -> None:
        self.unstage()
        with contextlib.suppress(OSError):  # It stays if other extensions are in it.
            self.folder.parent.rmdir()
        user.say(f"Removed {self.folder}. Pruned sessions still open, and stay pruned.")

    def check(self) -> str:
        self.check_staged(SOURCE, hosts.javascript())
        asked = json.dumps({"type": "get_commands"})
        printed = self.run("--mode", "rpc", "--no-session", "--offline", stdin=f"{asked}\n")
        commands = [
            command
            for line in printed.split("\n")
            if line.startswith("{") and (message := json.loads(line)).get("type") == "response"
            for command in message.get("data", {}).get("commands", [])
        ]
        if not any(Path(c["sourceInfo"]["path"]).parent.name == "jev-prune" for c in commands):
            raise HostError(f"Pi does not load {self.folder}: enable it in `pi config`")
        return "loads the extension and offers /prune"


INSTALLER = Pi()
