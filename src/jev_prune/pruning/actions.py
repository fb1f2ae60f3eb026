"""What a tool call did, whatever the host calls its tools."""

from dataclasses import dataclass
from typing import Literal

from jev_prune.conversation import Call

Kind = Literal["read", "search", "list", "edit", "test", "diff", "run", "web", "agent", "other"]

_BY_NAME: dict[str, Kind] = {"read": "read", "read_file": "read", "edit": "edit", "write": "edit"}


@dataclass(slots=True)
class Action:
    kind: Kind
    paths: tuple[str, ...] = ()
    """Every file or folder that the call names."""
    reads: tuple[str, ...] = ()
    """The files whose text the call printed."""
    command: str = ""
    """The shell command, if it ran one."""


def action_of(call: Call) -> Action:
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    named = (arguments.get(key) for key in ("path", "file_path", "filePath"))
    paths = tuple(path for path in named if isinstance(path, str))
    kind = _BY_NAME.get(call.name.lower(), "other")
    return Action(kind, paths, paths if kind == "read" else (), str(arguments.get("command", "")))
