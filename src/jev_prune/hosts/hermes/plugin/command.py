# mypy: disable-error-code="import-not-found"
"""/prune and /prune undo.

A command is given only its text. The session in Hermes's environment is whichever ran last, which
on a gateway is another user's. So each surface is asked who gave the command, and where none can
say, nothing is done.
"""

import asyncio
from collections.abc import Awaitable
from contextvars import ContextVar
from typing import Any

from hermes_cli.plugins import get_plugin_manager

from .bridge import BridgeError, Json
from .session import Session
from .stack import callers

_OPS = {"": "prune", "undo": "undo"}
_UNKNOWN = "jev-prune: Hermes did not say which session this is, so nothing was changed."

_sender: ContextVar[tuple[Any, Any] | None] = ContextVar("jev_prune_sender", default=None)


def note_sender(event: Any, gateway: Any, **_: Any) -> None:
    """The `pre_gateway_dispatch` hook. It runs before authorisation, so it only takes a note."""
    _sender.set((gateway, event.source))


def prune(text: str) -> str | Awaitable[str]:
    op = _OPS.get(text.strip().lower())
    if op is None:
        return "Usage: /prune, or /prune undo"
    if sender := _sender.get():
        # The gateway's event loop serves every user.
        return asyncio.to_thread(_on_gateway, op, *sender)
    try:
        return _in_terminal(op)
    except Exception as error:
        return _broken(error)


def _on_gateway(op: str, gateway: Any, source: Any) -> str:
    try:
        store = gateway.session_store
        session_id = store.peek_session_id(gateway._session_key_for_source(source))
        return _run(op, session_id, store._db, store.load_transcript(session_id or ""))
    except Exception as error:  # Hermes would hand "/prune" to the model.
        return _broken(error)


def _in_terminal(op: str) -> str:
    for names in callers("tui_gateway.server"):
        if isinstance(session := names.get("session"), dict):
            if session.get("running"):
                return "jev-prune: wait for the turn to end, or stop it, and then prune."
            if ready := session.get("agent_ready"):
                ready.wait(30)
            agent = session["agent"]
            return _run(op, agent.session_id, agent._session_db, list(session["history"]))
    if cli := get_plugin_manager()._cli_ref:
        return _run(op, cli.session_id, cli._session_db, cli.conversation_history)
    return _UNKNOWN


def _run(op: str, session_id: str | None, database: Any, messages: list[Json]) -> str:
    """The edits are committed; the agent is sent them before its next request."""
    if not (session_id and messages):
        return "jev-prune: this session is empty."
    try:
        return str(Session(session_id, database).exchange(messages, {"op": op})["notice"])
    except BridgeError as error:
        return error.notice()


def _broken(error: Exception) -> str:
    return f"{_UNKNOWN} ({type(error).__name__}: {error})"
