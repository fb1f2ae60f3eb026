"""A session's committed cuts, in a form that outlives positions, restarts and forks.

A projection holds fingerprints and offsets, never text. It applies to a history whether or not the
host has already written the edits into it.
"""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

from jev_prune.model.conversation import Address, Conversation, Item, Output, Thinking, seen_until
from jev_prune.pruning import excerpt
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.plan import Plan

Lookup = Callable[[str], Output | None]
"""From a recall id to the archived original, if there is one."""

_PUNCTUATION = re.compile(r"[^A-Za-z0-9]")


def digest(*texts: str) -> str:
    hashed = hashlib.sha256()
    for text in texts:
        hashed.update(b"%d:" % len(text))
        hashed.update(text.encode("utf-8", "surrogatepass"))
    return hashed.hexdigest()[:32]


def call_key(output: Output) -> str:
    """Some hosts strip an id's punctuation between storing a call and sending it."""
    return _PUNCTUATION.sub("", output.call_id)


def fingerprint(output: Output) -> str:
    return digest(call_key(output), output.text, *(a.data for a in output.attachments))


def restore(shown: Output, lookup: Lookup) -> tuple[Output, Cut | None]:
    """The original behind an excerpt, and its cut. Any other output is its own original."""
    for recall_id in excerpt.recall_ids_in(shown.text):
        archived = lookup(recall_id)
        if archived and call_key(archived) == call_key(shown) and not shown.attachments:
            original = replace(shown, text=archived.text, attachments=archived.attachments)
            if cut := excerpt.parse(shown.text, original, recall_id):
                return original, cut
    return shown, None


def restore_all(shown: Conversation, lookup: Lookup) -> tuple[Conversation, dict[int, Cut]]:
    """Invariant "stable": a later prune works from the originals, never from markers."""
    items, cuts = list(shown.items), {}
    for position, item in enumerate(items):
        if isinstance(item, Output):
            items[position], cut = restore(item, lookup)
            if cut:
                cuts[position] = cut
    return replace(shown, items=items), cuts


@dataclass(slots=True)
class Projected:
    conversation: Conversation
    """What the model is to see."""
    edits: list[Output]
    drop_thinking: list[Address]


@dataclass(frozen=True, slots=True)
class Projection:
    cuts: dict[str, Cut | None] = field(default_factory=dict)
    """By the original's fingerprint. None for an output that was cut once and is whole again."""
    calls: frozenset[str] = frozenset()
    """The call keys of those outputs, so that no other output need be hashed."""
    settled: frozenset[str] = frozenset()
    """Fingerprints of the excerpts, so that one already in place need not be looked up."""
    dropped: frozenset[str] = frozenset()
    """Digests of the signatures of thinking that was dropped, which is for good."""
    _excerpts: dict[str, str] = field(default_factory=dict, init=False, compare=False, repr=False)
    """By fingerprint, once rendered: the gateway applies a projection again and again."""

    def apply(self, shown: Conversation, lookup: Lookup) -> Projected:
        if not self.cuts:
            return Projected(shown, [], [])
        items: list[Item] = []
        edits, dropped = [], []
        seen = seen_until(shown.items)
        # A later output with the same id and text is a new result, not the one that was cut.
        pending = set(self.calls)
        for position, item in enumerate(shown.items):
            if isinstance(item, Output) and position < seen and call_key(item) in pending:
                new = self._project(item, lookup)
                if new is not None:
                    pending.discard(call_key(item))
                    if new != item and not item.pin:
                        edits.append(item := new)
            elif isinstance(item, Thinking) and item.signature and self._drops(item):
                dropped.append(item.at)
                continue
            items.append(item)
        return Projected(replace(shown, items=items), edits, dropped)

    def _project(self, shown: Output, lookup: Lookup) -> Output | None:
        key, original = fingerprint(shown), shown
        if key in self.settled:
            return shown
        if key not in self.cuts:
            original, _ = restore(shown, lookup)
            key = fingerprint(original)
        if (cut := self.cuts.get(key)) is None:
            return original if key in self.cuts else None
        if key not in self._excerpts:
            self._excerpts[key] = excerpt.render(original, cut)
        return replace(original, text=self._excerpts[key], attachments=())

    def _drops(self, thinking: Thinking) -> bool:
        return bool(self.dropped) and digest(thinking.signature) in self.dropped

    def after(self, plan: Plan) -> "Projection":
        """This projection with the plan committed. Cuts on other branches of the history stay."""
        cuts, calls, settled = dict(self.cuts), set(self.calls), set()
        for exchange in plan.survey.exchanges:
            cut = plan.cuts.get(exchange.position)
            if cut or exchange.position in plan.survey.cuts:
                cuts[fingerprint(exchange.output)] = cut
                calls.add(call_key(exchange.output))
            if cut:
                shown = plan.edits.get(exchange.position) or excerpt.shortened(exchange.output, cut)
                settled.add(fingerprint(shown))
        dropped = {digest(thinking.signature) for thinking in plan.dropped.values()}
        return Projection(cuts, frozenset(calls), frozenset(settled), self.dropped | dropped)

    def to_json(self) -> str:
        cuts = {key: cut and [cut.recall_id, cut.pieces] for key, cut in self.cuts.items()}
        sets = {name: sorted(getattr(self, name)) for name in ("calls", "settled", "dropped")}
        return json.dumps({"cuts": cuts, **sets}, separators=(",", ":"))

    @staticmethod
    @lru_cache(maxsize=4)
    def from_json(text: str) -> "Projection":
        if not text:
            return Projection()
        data = json.loads(text)
        cuts = {
            key: cut and Cut(cut[0], tuple(p if isinstance(p, str) else tuple(p) for p in cut[1]))
            for key, cut in data.pop("cuts").items()
        }
        return Projection(cuts, **{name: frozenset(values) for name, values in data.items()})
