"""One prune in words and figures, for the terminal and the page alike."""

import re
from collections import Counter
from typing import NamedTuple

from jev_prune.model import secrets, tokens
from jev_prune.model.conversation import Call, Item, Output, Text, Thinking
from jev_prune.pruning import ledger
from jev_prune.pruning.foldable import has_user_words
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.report import Decision
from jev_prune.pruning.voices import voice_of

FATES = ("folded", "shortened", "restored", "pinned", "kept")

_HOSTS, _YOURS, _REPLIES, _RECORD = "host's text", "your messages", "replies", "the record"
_BY_TYPE: dict[type, str] = {Thinking: "thinking", Call: "tool calls", Output: "tool output"}
_KINDS = (_HOSTS, _YOURS, _REPLIES, *_BY_TYPE.values(), _RECORD)
_TOOLS = 4
# The folders that would crowd out a file's name.
_DEEP_PATH = re.compile(r"(?<!\S)(?:~|[A-Za-z]:)?(?:[/\\][^\s/\\]+){2,}(?=(?:[/\\][^\s/\\]+){2})")


class Share(NamedTuple):
    """The tokens of one kind of content."""

    kind: str
    before: int
    after: int


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def shares(plan: Plan) -> list[Share]:
    """The user's words count as staying, though a fold moves them into its record."""
    conversation, fold = plan.survey.conversation, plan.fold
    before: Counter[str] = Counter()
    after: Counter[str] = Counter()
    for at, item in enumerate(conversation.items):
        kind = _kind_of(item)
        before[kind] += plan.survey.now[at]
        after[kind] += plan.sizes[at]
        if kind == _YOURS and at in plan.folded and isinstance(item, Text):
            moved = tokens.of_item(Text("user", item.text), conversation.model)
            after[_YOURS] += moved
            after[_RECORD] -= moved
    after[_RECORD] += fold.record_tokens if fold else 0
    return [
        Share(kind, before[kind], after[kind]) for kind in _KINDS if before[kind] or after[kind]
    ]


def _kind_of(item: Item) -> str:
    if not isinstance(item, Text):
        return _BY_TYPE.get(type(item), _HOSTS)
    if item.kind == "assistant":
        return _REPLIES
    if item.kind == "user" and ledger.id_in(item.text):
        return _RECORD
    return _YOURS if item.kind == "user" and voice_of(item) == "user" else _HOSTS


def fate(decision: Decision) -> str:
    """An excerpt that gets lines back has not been shortened by this prune."""
    return "restored" if decision.tokens_after > decision.tokens_before else decision.action


def short_call(decision: Decision) -> str:
    return _DEEP_PATH.sub("...", secrets.mask(decision.call))


def fold_summary(plan: Plan) -> str:
    """Empty if nothing folds."""
    if not (fold := plan.fold):
        return ""
    items, units = plan.survey.conversation.items, fold.folded.values()
    leaving = (items[at] for unit in units for at in unit.positions)
    tools = Counter(secrets.mask(item.name)[:40] for item in leaving if isinstance(item, Call))
    named = [f"{count} {name}" for name, count in tools.most_common(_TOOLS)]
    if others := tools.total() - sum(count for _, count in tools.most_common(_TOOLS)):
        named.append(f"{others} other")
    freed = sum(plan.survey.now[at] for unit in units for at in unit.positions)
    messages = sum(has_user_words(items, unit) for unit in units)
    calls = f" (calls: {', '.join(named)})" if named else ""
    quoted = f", and quotes {messages:,} of your messages whole" if messages else ""
    return (
        f"The fold takes {counted(fold.steps, 'old step')}{calls} and {freed:,} tokens to the "
        f"archive. A record stands in their place{quoted}."
    )
