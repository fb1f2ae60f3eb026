"""Which outputs show a file that was edited afterwards."""

from collections.abc import Mapping, Sequence

from jev_prune.pruning.frames import outcome_of
from jev_prune.pruning.ratings import Exchange

_DEEPEST = 24
"""Paths are compared by this many of their last parts."""


def mark(exchanges: Sequence[Exchange], edited_later: Mapping[str, int]) -> None:
    """Set `is_stale`. One file goes by several paths: two match if one ends with the other."""
    edits = list(edited_later.items())
    for exchange in exchanges:
        if _made_its_edits(exchange):
            edits += [(path, exchange.position) for path in exchange.action.edits]
    by_path: dict[str, int] = {}
    by_ending: dict[str, int] = {}
    for path, position in sorted(edits, key=lambda edit: edit[1]):
        endings = _endings(path)
        by_path[endings[0]] = position
        by_ending.update(dict.fromkeys(endings, position))
    for exchange in exchanges if edits else ():
        for path in _shown_paths(exchange):
            endings = _endings(path)
            last_edit = max(by_ending.get(endings[0], 0), *(by_path.get(e, 0) for e in endings))
            if last_edit > exchange.position:
                exchange.is_stale = True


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
