"""OpenCode 1 and 2: a server plugin that prunes, and a terminal plugin that shows its question.

The two versions share one folder of settings, and the name of their program.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from jev_prune import hosts
from jev_prune.files import write_atomically
from jev_prune.formats import overflow
from jev_prune.hosts import HostError, Installer, User
from jev_prune.hosts.opencode.config import SIGNATURE, AutoCompaction, Before, TerminalPlugins

if TYPE_CHECKING:
    from jev_prune.hosts.trial import Trial

SOURCE = Path(__file__).with_name("plugin")

_HAD_LIST = "had-plugin-list"
"""A file in the staged folder: the list was the user's, so it stays even if it ends up empty."""
_BEFORE = "before.json"

_LOADERS_1 = {"jev-prune.js": "server.js"}
_LOADERS_2 = {"jev-prune/server.js": "v2/server.js", "jev-prune/tui.js": "v2/tui.js"}
"""Files in OpenCode's `plugins` folder, and the staged file that each loads."""
_MINIMUM_2 = "2.2.5"
_AGAIN = "run `jev-prune install opencode` again"


class OpenCode(Installer):
    name = program = "opencode"
    title = "OpenCode"
    minimum = "1.19.5"
    kept = (_HAD_LIST, _BEFORE)

    def __init__(self) -> None:
        self._versions: dict[str | None, str] = {}
        """By program. Version 1 is slow to tell, and install needs to know several times."""

    @property
    def folder(self) -> Path:
        base = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
        return base.expanduser().absolute() / "opencode" / "jev-prune"

    @property
    def _plugins(self) -> Path:
        return self.folder.with_name("plugins")

    def installed(self) -> bool:
        loaders = (self._plugins / name for name in _LOADERS_1 | _LOADERS_2)
        return (self.folder / "launch.mjs").exists() or any(map(_is_ours, loaders))

    def shim(self) -> tuple[Path, Mapping[str, str]]:
        wordings = f"export default {json.dumps(overflow.PATTERN)};\n"
        return SOURCE, hosts.javascript() | {"overflow.mjs": wordings}

    def version(self) -> str:
        program = shutil.which(self.program)
        if program not in self._versions:
            self._versions[program] = super().version()
        found = self._versions[program]
        numbers = [int(part) for part in found.split(".")]
        if [2] <= numbers < [int(part) for part in _MINIMUM_2.split(".")]:
            raise HostError(f"OpenCode {found} is too old: update it to {_MINIMUM_2} or later")
        return found

    def _is_version_1(self) -> bool:
        return self.version().startswith("1.")

    def install(self, user: User) -> None:
        has_1 = self._is_version_1()
        has_2 = not has_1 or shutil.which("opencode2") is not None
        # Version 1 passes over version 2's loaders. After an upgrade they say to install again.
        loaders = _LOADERS_1 | _LOADERS_2 if has_1 else _LOADERS_2
        self._refuse_to_overwrite(loaders)
        terminal, auto = TerminalPlugins(self.folder.parent), AutoCompaction(self.folder.parent)
        lacks_dialog = has_1 and not terminal.has_dialog()

        # What was found is noted first, so that uninstall can undo an install that was killed.
        source, files = self.shim()
        notes = {}
        if (self.folder / _HAD_LIST).exists() or (lacks_dialog and terminal.listed() is not None):
            notes[_HAD_LIST] = ""
        before = self._before()
        if has_2 and (before is None or auto.is_on()):
            before = auto.now()
        if before:
            notes[_BEFORE] = json.dumps(asdict(before))
        self.stage(source, {**files, **notes})

        self._write_loaders(loaders)
        user.say(f"Wrote the plugin to {self.folder}, and what loads it to {self._plugins}.")
        if lacks_dialog:
            terminal.add_dialog()
            user.say(f"Listed its dialog in {terminal.path}.")
        if has_2 and auto.is_on():
            auto.turn_off()
            user.say(f"Turned off compaction.auto in {auto.path}; uninstall turns it on again.")
        user.say("It adds /prune and a recall tool, and takes over from automatic compaction.")

    def refresh(self) -> bool:
        """An old install has nothing that version 2 loads, and would fall silent after a move."""
        if not super().refresh():
            return False
        if not (self._plugins / "jev-prune").exists():
            self._write_loaders(_LOADERS_2)
        return True

    def _write_loaders(self, loaders: Mapping[str, str]) -> None:
        for name, target in loaders.items():
            loader = self._plugins / name
            loader.parent.mkdir(parents=True, exist_ok=True)
            text = f"export {{ default }} from {json.dumps(str(self.folder / target))};\n"
            write_atomically(loader, (SIGNATURE + text).encode())

    def _refuse_to_overwrite(self, loaders: Mapping[str, str]) -> None:
        if self.folder.exists() and not (self.folder / "launch.mjs").exists():
            raise HostError(f"{self.folder} holds something else: move it away first")
        for loader in (self._plugins / name for name in loaders):
            if loader.exists() and not _is_ours(loader):
                raise HostError(f"{loader} is another plugin: move it away first")

    def _before(self) -> Before | None:
        note = self.folder / _BEFORE
        return Before(**json.loads(note.read_bytes())) if note.exists() else None

    def uninstall(self, user: User) -> None:
        terminal, auto = TerminalPlugins(self.folder.parent), AutoCompaction(self.folder.parent)
        has_dialog = terminal.has_dialog()
        if (before := self._before()) and auto.restore(before):
            user.say(f"Turned compaction.auto on again in {auto.path}.")
        if has_dialog:
            terminal.remove_dialog(keeps_list=(self.folder / _HAD_LIST).exists())
            user.say(f"Took the dialog out of {terminal.path}.")
        for name in _LOADERS_1 | _LOADERS_2:
            if _is_ours(self._plugins / name):
                (self._plugins / name).unlink()
        for folder in (self._plugins / "jev-prune", self._plugins):
            with contextlib.suppress(OSError):  # It stays if other plugins are in it.
                folder.rmdir()
        self.unstage()
        user.say(
            f"Removed {self.folder} and what loads it. Pruned sessions still open. Folded steps "
            "are back in them, so OpenCode may summarise a long one at once. If one is too long "
            "even for that, `jev-prune handoff` carries its work to a new session."
        )

    def check(self) -> str:
        self.check_staged(*self.shim())
        if self._is_version_1():
            self._check_1()
        else:
            self._check_2()
        return "it loads the plugin and offers /prune"

    def _check_1(self) -> None:
        terminal = TerminalPlugins(self.folder.parent)
        if not terminal.has_dialog():
            raise HostError(f"{terminal.path} lacks the dialog: {_AGAIN}")
        # The command is in the settings only if the plugin has put it there.
        if "with no summary [undo" not in self.run("debug", "config"):
            loader = self._plugins / "jev-prune.js"
            raise HostError(f"OpenCode does not load {loader}: unset OPENCODE_PURE, or {_AGAIN}")

    def _check_2(self) -> None:
        auto = AutoCompaction(self.folder.parent)
        if auto.is_on() or not self._before():
            raise HostError(f"OpenCode 2 would summarise without asking: {_AGAIN}")
        # A call to the plugin waits for it to load. OpenCode's lists do not.
        call = ("POST", "/api/rpc/jev-prune/tell", "--data", '{"input": {}}')
        try:
            self.run("api", "--standalone", *call)
        except HostError as error:
            loader = self._plugins / "jev-prune"
            raise HostError(f"OpenCode does not load {loader}: {_AGAIN}. {error}") from None

    def try_out(self, trial: "Trial") -> None:
        limit = {"context": trial.window, "output": trial.window // 4}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{trial.url}/v1", "apiKey": trial.key},
            "models": {trial.model: {"limit": limit}},
        }
        settings = {
            "model": f"trial/{trial.model}",
            "enabled_providers": ["trial"],
            "share": "disabled",
            "provider": {"trial": provider},
        }
        trial.write(trial.home / ".config/opencode/opencode.json", settings)
        for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"):
            trial.env[f"OPENCODE_DISABLE_{feature}"] = "1"
        trial.env["OPENCODE_MODELS_PATH"] = str(trial.write(trial.home / "models.json", {}))
        trial.install(self.name)
        # Without `--standalone`, version 2 would leave a background service running.
        key, options = ("filePath", []) if self._is_version_1() else ("path", ["--standalone"])
        trial.read_with(lambda path: ("read", {key: str(path)}))
        trial.run(self.program, "run", *options, trial.prompt)


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(SIGNATURE.encode())


INSTALLER = OpenCode()
