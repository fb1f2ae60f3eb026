"""The scripted model's part, and what must be true of the requests that it got."""

import re
from itertools import pairwise

from tests.frameworks.driver import LOG_BYTES, read
from tests.hosts.provider import Call, Reply
from tests.hosts.task import PROMPT, RECALL_ID, log, needle

RECORD = "jev-prune"
"""The record of folded steps names the program, and nothing else of the user's does."""
_EARLY_READS = (1, 2, 4, 5, 7, 8)


def reads(numbers, thinks=False):
    return [Reply("", [Call("read", {"number": n})], f"Log {n}." * thinks) for n in numbers]


def work(provider, thinks, windows=5, first=1):
    """Steps that add up to so many windows. A third of it is calls, which only a fold removes."""
    rounds = windows * provider.window // (3 * provider.count(read(0))) + 1
    steps = []
    for number in range(first, first + 3 * rounds, 3):
        steps += reads([number, number + 1], thinks)
        note = Call("write", {"text": log(number + 2, LOG_BYTES)})
        steps.append(Reply("Noting it.", [note], "A note." * thinks))
    return steps


class Lookup:
    """The model searches for a word that it can no longer see, and recalls what it finds."""

    def __init__(self):
        self.number = self.search = self.recall = None

    def __call__(self, request):
        if self.search is None:
            lost = [n for n in _EARLY_READS if needle(n) not in request.text()]
            assert lost, "no early log lost its middle"
            self.number, self.search = lost[0], Call("recall", {"search": needle(lost[0])})
            return self.search
        if self.recall is None:
            found = RECALL_ID.match(request.outputs[self.search.id])
            assert found, request.outputs[self.search.id]
            self.recall = Call("recall", {"id": found[0]})
            return self.recall
        assert read(self.number).strip() in request.outputs[self.recall.id]
        return None


def cache_breaks(requests):
    return sum(b.prefix[: len(a.prefix)] != a.prefix for a, b in pairwise(requests))


def assert_it_outlasted_the_window(provider, lookup, requests_made):
    """`requests_made` is what the script asked for, so any more would be a summary's."""
    assert not provider.refused and len(provider.requests) == requests_made
    assert lookup.recall.id in provider.tasks[-1].outputs
    assert all(PROMPT in request.text("user") for request in provider.tasks)
    assert RECORD in provider.tasks[-1].text("user")
    seen = {part.id + part.kind: part for r in reversed(provider.tasks) for part in r.parts}
    assert sum(provider.count(part.text) for part in seen.values()) > 5 * provider.window
    assert 5 <= cache_breaks(provider.tasks) <= len(provider.tasks) // 3


def assert_untouched(stored, steps):
    for call in (call for step in steps for call in step.calls):
        original = read(**call.arguments) if call.name == "read" else call.arguments["text"]
        assert original.strip().replace("\n", "") in re.sub(r"\\+n", "", stored)
