"""OpenCode: a server plugin that prunes, and a terminal plugin that shows its question."""

import contextlib
import json
import os
import re
from pathlib import Path

from jev_prune import hosts
from jev_prune.files import write_atomically
from jev_prune.hosts import HostError, Installer, User, json5text

SOURCE = Path(__file__).with_name("plugin")
ENTRY = "./jev-prune/tui.js"
_SIGNATURE = "// Written by `jev-prune install opencode`.\n"
_EMPTY = f"{_SIGNATURE}{{}}\n"
_HAD_LIST = "had-plugin-list"
"""A file in the staged folder: the list was the user's, so it stays even if it ends up empty."""


class OpenCode(Installer):
    name = program = "opencode"
    title = "OpenCode"
    minimum = "1.19.5"

    @property
    def folder(self) -> Path:
        base = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
        return base.expanduser().absolute() / "opencode" / "jev-prune"

    @property
    def _loader(self) -> Path:
        return self.folder.with_name("plugins") / "jev-prune.js"

    @property
    def _tui(self) -> Path:
        # OpenCode merges it with tui.json. Making that one would keep OpenCode from moving an
        # older theme and keys there from opencode.json.
        return self.folder.with_name("tui.jsonc")

    def installed(self) -> bool:
        return (self.folder / "launch.mjs").exists() or _is_ours(self._loader)

    def install(self, user: User) -> None:
        if self.folder.exists() and not (self.folder / "launch.mjs").exists():
            raise HostError(f"{self.folder} holds something else: move it away first")
        if self._loader.exists() and not _is_ours(self._loader):
            raise HostError(f"{self._loader} is another plugin: move it away first")
        text, listed = self._read_tui()
        files = hosts.javascript()
        if (self.folder / _HAD_LIST).exists() or (listed is not None and ENTRY not in listed):
            files[_HAD_LIST] = ""
        self.stage(SOURCE, files)
        self._loader.parent.mkdir(exist_ok=True)
        write_atomically(self._loader, self._loader_text().encode())
        user.say(f"Wrote the plugin to {self.folder}, and {self._loader} to load it.")
        if ENTRY not in (listed or []):
            text = json5text.put(text, ["plugin", len(listed or [])], ENTRY)
            write_atomically(self._tui, text.encode(errors="surrogateescape"))
            user.say(f"Listed its dialog in {self._tui}.")
        user.say("It adds /prune and a recall tool, and takes over from automatic compaction.")

    def uninstall(self, user: User) -> None:
        text, listed = self._read_tui()
        if listed and ENTRY in listed:
            whole = len(listed) == 1 and not (self.folder / _HAD_LIST).exists()
            text = json5text.delete(text, ["plugin"] if whole else ["plugin", listed.index(ENTRY)])
            if text == _EMPTY:
                self._tui.unlink()
            else:
                write_atomically(self._tui, text.encode(errors="surrogateescape"))
            user.say(f"Took the dialog out of {self._tui}.")
        if _is_ours(self._loader):
            self._loader.unlink()
        with contextlib.suppress(OSError):  # It stays if other plugins are in it.
            self._loader.parent.rmdir()
        self.unstage()
        user.say(
            f"Removed {self.folder} and {self._loader}. Pruned sessions still open, "
            "with OpenCode's own stub for each pruned output."
        )

    def check(self) -> str:
        self.check_staged(SOURCE, hosts.javascript())
        if ENTRY not in (self._read_tui()[1] or []):
            raise HostError(f"{self._tui} lacks the dialog: run `jev-prune install opencode` again")
        # The command is in the settings only if the plugin has put it there.
        if not re.search(r"/(jev-)?prune undo", self.run("debug", "config")):
            raise HostError(
                f"OpenCode does not load {self._loader}: unset OPENCODE_PURE, "
                "or run `jev-prune install opencode` again"
            )
        return "loads the plugin and offers /prune"

    def _loader_text(self) -> str:
        server = json.dumps(str(self.folder / "server.js"))
        return f"{_SIGNATURE}export {{ default }} from {server};\n"

    def _read_tui(self) -> tuple[str, list[object] | None]:
        """The terminal's settings as they are written, and their list of plugins."""
        data = self._tui.read_bytes() if self._tui.exists() else b""
        text = data.decode(errors="surrogateescape") if data.strip() else _EMPTY
        try:
            settings = json5text.get(text, [])
        except ValueError as error:
            raise HostError(f"{self._tui} cannot be read: {error}") from None
        if not isinstance(settings, dict) or not isinstance(settings.get("plugin", []), list):
            raise HostError(f'{self._tui} must hold an object, and its "plugin" must be a list')
        return text, settings.get("plugin")


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(_SIGNATURE.encode())


INSTALLER = OpenCode()
