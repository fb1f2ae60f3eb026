"""The JSON lines protocol between a host's shim and Python. See docs/bridge.md."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from jev_prune import settings
from jev_prune.errors import InputError, PruneError
from jev_prune.live import policy, snapshot
from jev_prune.live.pruner import session_name
from jev_prune.live.session import Session
from jev_prune.live.snapshot import optional, required
from jev_prune.model.edits import DropThinking, ReplaceOutput
from jev_prune.store import State, Store, recalls

MAX_REQUEST = 512 * 2**20

_COMMANDS: dict[str, Callable[[Session], policy.Reply]] = {
    "prune": policy.prune,
    "undo": policy.undo,
    "project": policy.project,
    "archive": policy.archive,
}


def handle(request: dict[str, Any]) -> dict[str, Any]:
    """Settings and the store are opened afresh each time, so a long-lived bridge sees changes."""
    op = required(request, "op")
    if op == "hello":
        return {"when_full": settings.load().when_full, "tool": recalls.definition()}
    if op not in ("step", "recall", *_COMMANDS):
        raise InputError(f"unknown op {op!r}")
    with Store.open() as store:
        if op == "recall":
            return asdict(recalls.answer(store, request.get("arguments"), _caller(store, request)))
        session = Session(store, settings.load(), snapshot.from_json(request))
        if op in _COMMANDS:
            return _as_json(_COMMANDS[op](session))
        trigger, episode, answer = (
            optional(request, key, str, "") or None for key in ("trigger", "episode", "answer")
        )
        can_ask = optional(request, "can_ask", bool, False)
        return _as_json(policy.step(session, trigger, can_ask, episode, answer))


def _caller(store: Store, request: dict[str, Any]) -> str | None:
    host, session, parent = (optional(request, k, str, "") for k in ("host", "session", "parent"))
    if not (host and session):
        return None
    name = session_name(host, session)
    if parent and store.state(name) is None:
        ancestor = session_name(host, parent)
        store.start(name, store.state(ancestor) or State(), [ancestor])
    return name


def _as_json(reply: policy.Reply) -> dict[str, Any]:
    edits = [asdict(edit) for edit in reply.edits if isinstance(edit, ReplaceOutput)]
    dropped = [edit.at for edit in reply.edits if isinstance(edit, DropThinking)]
    return asdict(replace(reply, edits=[])) | {"edits": edits, "drop_thinking": dropped}


def respond(line: bytes) -> dict[str, Any]:
    request: Any = None
    try:
        request = json.loads(line)
        if not isinstance(request, dict):
            raise InputError("a request must be a JSON object")
        reply = handle(request)
    except (PruneError, OSError) as error:
        reply = {"error": str(error)}
    except Exception as error:  # The shim must hear of it, and other sessions share this process.
        reply = {"error": f"{type(error).__name__}: {error}"}
    return reply | ({"id": request["id"]} if isinstance(request, dict) and "id" in request else {})


def main() -> int:
    while line := sys.stdin.buffer.readline(MAX_REQUEST):
        if len(line) == MAX_REQUEST:
            print(json.dumps({"error": f"the request is over {MAX_REQUEST >> 20} MiB"}), flush=True)
            return 1
        if line.strip():
            print(json.dumps(respond(line)), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
