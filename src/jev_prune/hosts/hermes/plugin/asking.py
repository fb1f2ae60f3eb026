"""Notices, the question and the pause, on whichever of Hermes's surfaces an agent runs."""

import inspect
import sys
from typing import Any

from .bridge import Json

_UNATTENDED = ("api_server", "cron", "homeassistant", "msgraph_webhook", "subagent", "webhook")
_ONESHOT = "hermes_cli.oneshot"
_UNDELIVERED = "[clarify prompt could not be delivered]"
# Hermes reports a time-out or a cancellation as if the user had typed it.
_NO_ANSWER = ("[user did not respond", "The user did not provide", "The user cancelled")


def tell(agent: Any, text: str) -> None:
    """The TUI and the desktop app show a status for a moment only, but keep a review's line."""
    lasting = getattr(agent, "background_review_callback", None)
    if lasting and _surface(agent).startswith("tui_gateway."):
        lasting(text)
    elif hasattr(agent, "_emit_status"):
        agent._emit_status(text)
    else:
        print(text, file=sys.stderr)


def is_attended(agent: Any) -> bool:
    callback = getattr(agent, "clarify_callback", None)
    # `hermes chat -q` has the terminal's callback, but no application to draw the dialog.
    drawn = getattr(getattr(callback, "__self__", None), "_app", True)
    unattended = agent.platform in _UNATTENDED or _surface(agent) == _ONESHOT
    return bool(callback and drawn) and not unattended


def ask(agent: Any, episode: str, title: str, choices: list[str]) -> Json:
    """Put the question. Returns the fields of the step that is to follow."""
    said = "" if agent.is_interrupted else _said(agent.clarify_callback, title, choices).strip()
    if said == _UNDELIVERED:
        return {"can_ask": False}
    label = next((label for label in choices if label.lower() == said.lower().rstrip(".!")), None)
    is_chat = _surface(agent).startswith("gateway.")
    if said and not label and not said.startswith(_NO_ANSWER) and is_chat:
        # A chat has no dialog: these words are the user's next message, and must not be lost.
        agent.steer(said)
        return {"can_ask": True}
    return {"can_ask": True, "episode": episode, "answer": label}


def paused(agent: Any, notice: str) -> Json:
    """What a paused turn's result says. For a script, a cron job or a parent it is a failure."""
    if is_attended(agent):
        return {"final_response": notice, "completed": False}
    if _surface(agent) == _ONESHOT:  # It discards `sys.stderr` and the error.
        print(notice, file=sys.__stderr__)
    failure = {"completed": False, "interrupted": False, "failed": True, "error": notice}
    return failure | {"final_response": ""}


def _said(callback: Any, title: str, choices: list[str]) -> str:
    """Later versions of Hermes take a list of questions in place of one."""
    parameters = inspect.signature(callback).parameters.values()
    if [p.name for p in parameters if p.default is p.empty] != ["questions"]:
        return str(callback(title, choices) or "")
    question = {"qid": "q0", "id": None, "question": title, "multi_select": False}
    reply = callback([question | {"choices": choices, "choices_offered": choices}]) or {}
    if reply.get("outcome") == "undelivered":
        return _UNDELIVERED
    return str((reply.get("answers") or {}).get("q0") or "")


def _surface(agent: Any) -> str:
    return getattr(getattr(agent, "clarify_callback", None), "__module__", "")
