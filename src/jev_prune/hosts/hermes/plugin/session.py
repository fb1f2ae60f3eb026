"""One Hermes session, as the bridge needs it described."""

import contextlib
import hashlib
import json
import os
from itertools import pairwise
from pathlib import Path
from typing import Any

from . import bridge
from .bridge import Json
from .fold import Fold
from .history import View, is_reply

CANNOT_PRUNE = "jev-prune cannot prune here, since this agent cannot use the recall tool."
_FACTS = ("model", "window", "limit", "project", "tool_names", "sends_reasoning")


class Session:
    def __init__(self, session_id: str, database: Any) -> None:
        self.id = session_id
        self.view = View()
        self._lineage = _lineage(session_id, database)
        self._introduced = False
        self.last: Json = next(filter(None, map(_remembered, self._lineage)), {})
        """The last request's `_FACTS`, with its `usage` and the `place` that this counted."""

    def call(self, request: Json) -> Json:
        if not self._introduced:
            # A branch of a branch inherits through one that may never have made a request.
            for parent, child in pairwise(reversed(self._lineage)):
                empty = {"op": "project", "format": "anthropic", "messages": []}
                bridge.call(empty | {"session": child, "parent": parent})
            self._introduced = True
        return bridge.call({"session": self.id, **request})

    def exchange(self, messages: list[Json], request: Json, continues: bool = False) -> Json:
        """Send `request` with a snapshot of `messages`, and take in the reply's edits.

        If it `continues` the turn of the last one, what is folded already is left out, so that a
        step does not cost more as a turn grows long. Between turns the fold may have been undone.
        """
        request = {key: self.last.get(key) for key in _FACTS} | request
        replies = [at for at, message in enumerate(messages) if is_reply(message)]
        if replies and self.last.get("place") == _place(messages[: replies[-1]]):
            request["usage"] = self.last.get("usage")
        fold = self.view.fold if continues else Fold()
        folded = fold.apply(messages)
        sends_reasoning = bool(request.pop("sends_reasoning"))
        shown = self.view.for_bridge(folded, request["model"] or "", sends_reasoning)
        reply = self.call(request | {"format": "anthropic", "fold": "projected", "messages": shown})
        self.view.update(folded, reply)
        self.view.fold = fold.after(messages, reply)
        return reply

    def counted(self, messages: list[Json], facts: Json) -> None:
        self.last = facts | {"place": _place(messages)}

    def save(self) -> None:
        """Hermes stores no count for a single request, and a resumed session needs the last."""
        with contextlib.suppress(OSError):  # Without it the size is estimated.
            _file(self.id).parent.mkdir(exist_ok=True)
            _file(self.id).write_text(json.dumps(self.last), "utf-8")

    def forget_count(self) -> None:
        self.last.pop("usage", None)
        self.save()


def _place(messages: list[Json]) -> list[Any]:
    """Where a history ends. After /undo or /retry, a count belongs to another place."""
    replies = 0
    for message in reversed(messages):
        if message.get("role") == "tool":
            return [message.get("tool_call_id"), replies]
        replies += is_reply(message)
    return ["", replies]


def _lineage(session_id: str, database: Any) -> list[str]:
    """The session, then those it was branched or continued from. A sub-agent stands alone."""
    found = [session_id]
    while database and (row := database.get_session(found[-1])) and row["source"] != "subagent":
        if not row["parent_session_id"] or row["parent_session_id"] in found:
            break
        found.append(row["parent_session_id"])
    return found


def _file(session_id: str) -> Path:
    # Clients of Hermes's API server choose their own session ids.
    return bridge.FOLDER / "usage" / hashlib.sha256(os.fsencode(session_id)).hexdigest()[:32]


def _remembered(session_id: str) -> Json:
    try:
        return dict(json.loads(_file(session_id).read_text("utf-8")))
    except (OSError, ValueError):
        return {}
