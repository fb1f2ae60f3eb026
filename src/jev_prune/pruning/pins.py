"""Which outputs must stay whole, and why. The first rule that applies gives the reason."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from jev_prune.model.conversation import CANNOT_SHORTEN, Conversation, seen_until
from jev_prune.pruning import shapes
from jev_prune.pruning.ratings import Exchange
from jev_prune.settings import Settings

UNSEEN = "not yet seen by the model"
UNPAIRED = "its call is missing or ambiguous"
RULES = "instructions"
SKILL = "a skill's instructions"
"""The reason only where there is no other, since a fold may let a skill go."""
MEMORY = "memory"
ANSWER = "the user's answer"
RIDER = "carries instructions or the user's words"
DECISION = "a permission decision"
PLAN = "the current plan"
BEHIND_STUB = 'a later "unchanged" result points at it'
RECALLED = "just recalled"
BY_USER = "pinned by you"
SUMMARISED = "the provider reads its own summary instead"

RECALL_LASTS = 10
"""Calls for which a recalled output stays pinned."""

# Tool names are matched in lower case, without a server's prefix or separators.
_BY_TOOL = {
    SKILL: re.compile(r"(use|load|activate|read|view)?skills?(view)?"),
    MEMORY: re.compile(r"(read|search|get|save)?memor(y|ies)(get|search|read|recall)?"),
    ANSWER: re.compile(r"ask(user|followup|human)?(questions?)?|question|requestuserinput|clarify"),
    DECISION: re.compile(r"request(permissions?|approval)"),
}
_PLAN_TOOL = re.compile(
    r"todos?(write|read)?|(write|update)todos?|tasklist|updateplan|exitplanmode|planexit"
)
# Paths are matched in lower case, with forward slashes.
_BY_FILE = {
    RULES: re.compile(
        r"(^|/)((agents?|claude|gemini|qwen|hermes|soul|user|identity|copilot-instructions)"
        r"(\.local|\.override)?\.md|\.hermes\.md|\.(cursor|windsurf|cline|roo)?rules|\.goosehints"
        r"|\.junie/guidelines\.md)$"
        r"|(^|/)(\.(claude|cursor|windsurf|roo|continue|agents?)/rules|\.clinerules"
        r"|\.github/instructions|\.kiro/steering)/."
    ),
    MEMORY: re.compile(r"(^|/)(memory\.md|(memory|memories)/[^/]*\.mdc?)$"),
    SKILL: re.compile(r"(^|/)skill\.md$"),
}
_PLAN_FILE = re.compile(r"(^|/)(plan|todo)\.md$|\.(claude|opencode)/plans/[^/]*\.md$")
_DECISION = re.compile(
    r"user (doesn't|does not) want to|user (has )?(rejected|denied|declined|approved)"
    r"|(rejected|denied|declined|blocked|aborted) by (the |a )?(user|policy|hook|sandbox|operator)"
    r"|permission (to|for) .{1,200} (was|has been) denied|requested permissions? to"
    r"|(tool|command|exec|approval|request)( use| call| execution)? (was )?(denied|blocked)"
    r"|user has specified a rule|pretooluse\S* hook|requires approval|sandbox\S* denied"
    r'|^\{\s*"status": ?"(approved|denied|rejected)"'
)
# A cheap test that spares most outputs the pattern above.
_DECISION_HINTS = ("user", "denied", "blocked", "approv", "permission", "rejected", "hook")
# Hosts put the user's words and folder instructions into whichever output is at hand. Each
# pattern starts with fixed text, which makes it quick to look for.
_RIDERS = (
    re.compile(
        r"<(?<![^\n]<)(system-reminder>\s*(The user sent|Instructions from|Contents of)"
        r"|(feedback|user_message|user_feedback)>)"
    ),
    re.compile(r"\[(Subdirectory context discovered|(?<![^\n]\[)OUT-OF-BAND USER MESSAGE)"),
)
_USERS_WORDS = re.compile(
    r'^\{[^\n]{0,200}"(user_?)?feedback": ?"[^"]|^\{[^\n]{0,200}"user_?(message|response)": ?"[^"]'
    r"|^(the )?user (said|says|replied|responded|answered|provided|interrupted|feedback)\b",
    re.MULTILINE,
)
_UNCHANGED = re.compile(r"unchanged since|file (is )?unchanged|not changed since", re.IGNORECASE)
_RECALL = re.compile(r"jev[-_]prune\w{0,40}[ .]?recall")
_OPENING = 400
"""A host's verdict on a call stands within this many characters of its output's start."""
_PATH_ENDING = 400


def apply(conversation: Conversation, exchanges: Sequence[Exchange], settings: Settings) -> None:
    """Set `pin` on each exchange that a rule covers."""
    for exchange, reason in (
        *_by_structure(conversation, exchanges),
        *_by_content(exchanges),
        *_current_plans(exchanges),
        *_behind_stubs(exchanges),
        *_just_recalled(exchanges),
        *by_user(exchanges, settings),
    ):
        if exchange.pin in ("", SKILL):
            exchange.pin = reason
    # Last, since a fold may still take such an output if it has no other pin.
    for exchange in exchanges:
        exchange.pin = exchange.pin or exchange.output.pin


_Pins = Iterator[tuple[Exchange, str]]


def _by_structure(conversation: Conversation, exchanges: Sequence[Exchange]) -> _Pins:
    seen = seen_until(conversation.items)
    for exchange in exchanges:
        if exchange.position > seen:
            yield exchange, UNSEEN
        elif exchange.call_position is None:
            yield exchange, UNPAIRED
        elif exchange.output.pin not in ("", CANNOT_SHORTEN):
            yield exchange, exchange.output.pin


def _by_content(exchanges: Sequence[Exchange]) -> _Pins:
    """Of identical copies, only the last."""
    latest: dict[tuple[object, ...], tuple[Exchange, str]] = {}
    for exchange in exchanges:
        if reason := _reason_in(exchange):
            output = exchange.output
            # A header differs from run to run.
            body = output.text[shapes.status_of(exchange.action, output).body :]
            # The same "no" to another call is another decision.
            about = repr(exchange.call.arguments) if reason in (ANSWER, DECISION) else ""
            latest[reason, about, body, output.attachments] = exchange, reason
    return iter(latest.values())


def _reason_in(exchange: Exchange) -> str:
    action, text = exchange.action, exchange.output.text
    reasons = {_reason_for_tool(exchange.call.name)}
    for path in action.reads:
        reasons.add(_reason_for_file(path[-_PATH_ENDING:]))
        if action.folder and not path.startswith(("/", "~", "..")):
            reasons.add(_reason_for_file(f"{action.folder}/{path}"[-_PATH_ENDING:]))
    if any(rider.search(text) for rider in _RIDERS):
        reasons.add(RIDER)
    opening = text[:_OPENING].lower()
    if any(hint in opening for hint in _DECISION_HINTS) and _DECISION.search(opening):
        reasons.add(DECISION)
    if ("user" in opening or "feedback" in opening) and _USERS_WORDS.search(opening):
        reasons.add(RIDER)
    return next((r for r in (ANSWER, RULES, MEMORY, DECISION, RIDER, SKILL) if r in reasons), "")


@lru_cache(maxsize=256)
def _reason_for_tool(name: str) -> str:
    return next((reason for reason, tool in _BY_TOOL.items() if tool.fullmatch(_bare(name))), "")


@lru_cache(maxsize=4096)
def _reason_for_file(path: str) -> str:
    return next((reason for reason, file in _BY_FILE.items() if file.search(_slashed(path))), "")


def _current_plans(exchanges: Sequence[Exchange]) -> _Pins:
    by_name = {exchange.call.name: exchange for exchange in exchanges}
    latest = {name: each for name, each in by_name.items() if _PLAN_TOOL.fullmatch(_bare(name))}
    for exchange in exchanges:
        for path in exchange.action.reads:
            if _PLAN_FILE.search(_slashed(path[-_PATH_ENDING:])):
                latest[path] = exchange
    for exchange in latest.values():
        yield exchange, PLAN


def _behind_stubs(exchanges: Sequence[Exchange]) -> _Pins:
    """A stub points at the last read with its arguments, or failing that at any of its file."""
    by_arguments: dict[str, Exchange] = {}
    not_yet_pinned: dict[str, list[Exchange]] = {}
    for exchange in exchanges:
        if not exchange.action.reads:
            continue
        text, arguments = exchange.output.text, _canonical(exchange.call.arguments)
        if len(text) > 2 * _OPENING or not _UNCHANGED.search(text):
            by_arguments[arguments] = exchange
            for path in exchange.action.reads:
                not_yet_pinned.setdefault(path, []).append(exchange)
        elif arguments in by_arguments:
            yield by_arguments[arguments], BEHIND_STUB
        else:
            for path in exchange.action.reads:
                for read in not_yet_pinned.pop(path, []):
                    yield read, BEHIND_STUB


def _canonical(arguments: object) -> str:
    return repr(sorted(arguments.items()) if isinstance(arguments, dict) else arguments)


def _just_recalled(exchanges: Sequence[Exchange]) -> _Pins:
    for exchange in exchanges[-RECALL_LASTS:]:
        call = exchange.call
        ran_it = exchange.action.kind != "edit" and any(map(_RECALL.search, call.strings()))
        if ran_it or call.name.lower().endswith("recall"):
            yield exchange, RECALLED


def by_user(exchanges: Sequence[Exchange], settings: Settings) -> _Pins:
    if not settings.pin_tools and not settings.pin_paths:
        return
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
