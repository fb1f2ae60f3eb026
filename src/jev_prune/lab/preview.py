"""One prune in words and figures, for the terminal and the page alike."""

import re
from collections import Counter
from typing import NamedTuple

from jev_prune.model import secrets
from jev_prune.model.conversation import Call
from jev_prune.pruning.foldable import has_user_words
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.report import Decision, Report

FATES = ("folded", "shortened", "restored", "pinned", "kept")

_KINDS = {
    "system": "system",
    "user": "user",
    "assistant": "assistant",
    "thinking": "thinking",
    "calls": "tool calls",
    "output": "tool output",
}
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


def shares(plan: Plan, report: Report) -> list[Share]:
    """The record has a row of its own, though it is sent as the user's."""
    before, after = dict(report.tokens_by_kind), dict(report.tokens_by_kind_after)
    record = []
    if fold := plan.fold:
        earlier = sum(plan.survey.now[at] for at in fold.replaces.positions) if fold.replaces else 0
        before["user"] -= earlier
        after["user"] -= fold.record_tokens
        record = [Share("the record", earlier, fold.record_tokens)]
    kinds = [Share(label, before[kind], after[kind]) for kind, label in _KINDS.items()]
    return [share for share in kinds + record if share.before or share.after]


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
        f"archive. A record of {fold.record_tokens:,} tokens stands in their place{quoted}."
    )
