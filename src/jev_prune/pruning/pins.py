"""Which outputs must stay whole, and why. The first rule that applies gives the reason."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from jev_prune.model.conversation import Conversation, seen_until
from jev_prune.pruning.ratings import Exchange
from jev_prune.settings import Settings

UNSEEN = "not yet seen by the model"
UNPAIRED = "its call is missing or ambiguous"
RULES = "instructions"
SKILL = "a skill's instructions"
MEMORY = "memory"
ANSWER = "the user's answer"
RIDER = "carries instructions or the user's words"
DECISION = "a permission decision"
PLAN = "the current plan"
BEHIND_STUB = 'a later "unchanged" result points at it'
RECALLED = "just recalled"
BY_USER = "pinned in your settings"

RECALL_LASTS = 10
"""Calls for which a recalled output stays pinned."""

# Tool names are matched in lower case, without a server's prefix or separators.
_BY_TOOL = {
    SKILL: re.compile(r"(use|load|activate|read|view)?skills?(view)?"),
    MEMORY: re.compile(r"(read|search|get|save)?memor(y|ies)(get|search|read|recall)?"),
    ANSWER: re.compile(
        r"ask(user|followup|human)?(questions?)?|question|requestuserinput|clarify"
    ),
    DECISION: re.compile(r"request(permissions?|approval)"),
}
_PLAN_TOOLS = (
    re.compile(r"todos?(write|read)?|(write|update)todos?|tasklist"),
    re.compile(r"updateplan|exitplanmode|planexit"),
)
_INSTRUCTION_FILE = re.compile(
    r"(^|/)((agents?|claude|gemini|hermes|skill|memory|soul|user|identity|copilot-instructions)"
    r"(\.local|\.override)?\.md|\.hermes\.md|\.(cursor|windsurf|cline)rules)$"
    r"|(^|/)(\.(claude|cursor)/rules|\.github/instructions|memory|memories)/[^/]*\.mdc?$"
)
_PLAN_FILE = re.compile(r"(^|/)(plan|todo)\.md$|\.(claude|opencode)/plans/[^/]*\.md$")
_DECISION = re.compile(
    r"user (doesn't|does not) want to|user (has )?(rejected|denied|declined|approved)"
    r"|(rejected|denied|declined|blocked|aborted) by (the |a )?(user|policy|hook|sandbox|operator)"
    r"|permission (to|for) .{1,200} (was|has been) denied|requested permissions? to"
    r"|(tool|command|exec|approval|request)( use| call| execution)? (was )?(denied|blocked)"
    r"|user has specified a rule|pretooluse\S* hook|requires approval|sandbox\S* denied",
    re.IGNORECASE,
)
# A cheap test that spares most outputs the pattern above.
_DECISION_HINTS = ("user", "denied", "blocked", "approval", "permission", "rejected", "hook")
# Hosts append the user's words and folder instructions to whichever output is at hand.
_RIDER_OPENINGS = ("<system-reminder>", "[Subdirectory context", "[OUT-OF-BAND USER MESSAGE")
_RIDER = re.compile(
    r"^<system-reminder>\s*(The user sent|Instructions from|Contents of)"
    r"|\[Subdirectory context discovered|^\[OUT-OF-BAND USER MESSAGE",
    re.MULTILINE,
)
_UNCHANGED = re.compile(r"unchanged since|file (is )?unchanged|not changed since", re.IGNORECASE)
_RECALL = re.compile(r"jev[-_]prune\w*[ .]?recall")
_OPENING = 400
"""A host's verdict on a call stands within this many characters of its output's start."""


def apply(conversation: Conversation, exchanges: Sequence[Exchange], settings: Settings) -> None:
    """Set `pin` on each exchange that a rule covers."""
    for exchange, reason in (
        *_by_structure(conversation, exchanges),
        *_by_content(exchanges),
        *_current_plans(exchanges),
        *_behind_stubs(exchanges),
        *_just_recalled(exchanges),
        *_by_user(exchanges, settings),
    ):
        exchange.pin = exchange.pin or reason


_Pins = Iterator[tuple[Exchange, str]]


def _by_structure(conversation: Conversation, exchanges: Sequence[Exchange]) -> _Pins:
    seen = seen_until(conversation.items)
    for exchange in exchanges:
        if exchange.position > seen:
            yield exchange, UNSEEN
        elif exchange.call_position is None:
            yield exchange, UNPAIRED
        elif exchange.output.pin:
            yield exchange, exchange.output.pin


def _by_content(exchanges: Sequence[Exchange]) -> _Pins:
    names = {exchange.call.name for exchange in exchanges}
    by_name = {n: why for n in names for why, tool in _BY_TOOL.items() if tool.fullmatch(_bare(n))}
    for exchange in exchanges:
        text = exchange.output.text
        if reason := by_name.get(exchange.call.name):
            yield exchange, reason
        elif any(_INSTRUCTION_FILE.search(_slashed(path)) for path in exchange.action.reads):
            yield exchange, RULES
        elif any(opening in text for opening in _RIDER_OPENINGS) and _RIDER.search(text):
            yield exchange, RIDER
        elif _is_decision(exchange):
            yield exchange, DECISION


def _is_decision(exchange: Exchange) -> bool:
    opening = exchange.output.text[:_OPENING].lower()
    return any(hint in opening for hint in _DECISION_HINTS) and bool(_DECISION.search(opening))


def _current_plans(exchanges: Sequence[Exchange]) -> _Pins:
    by_name = {exchange.call.name: exchange for exchange in exchanges}
    latest: dict[str, Exchange] = {
        name: exchange
        for name, exchange in by_name.items()
        if any(tool.fullmatch(_bare(name)) for tool in _PLAN_TOOLS)
    }
    for exchange in exchanges:
        latest |= {p: exchange for p in exchange.action.reads if _PLAN_FILE.search(_slashed(p))}
    for exchange in latest.values():
        yield exchange, PLAN


def _behind_stubs(exchanges: Sequence[Exchange]) -> _Pins:
    reads: dict[str, list[Exchange]] = {}
    for exchange in exchanges:
        text = exchange.output.text
        for path in exchange.action.reads:
            earlier = reads.setdefault(path, [])
            if len(text) > 2 * _OPENING or not _UNCHANGED.search(text):
                earlier.append(exchange)
                continue
            same = [read for read in earlier if read.call.arguments == exchange.call.arguments]
            for read in same[-1:] or earlier:
                yield read, BEHIND_STUB


def _just_recalled(exchanges: Sequence[Exchange]) -> _Pins:
    for exchange in exchanges[-RECALL_LASTS:]:
        call = exchange.call
        ran_it = exchange.action.kind != "edit" and any(map(_RECALL.search, call.strings()))
        if ran_it or call.name.lower().endswith("recall"):
            yield exchange, RECALLED


def _by_user(exchanges: Sequence[Exchange], settings: Settings) -> _Pins:
    tools = [pattern.lower() for pattern in settings.pin_tools]
    # A relative pattern matches at any depth, and a folder's name matches what is in it.
    folders = [_slashed(pattern).removeprefix("./").rstrip("/") for pattern in settings.pin_paths]
    paths = [form.format(p) for p in folders for form in ("{}", "*/{}", "{}/*", "*/{}/*")]
    for exchange in exchanges:
        named = (*exchange.action.paths, *exchange.action.reads)
        if any(fnmatchcase(exchange.call.name.lower(), pattern) for pattern in tools) or any(
            fnmatchcase(_slashed(path), pattern) for pattern in paths for path in named
        ):
            yield exchange, BY_USER


def _bare(tool: str) -> str:
    return re.sub(r".*(__|\.)|[_-]", "", tool[-200:].lower())


def _slashed(path: str) -> str:
    return path.replace("\\", "/").lower()
