"""The same recorded sessions through every manager, scored and billed by `jev_prune.lab.replay`."""

import os
import random
import re
import statistics
import sys
import time
from collections import defaultdict, deque
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from benchmarks.frameworks import managers
from benchmarks.frameworks.managers import THRESHOLD, Reply
from benchmarks.frameworks.recordings import script_for
from jev_prune import ContextFullError, formats, transcripts
from jev_prune.lab.replay import invented
from jev_prune.lab.replay.assumptions import Assumptions
from jev_prune.lab.replay.context import Context, Tally
from jev_prune.model import tokens
from jev_prune.model.conversation import Call, Output, Text, Usage, is_reply

WINDOW = 2 * THRESHOLD
"""A request that a manager leaves larger than this is summarised, where it would really fail."""
MANAGERS = {
    "jev-prune, limit 100k": managers.Ours,
    "jev-prune, limit 75k": partial(managers.Ours, limit=75_000),
    "jev-prune, limit 50k": partial(managers.Ours, limit=50_000),
    "LangChain ContextEditingMiddleware": managers.LangChainEditing,
    "LangChain SummarizationMiddleware": managers.LangChainSummary,
    "OpenAI Agents ToolOutputTrimmer": managers.AgentsTrimmer,
    "Pydantic AI TieredCompaction": managers.PydanticTiers,
    "Strands auto": managers.StrandsAuto,
    "LiteLLM compress": managers.LiteLLMCompress,
}
COLUMNS = (
    "Manager",
    "Facts lost",
    "Lookups",
    "User messages lost",
    "Summaries",
    "Cache breaks",
    "Cost",
    "CPU ms a request",
)
_PADDING = " and so on"


class Managed:
    """A replay's strategy that hands each request to a manager."""

    def __init__(self, kind, context):
        self.seconds, self.cache_breaks, self._last_sent = [], 0, []
        self._context = context
        self._make = partial(kind, context.script.model, self._summary)
        self._manager, self._given, self._summaries = self._make(), 0, []

    def __call__(self, context):
        self._manage(context)
        self.cache_breaks += context.entries[: len(self._last_sent)] != self._last_sent
        self._last_sent = list(context.entries)

    def _manage(self, context):
        shown = context.conversation().items
        self._manager.add(_messages(_after(shown, self._given), context.script.model))
        started = time.process_time()
        try:
            sent = self._manager.request()
        except ContextFullError:
            return self._start_afresh()
        self.seconds.append(time.process_time() - started)
        context.show(_matched(formats.read(sent, self._manager.format).items, shown))
        self._given = len(context.entries)
        return self._start_afresh() if context.size > WINDOW else None

    def _start_afresh(self):
        self._context.summarise()
        self._manager, self._given = self._make(), 0

    def _summary(self):
        """The replay's invented one, billed as if all that it reads were cached."""
        context, size = self._context, self._context.assumed.summary_tokens
        context.tally.summaries += 1
        context.tally.cost += context.tariff.dollars(read=context.size, output=size)
        summary = invented.summary(context.script, self._summaries + context.entries, size)
        self._summaries = [summary]
        each = tokens.of_text(_PADDING * 100, context.script.model) / 100
        return summary.item.text + _PADDING * round(summary.unseen / each)


def _after(items, entries):
    """What follows so many entries. A count is no entry."""
    positions = [at for at, item in enumerate(items) if not isinstance(item, Usage)]
    return items[positions[entries - 1] + 1 :] if entries else items


def _messages(items, model):
    messages, count = [], Usage(0)
    for item in items:
        if isinstance(item, Usage):
            count = item
        elif not is_reply(item):
            messages.append(item)
        else:
            if not messages or not isinstance(messages[-1], Reply):
                messages.append(Reply(Usage(count.input)))
            reply = messages[-1]
            reply.usage.output += tokens.of_item(item, model)
            if isinstance(item, Call):
                reply.calls.append(item)
            else:
                reply.text = item.text
    return messages


def _matched(sent, shown):
    """`sent`, with the replay's own item in place of each that it already shows."""
    known, count = defaultdict(deque), []
    for item in shown:
        if isinstance(item, Usage):
            count = [item]
        else:
            known[_content(item)].append([*count, item])
            count = []
    for item in sent:
        if not isinstance(item, Usage):
            same = known[_content(item)]
            yield from same.popleft() if same else [replace(item, at=())]


def _content(item):
    if isinstance(item, Text):
        return item.kind, item.text
    return (item.call_id, item.text) if isinstance(item, Output) else item.id


class Result(NamedTuple):
    tally: Tally
    cache_breaks: int
    """Requests that do not begin with the whole of the one before."""
    seconds: list[float]


def play(script, names):
    results = {}
    for name in names:
        context = Context(script, Assumptions(WINDOW))
        managed = Managed(MANAGERS[name], context)
        results[name] = Result(context.play(managed).tally, managed.cache_breaks, managed.seconds)
    return results


def _play_recorded(recording, names, held_out):
    path, script = recording
    if held_out:
        os.environ["JEV_PRUNE_WEIGHTS"] = str(held_out.absolute() / f"{path.parent.name}.json")
    return play(script, names)


def long_recordings(paths, model):
    """Only a session that outgrows the threshold tells managers apart."""
    for path in paths:
        script = script_for(path, model)
        size = sum(entry.tokens for step in script.steps for entry in (*step.sent, *step.reply))
        if size > 1.25 * THRESHOLD:
            print(f"{path}: {len(script.steps)} requests, {size:,} tokens", file=sys.stderr)
            yield path, script


def report(args):
    paths = sorted(transcripts.find(args.folders))
    random.Random(args.seed).shuffle(paths)
    names = [name for name in MANAGERS if re.search(args.only, name)]
    recordings = islice(long_recordings(paths, args.model), args.count)
    with ProcessPoolExecutor(args.jobs) as pool:
        played = list(
            pool.map(partial(_play_recorded, names=names, held_out=args.held_out), recordings)
        )
    if not played:
        sys.exit(f"no session there is longer than {1.25 * THRESHOLD:,.0f} tokens")
    whole = sum((session[names[0]].tally for session in played), Tally())
    print(f"{len(played)} sessions, {whole.requests:,} requests, {whole.facts:,} needed facts,")
    print(f"{whole.user_messages:,} messages of the user's\n")
    print(_line(COLUMNS), _line(["---"] + ["--:"] * (len(COLUMNS) - 1)), sep="\n")
    for name in names:
        print(_line([name, *_cells([session[name] for session in played])]))


def _cells(results):
    total = sum((result.tally for result in results), Tally())
    breaks = sum(result.cache_breaks for result in results)
    counts = total.facts_lost, total.lookups, total.user_messages_lost, total.summaries, breaks
    seconds = statistics.mean(each for result in results for each in result.seconds)
    return [*(f"{count:,}" for count in counts), f"${total.cost:.2f}", f"{1000 * seconds:.1f}"]


def _line(cells):
    return f"| {' | '.join(cells)} |"
