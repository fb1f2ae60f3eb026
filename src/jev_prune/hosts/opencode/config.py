"""The two entries that install makes in OpenCode's settings, and takes out again to the letter."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jev_prune.files import write_atomically
from jev_prune.hosts import HostError, json5text

SIGNATURE = "// Written by `jev-prune install opencode`.\n"
DIALOG = "./jev-prune/tui.js"

_AUTO = ["compaction", "auto"]


@dataclass(frozen=True, slots=True)
class _File:
    path: Path
    empty: str = f"{SIGNATURE}{{}}\n"
    """What stands for a missing file. A file that is back to this is deleted."""

    def read(self) -> str:
        data = self.path.read_bytes() if self.path.exists() else b""
        return data.decode(errors="surrogateescape") if data.strip() else self.empty

    def get(self, key: str, kind: type) -> Any:
        try:
            settings = json5text.get(self.read(), [])
        except ValueError as error:
            raise HostError(f"{self.path} cannot be read: {error}") from None
        if not isinstance(settings, dict) or not isinstance(settings.get(key, kind()), kind):
            wanted = "a list" if kind is list else "an object"
            raise HostError(f'{self.path} must hold an object, and its "{key}" must be {wanted}')
        return settings.get(key)

    def write(self, text: str) -> None:
        if text == self.empty:
            self.path.unlink()
        else:
            write_atomically(self.path, text.encode(errors="surrogateescape"))


class TerminalPlugins:
    """Version 1's terminal loads only the plugins that are listed."""

    def __init__(self, folder: Path) -> None:
        # OpenCode merges it with tui.json. Making that one would keep OpenCode from moving an
        # older theme and keys there from opencode.json.
        self.path = folder / "tui.jsonc"
        self._file = _File(self.path)

    def listed(self) -> list[object] | None:
        found: list[object] | None = self._file.get("plugin", list)
        return found

    def has_dialog(self) -> bool:
        return DIALOG in (self.listed() or [])

    def add_dialog(self) -> None:
        end = len(self.listed() or [])
        self._file.write(json5text.put(self._file.read(), ["plugin", end], DIALOG))

    def remove_dialog(self, keeps_list: bool) -> None:
        listed = self.listed() or []
        keys: list[str | int] = ["plugin"]
        if keeps_list or len(listed) > 1:
            keys.append(listed.index(DIALOG))
        self._file.write(json5text.delete(self._file.read(), keys))


@dataclass(frozen=True, slots=True)
class Before:
    """Automatic compaction as install found it. The plugin reads `was_on`."""

    was_on: bool
    had_section: bool
    had_key: bool


class AutoCompaction:
    """Version 2 lets no plugin turn it off, or cancel a compaction."""

    def __init__(self, folder: Path) -> None:
        # It overrides opencode.json. Version 1 would add a schema to a file that has none.
        self.path = folder / "opencode.jsonc"
        schema = '"$schema": "https://opencode.ai/config.json"'
        self._file = _File(self.path, f"{SIGNATURE}{{\n  {schema}\n}}\n")
        self._overridden = _File(folder / "opencode.json")

    def is_on(self) -> bool:
        section = self._overridden.get("compaction", dict) or {}
        section |= self._file.get("compaction", dict) or {}
        return section.get("auto") is not False

    def now(self) -> Before:
        section = self._file.get("compaction", dict)
        return Before(self.is_on(), section is not None, "auto" in (section or {}))

    def turn_off(self) -> None:
        self._file.write(json5text.put(self._file.read(), _AUTO, False))

    def restore(self, before: Before) -> bool:
        """False if there is nothing to put back, or the user has changed the setting since."""
        section = self._file.get("compaction", dict) or {}
        if not before.was_on or section.get("auto") is not False:
            return False
        if before.had_key:
            text = json5text.put(self._file.read(), _AUTO, True)
        elif before.had_section or len(section) > 1:
            text = json5text.delete(self._file.read(), _AUTO)
        else:
            text = json5text.delete(self._file.read(), ["compaction"])
        self._file.write(text)
        return True
