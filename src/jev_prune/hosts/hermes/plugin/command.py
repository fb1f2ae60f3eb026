# mypy: disable-error-code="import-not-found"
"""/prune and /prune undo.

A command is given only its text. The session in Hermes's environment is whichever ran last, which
on a gateway is another user's. So the session is taken from the very call that dispatched the
command, and where that does not say, nothing is done.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from hermes_cli.plugins import get_plugin_manager

from .bridge import BridgeError, Json, failure_notice
from .session import CANNOT_PRUNE, Session
from .stack import callers

_OPS = {"": "prune", "undo": "undo"}

_Found = tuple[str | None, Any, list[Json]]
"""A session's id, Hermes's database and the session's messages."""


def prune(text: str) -> str | Awaitable[str]:
    op = _OPS.get(text.strip().lower())
    if op is None:
        return "Usage: /prune, or /prune undo"
    for names in callers("gateway.run")[:1]:
        find = partial(_on_gateway, names.get("self"), names.get("source"))
        return asyncio.to_thread(_run, op, find)  # The event loop serves every user.
    for names in callers("tui_gateway.server")[:1]:
        return _run(op, partial(_in_tui, names.get("session")))
    return _run(op, _in_terminal)


def _run(op: str, find: Callable[[], _Found]) -> str:
    """Commit the edits. The agent is sent them before its next request."""
    try:
        session_id, database, messages = find()
        if not (session_id and messages):
            return "jev-prune: this session is empty."
        session = Session(session_id, database)
        if op == "prune" and session.last.get("can_prune") is False:
            return CANNOT_PRUNE
        return str(session.exchange(messages, {"op": op})["notice"])
    except _Busy:
        return "jev-prune: wait for the turn to end, or stop it, and then prune."
    except BridgeError as error:
        return failure_notice(error)
    except Exception as error:  # Hermes would hand "/prune" to the model.
        return f"jev-prune could not find this session, and changed nothing: {error!r}"


class _Busy(Exception):
    """The session's history is about to change."""


def _on_gateway(gateway: Any, source: Any) -> _Found:
    store = gateway.session_store
    session_id = store.peek_session_id(gateway._session_key_for_source(source))
    return session_id, store._db, store.load_transcript(session_id) if session_id else []


def _in_tui(session: Any) -> _Found:
    if session.get("running"):
        raise _Busy
    if ready := session.get("agent_ready"):
        ready.wait(60)
    return session["agent"].session_id, session["agent"]._session_db, list(session["history"])


def _in_terminal() -> _Found:
    cli = get_plugin_manager()._cli_ref
    return cli.session_id, cli._session_db, cli.conversation_history
