"""The scripted model's task: read log files until the context is full."""

import itertools
import random
import re

from jev_prune.pruning.markers import ID_LENGTH, recall_ids_in
from tests.hosts.provider import Reply

PROMPT = "Read the logs in order. Never touch the ledger."
WORDS = ["worker", "queue", "cache", "socket", "retry", "batch", "index", "shard", "lease", "merge"]
DIGITS, LETTERS = "0123456789", "abcdefghij"
WRITTEN = 8_000
"""Bytes in each file that the model writes. Recall returns that much in one answer."""
RECORD = "[jev-prune record "
RECALL_ID = re.compile(rf"\b[a-z2-7]{{{ID_LENGTH}}}\b")


def log(number, size):
    """About `size` bytes of lines that differ from file to file."""
    pick = random.Random(number)
    lines = [
        f"{pick.choice(WORDS)} {pick.choice(WORDS)} finished step {pick.randrange(10**4)} after "
        f"the {pick.choice(WORDS)}_{pick.choice(WORDS)} check, took {pick.randrange(900)} ms"
        for _ in range(size // 76)
    ]
    # The same fact in more tokens: no scorer has a reason to prefer this line.
    lines[len(lines) // 2] += f", and the batch was signed by {needle(number)}"
    return "\n".join(lines) + "\n"


def needle(number):
    """A word in the middle of one log, and nowhere else. With digits it would be worth keeping."""
    return f"heron{number:04}x".translate(str.maketrans(DIGITS, LETTERS))


def markers(request):
    """The recall id of each shortened output, by call id."""
    found = {call: next(iter(recall_ids_in(text)), None) for call, text in request.outputs.items()}
    return {call: recall_id for call, recall_id in found.items() if recall_id}


def shrank(before, after):
    """Whether some output of one request is shorter or gone in the next."""
    return any(
        len(after.outputs.get(call, "")) < len(text) for call, text in before.outputs.items()
    )


def once(step):
    """A script step that is computed from the request, one time."""
    pending = [step]
    return lambda request: pending.pop()(request) if pending else None


class Task:
    """Makes the steps for `Provider.script`."""

    def __init__(self, host):
        self.host = host
        self.numbers = {}
        """Each read's log, by call id."""
        self.written = {}
        """Each write's log, by call id."""
        self._next = itertools.count(1)

    def read(self, size=None):
        number = next(self._next)
        path = self.host.sandbox.write(
            f"logs/{number:04}.txt", log(number, size or self.host.chunk)
        )
        call = self.host.read(path)
        self.numbers[call.id] = number
        return call

    def write(self):
        """A step whose bulk is two calls and its thinking, which no excerpt can shorten."""
        calls = []
        for number in itertools.islice(self._next, 2):
            path = self.host.sandbox.project / f"out{number:04}.txt"
            calls.append(self.host.write(path, log(number, WRITTEN)))
            self.written[calls[-1].id] = number
        return Reply("", calls, log(-number, WRITTEN // 2) if self.host.thinking else "")

    def write_until(self, enough):
        """Write until `enough(request)`."""
        self.host.write(
            self.host.sandbox.project / "unused.txt", ""
        )  # The host is told to allow it.

        def step(request):
            assert len(self.written) < 400, "it was never enough"
            return None if enough(request) else self.write()

        return step

    def folded_write(self, request):
        """The log of a folded step's first write, and the recall id on its line in the record."""
        for call, number in self.written.items():
            name = f"out{number:04}.txt"
            line = re.search(rf"^.*{name}.*$", request.text("user"), re.MULTILINE)
            is_first_call = line and not re.search(r"out\d{4}\.txt", line[0].partition(name)[0])
            if (
                call not in request.outputs
                and is_first_call
                and (ids := RECALL_ID.findall(line[0]))
            ):
                return log(number, WRITTEN), ids[-1]
        raise AssertionError(f"the record names no folded write:\n{request.text('user')[-3000:]}")

    def reply(self, *calls, text=""):
        return Reply(text, list(calls), f"Next is {calls[0].id}." if self.host.thinking else "")

    def read_to(self, tokens):
        """Read until a request has this many tokens."""
        return lambda request: self.reply(self.read()) if request.tokens < tokens else None

    def fill(self, rounds=1, talk=False):
        """Read until the context has been pruned or summarised `rounds` times.

        With `talk` it fills with the model's own words, which only a fold can remove.
        """
        previous, steps = None, 0

        def step(request):
            nonlocal previous, steps, rounds
            steps += 1
            if previous and shrank(previous, request):
                rounds, steps = rounds - 1, 0
            previous = request
            assert steps < 100, "the context never filled"
            if talk and not self.host.provider.summaries:
                return self.reply(self.read(1500), text=log(-len(self.numbers), 12_000))
            return self.reply(self.read()) if rounds > 0 and not talk else None

        return step

    def around(self, word):
        """Recall's arguments for the lines around a needle."""
        path = (
            self.host.sandbox.project
            / f"logs/{word[5:9].translate(str.maketrans(LETTERS, DIGITS))}.txt"
        )
        middle = path.read_text().count("\n") // 2
        return {"lines": f"{max(1, middle - 15)}-{middle + 25}"}

    def lost_needle(self, request):
        """A word that was cut from the request, and the recall id of its output."""
        for call, recall_id in markers(request).items():
            if call in self.numbers and needle(self.numbers[call]) not in request.text():
                return needle(self.numbers[call]), recall_id
        raise AssertionError("no output lost its middle")
