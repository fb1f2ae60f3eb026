"""What Claude Code puts in the user's role besides prompts and results, known by its wording."""

import re

_OPEN, _CLOSE = "<system-reminder>", "</system-reminder>"
_BETWEEN = re.compile(rf"(?<={_CLOSE})\s*(?={_OPEN})")

# A token countdown and a nudge to speak up follow many results. Both are out of date a step later.
_PASSING = re.compile(
    rf"{_OPEN}\s*"
    r"(?:<total_tokens>[^<]*</total_tokens>\s*|The user hasn't heard from you in a while\.[^<]*)"
    rf"{_CLOSE}"
)
_SETUP = re.compile(
    rf"{_OPEN}\s*(?:# Environment\n|You are powered by the model|Today's date is"
    r"|The following deferred tools are now available|Available agent types for the Agent tool"
    r"|The following skills are available for use|Codebase and user instructions are shown below"
    r"|Attribution for git commits|# MCP Server Instructions\n)"
)
_MID_TURN = re.compile(rf"{_OPEN}\s*The user sent ")
_BOOKKEEPING = re.compile(
    r"<local-command-caveat>|<local-command-stdout>[^<]{0,10}Compacted\b"
    r"|<command-name>/prune</command-name>"
    r"|<command-name>/compact</command-name>.*<command-args>jev-prune</command-args>",
    re.DOTALL,
)


def split(text: str) -> list[str]:
    """Each reminder in a run of them, without those that pass."""
    return [note for note in _BETWEEN.split(without_passing(text)) if note]


def without_passing(text: str) -> str:
    return _PASSING.sub("", text).strip()


def is_reminder(text: str) -> bool:
    """The host moves these ahead of the prompts beside them, so their place tells nothing."""
    return text.startswith(_OPEN)


def is_setup(text: str) -> bool:
    """The host says these again whenever the conversation lacks them."""
    return _SETUP.match(text) is not None


def is_mid_turn_message(text: str) -> bool:
    return _MID_TURN.match(text) is not None


def is_command_trace(text: str) -> bool:
    """What /prune, or any command's output, leaves behind. The model was asked nothing."""
    return text.startswith("<local-command-") or is_bookkeeping(text)


def is_bookkeeping(text: str) -> bool:
    """The traces that say nothing about the work, and so are not worth quoting in a record."""
    return _BOOKKEEPING.match(text) is not None
