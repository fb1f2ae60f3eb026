"""Pi: an extension in its `extensions` folder. No setting of Pi's changes."""

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from jev_prune import hosts
from jev_prune.hosts import HostError, Installer, User

if TYPE_CHECKING:
    from jev_prune.hosts.trial import Trial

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

    def shim(self) -> tuple[Path, Mapping[str, str]]:
        return SOURCE, hosts.javascript()

    def install(self, user: User) -> None:
        if self.folder.exists() and not self.installed():
            raise HostError(f"{self.folder} holds another extension: move it away first")
        self.stage(*self.shim())
        user.say(f"Wrote the extension to {self.folder}. It adds /prune and a recall tool.")

    def uninstall(self, user: User) -> None:
        self.unstage()
        with contextlib.suppress(OSError):  # It stays if other extensions are in it.
            self.folder.parent.rmdir()
        user.say(f"Removed {self.folder}. Pruned sessions still open, and stay pruned.")

    def check(self) -> str:
        self.check_staged(*self.shim())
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
        return "it loads the extension and offers /prune"

    def try_out(self, trial: "Trial") -> None:
        model = {"id": trial.model, "contextWindow": trial.window, "maxTokens": 4000}
        provider = {"baseUrl": f"{trial.url}/v1", "api": "openai-completions", "apiKey": trial.key}
        providers = {"trial": provider | {"models": [model]}}
        trial.write(trial.home / ".pi/agent/models.json", {"providers": providers})
        trial.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
        trial.install(self.name)
        trial.read_with(lambda path: ("read", {"path": str(path)}))
        trial.run(self.program, "--model", f"trial/{trial.model}", "-p", trial.prompt)


INSTALLER = Pi()
