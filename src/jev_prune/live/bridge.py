"""The JSON lines protocol between a host's shim and Python. See docs/bridge.md."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from typing import Any

from jev_prune import settings
from jev_prune.errors import InputError, PruneError
from jev_prune.live import policy, snapshot
from jev_prune.live.lineage import inherit
from jev_prune.live.pruner import session_name
from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot, optional, required
from jev_prune.model.conversation import Conversation
from jev_prune.model.edits import (
    DropThinking,
    InsertRecord,
    RemoveMessage,
    ReplaceOutput,
    RestoreMessages,
)
from jev_prune.store import Store, recalls

MAX_REQUEST = 512 * 2**20

_COMMANDS: dict[str, Callable[[Session], policy.Reply]] = {
    "prune": policy.prune,
    "undo": policy.undo,
    "project": policy.project,
    "archive": policy.archive,
}


def handle(request: dict[str, Any]) -> dict[str, Any]:
    """The settings are read afresh each time, so a long-lived bridge sees changes."""
    op = required(request, "op")
    if op not in ("hello", "step", "command", "recall", *_COMMANDS):
        raise InputError(f"unknown op {op!r}")
    loaded = settings.inspect(optional(request, "project", str, ""))
    if op == "hello":
        return _hello(loaded)
    store = Store.shared()
    if op == "recall":
        return asdict(recalls.answer(store, request.get("arguments"), _caller(store, request)))
    session = Session(store, loaded.settings, snapshot.from_json(request), fault=loaded.fault)
    if op in _COMMANDS:
        return _as_json(_COMMANDS[op](session))
    if op == "command":
        return _as_json(policy.command(session, optional(request, "text", str, "")))
    trigger, episode, answer = (
        optional(request, key, str, "") or None for key in ("trigger", "episode", "answer")
    )
    can_ask = optional(request, "can_ask", bool, False)
    return _as_json(policy.step(session, trigger, can_ask, episode, answer))


def _hello(loaded: settings.Loaded) -> dict[str, Any]:
    """Earlier markers name the recall tool, so no fault may keep it from the host."""
    fault = loaded.fault
    try:
        Store.shared()
    except PruneError as error:
        fault = fault or str(error)
    notices = [f"jev-prune cannot prune: {fault}."] if fault else []
    notices += [f"jev-prune: {remark}." for remark in loaded.remarks]
    return {
        "when_full": loaded.settings.when_full,
        "prune_early": loaded.settings.prune_early,
        "tool": recalls.definition(),
        "notice": "\n".join(notices),
    }


def _caller(store: Store, request: dict[str, Any]) -> str | None:
    host, session, parent = (optional(request, k, str, "") for k in ("host", "session", "parent"))
    if not (host and session):
        return None
    inherit(store, Snapshot(host, session, Conversation([]), 0, parent=parent))
    return session_name(host, session)


def _as_json(reply: policy.Reply) -> dict[str, Any]:
    lists: dict[str, list[Any]] = {"edits": [], "drop_thinking": [], "remove": [], "insert": []}
    for edit in reply.edits:
        match edit:
            case ReplaceOutput():
                lists["edits"].append(asdict(edit))
            case DropThinking(at):
                lists["drop_thinking"].append(at)
            case RemoveMessage(index):
                lists["remove"].append(index)
            case InsertRecord() | RestoreMessages():
                lists["insert"].append(asdict(edit))
    fields = asdict(replace(reply, edits=[], failure=None))
    del fields["failure"]
    return fields | lists


def respond(line: bytes, on_host: Callable[[str], None] | None = None) -> dict[str, Any]:
    request: Any = None
    try:
        request = json.loads(line)
        if not isinstance(request, dict):
            raise InputError("a request must be a JSON object")
        reply = handle(request)
        if on_host and isinstance(host := request.get("host"), str):
            on_host(host)
    except (PruneError, OSError) as error:
        reply = {"error": str(error)}
    except Exception as error:  # The shim must hear of it, and other sessions share this process.
        reply = {"error": f"{type(error).__name__}: {error}"}
    return reply | ({"id": request["id"]} if isinstance(request, dict) and "id" in request else {})


@cache
def _refresh_shim(host: str) -> None:
    """After an upgrade, this process is the only new code that an old shim starts."""
    from jev_prune import hosts

    hosts.refresh(host)


def main() -> int:
    while line := sys.stdin.buffer.readline(MAX_REQUEST):
        if len(line) == MAX_REQUEST:
            print(json.dumps({"error": f"the request is over {MAX_REQUEST >> 20} MiB"}), flush=True)
            return 1
        if line.strip():
            print(json.dumps(respond(line, _refresh_shim)), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
