# mypy: disable-error-code="import-not-found"
"""/prune, with whatever follows it.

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
from .session import Session
from .stack import callers

USAGE = "[undo | status | pin PATH|TOOL | focus WORDS]"

_Found = tuple[str | None, Any, list[Json]]
"""A session's id, Hermes's database and the session's messages."""


def prune(text: str) -> str | Awaitable[str]:
    for names in callers("tui_gateway"):
        if "session" in names:
            return _run(text, partial(_in_tui, names["session"]))
    if getattr(get_plugin_manager(), "_cli_ref", None):
        return _run(text, _in_terminal)
    return _prune_on_gateway(text)


async def _prune_on_gateway(text: str) -> str:
    """A gateway may call `prune` on a worker thread, but it awaits this where it dispatched."""
    names = next((names for names in callers("gateway") if "source" in names), {})
    find = partial(_on_gateway, names.get("self") or names.get("runner"), names.get("source"))
    return await asyncio.to_thread(_run, text, find)  # The event loop serves every user.


def _run(text: str, find: Callable[[], _Found]) -> str:
    """Commit the edits. The agent is sent them before its next request."""
    try:
        session_id, database, messages = find()
        if not session_id:
            return "jev-prune: this session has not begun. Send a message first."
        reply = Session(session_id, database).exchange(messages, {"op": "command", "text": text})
        return str(reply["notice"])
    except _Busy:
        return "jev-prune: wait for the turn to end, or stop it, and try again."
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
