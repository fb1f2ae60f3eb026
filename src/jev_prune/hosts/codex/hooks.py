"""What Codex's hooks bring to the gateway, and take from it: questions, notices and `$prune`."""

import re
from dataclasses import asdict
from typing import Any

from jev_prune import settings
from jev_prune.gateway.exchange import cause_of
from jev_prune.hosts.codex.threads import UNSTOPPABLE, Asked, Thread, Threads, in_codex_spelling
from jev_prune.live import policy
from jev_prune.settings import Settings

# Other words after `$prune` are a prompt for the model, which names the skill.
_COMMAND = re.compile(
    r"[$/](?:jev-prune:)?prune(?:\s+(\w+|(?:pin|unpin|focus)\s.*))?", re.IGNORECASE | re.DOTALL
)
_BYPASSED = (
    "jev-prune: this thread is not pruned, since its provider bypasses the gateway. "
    "Run `jev-prune install codex`, then restart Codex."
)


def answer(threads: Threads, message: dict[str, Any]) -> dict[str, Any]:
    """What a hook is to do: show a `question`, or give Codex an `output`."""
    thread, turn, event = threads[message["thread"]], message["turn"], message["event"]
    if thread.hooked != turn:
        thread.rollout.look_again()
    thread.hooked = turn
    thread.hooks_settings = _settings_in(message)
    thread.project = message.get("project", "")
    if thread.asked and thread.asked.turn != turn:
        thread.asked = None  # That turn was interrupted.
    if "answer" in message:
        if thread.asked:
            thread.asked.shown, thread.asked.answer = True, message["answer"]
            thread.asked.nobody = message["declined"] and thread.rollout.declines_by_itself
        return {}
    if event == "PreCompact" and message["trigger"] != "manual":
        is_settled = thread.may_compact(turn) or thread.unattended
        thread.asked = None if is_settled else Asked(UNSTOPPABLE, None, turn)
    if event == "PreModelRequest":
        thread.was_announced = True
    elif event in ("PostToolUse", "Stop") and thread.was_announced and not thread.was_seen:
        threads.warn(thread, _BYPASSED)
    if event in ("PreCompact", "PreModelRequest"):
        asked = thread.asked
        return {"question": asdict(asked.question)} if asked and not asked.shown else {}
    if event == "UserPromptSubmit" and (typed := _COMMAND.fullmatch(message["prompt"].strip())):
        notice = _command(threads, thread, typed[1] or "")
        return {"output": {"decision": "block", "reason": notice}}
    notices, thread.notices = thread.notices, []
    return {"output": {"systemMessage": "\n".join(notices)}} if notices else {}


def _settings_in(message: dict[str, Any]) -> tuple[Settings, str] | None:
    if not message["settings"]:
        return None
    values = {key: settings.checked(key, value) for key, value in message["settings"].items()}
    return Settings(**values), message.get("fault", "")


def _command(threads: Threads, thread: Thread, text: str) -> str:
    """No request comes with a command, so the history is read from the rollout."""
    try:
        session, _ = threads.session(thread, thread.rollout.history(thread.name))
        reply = policy.command(session, text)
    except Exception as error:
        return f"jev-prune failed: {cause_of(error)}."
    if reply.pruned:
        thread.last = None
    return in_codex_spelling(reply.notice)
