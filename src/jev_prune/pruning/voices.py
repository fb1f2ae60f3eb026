"""Who wrote a message that stands in the user's role. Hosts put much there that nobody typed.

In doubt, text is the user's: those words are never archived away.
"""

import re
from typing import Literal

from jev_prune.model.conversation import Text

Voice = Literal["user", "rules", "skill", "note", "reminder"]
"""A note came as a message, such as a job's report. A reminder was attached to one by the host."""

_NOTE_TAGS = (
    "system-reminder|task-notification|subagent_notification|environment_context|"
    "environment_details|local-command-stdout|local-command-stderr|local-command-caveat|"
    "bash-stdout|bash-stderr|ide_opened_file|ide_diagnostics|turn_aborted|recommended_plugins"
)
_NOTE_OPENING = re.compile(rf"\s*<({_NOTE_TAGS})>")
_SKILL = re.compile(r"\s*(?:Base directory for this skill:|<skill>|<skill name=)")
_RULES_OPENING = re.compile(
    r"\s*(?:# AGENTS\.md instructions|<user_instructions>|<permissions instructions>"
    r"|This session is being continued from a previous conversation"
    r"|\[CONTEXT COMPACTION)"
)
# Hermes reports a job's output so. If the user's words were merged in, they follow the bracket.
_JOB_REPORT = re.compile(r"\[IMPORTANT: Background process .*\]\s*", re.DOTALL)
_RULES_INSIDE = re.compile(
    r"# claudeMd|Contents of \S+\.mdc?\b|Instructions from|[Pp]lan mode|[Pp]ermission mode"
    r"|\A\S*(?:(?:CLAUDE|AGENTS)(?:\.local)?|[/\\]rules[/\\]\S{1,200})\.md\n"
)
# A note that quotes a file can hold these words too, so they count only where a note opens.
_USER_INSIDE = re.compile(r"(?:\A|<system-reminder>)\s*(?:The user sent |\[OUT-OF-BAND USER)")


def voice_of(message: Text) -> Voice:
    text = message.text
    if _SKILL.match(text):
        return "skill"
    if _RULES_OPENING.match(text):
        return "rules"
    is_only_notes = bool(text.strip()) and not without_notes(text)
    is_only_notes = is_only_notes or bool(_JOB_REPORT.fullmatch(text))
    if not (message.is_injected or is_only_notes) or _USER_INSIDE.search(text):
        return "user"
    if _RULES_INSIDE.search(text):
        return "rules"
    return "reminder" if message.is_injected else "note"


def without_notes(text: str) -> str:
    """What is left once the notes around a message are gone. Hosts add and remove them at will."""
    start, end = 0, len(text.rstrip())
    while opening := _NOTE_OPENING.match(text, start):
        closing = f"</{opening[1]}>"
        found = text.find(closing, opening.end())
        if found < 0:
            break
        start = found + len(closing)
    while text.endswith(">", start, end):
        tag = text[text.rfind("</", start, end) + 2 : end - 1]
        found = text.rfind(f"<{tag}>", start, end) if _NOTE_OPENING.fullmatch(f"<{tag}>") else -1
        if found < 0:
            break
        end = found
        while end > start and text[end - 1].isspace():
            end -= 1
    return text[start:end].strip()
