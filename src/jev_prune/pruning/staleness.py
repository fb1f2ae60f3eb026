"""Which outputs show a file that was edited afterwards."""

import re
from collections.abc import Mapping, Sequence

from jev_prune.pruning.frames import outcome_of
from jev_prune.pruning.ratings import Exchange

_DEEPEST = 24
"""Paths are compared by this many of their last parts."""
_NOT_FROM_PROJECT = re.compile(r"[/\\~]|[A-Za-z]:|\.\.")


class _Edits:
    """The position of each file's last edit."""

    def __init__(self) -> None:
        self._by_path: dict[str, int] = {}
        self._by_ending: dict[str, int] = {}

    def add(self, path: str, position: int) -> None:
        endings = _endings(path)
        self._by_path[endings[0]] = position
        self._by_ending.update(dict.fromkeys(endings, position))

    def of_same(self, path: str) -> int:
        return self._by_path.get(_endings(path)[0], 0)

    def of_alike(self, path: str) -> int:
        """Two paths are alike if one ends with the other."""
        endings = _endings(path)
        shorter = (self._by_path.get(ending, 0) for ending in endings)
        return max(self._by_ending.get(endings[0], 0), *shorter)


def mark(exchanges: Sequence[Exchange], edited_later: Mapping[str, int]) -> None:
    """Set `is_stale`. One file goes by several paths, but by only one from the project's folder."""
    edits = [(position, path, "") for path, position in edited_later.items()]
    for exchange in filter(_made_its_edits, exchanges):
        action = exchange.action
        edits += [(exchange.position, path, action.command) for path in action.edits]
    from_project, from_anywhere = _Edits(), _Edits()
    for position, path, command in sorted(edits):
        (from_project if _is_from_project(path, command) else from_anywhere).add(path, position)
    for exchange in exchanges if edits else ():
        for path in _shown_paths(exchange):
            is_exact = _is_from_project(path, exchange.action.command)
            last_edit = from_project.of_same(path) if is_exact else from_project.of_alike(path)
            if max(last_edit, from_anywhere.of_alike(path)) > exchange.position:
                exchange.is_stale = True


def _is_from_project(path: str, command: str) -> bool:
    """A shell may have changed its folder, in this command or an earlier one."""
    return not command and not _NOT_FROM_PROJECT.match(path)


def _made_its_edits(exchange: Exchange) -> bool:
    # A command can fail after its edit, as in `sed -i ... && make`.
    action = exchange.action
    return bool(action.edits) and (bool(action.command) or outcome_of(exchange) == "ok")


def _shown_paths(exchange: Exchange) -> tuple[str, ...]:
    """Matches, diffs and an edit's echo show a file's lines too."""
    action = exchange.action
    return action.paths if action.kind in ("search", "diff", "edit") else action.reads


def _endings(path: str) -> list[str]:
    """Longest first."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in (".", "..", "~")]
    parts = parts[-_DEEPEST:] or [""]
    return ["/".join(parts[start:]) for start in range(len(parts))]
