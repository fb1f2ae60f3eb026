"""Prune every session in a folder at the default setting, and look for excerpts that mislead.

    python benchmarks/excerpts.py FOLDER [--show N]

The checks share no pattern with the product. Exits with 1 if any of them finds something.
"""

import argparse
import random
import re
import statistics
from collections import Counter
from pathlib import Path

from jev_prune.live.pruner import Pruner, Target
from jev_prune.pruning import excerpt
from jev_prune.pruning.survey import label_of
from jev_prune.settings import Settings
from jev_prune.store import Store, recalls
from jev_prune.transcripts import read

STATUS = re.compile(
    r"^(Exit code:? -?\d+|(Process|Command) exited with code -?\d+|<exit_code>\d+"
    r"|(Process|Script) running with \w+ ID \d+|Command running in background with ID: \w+"
    r"|Script failed|Command timed out|agentId: \w+)",
    re.MULTILINE,
)
NUMBER = re.compile(r" *(\d+)(→|\t|: |:$)")
AGENTS = ("Agent", "Task", "task", "wait_agent", "close_agent")


def checks(exchange, cut):
    """Each check that applies to this output, and whether it passes."""
    text = exchange.output.text
    shown = excerpt.shortened(exchange.output, cut).text
    kept = "".join(text[start:end] for start, end in cut.kept) if cut else text
    if exchange.action.kind != "read" or exchange.action.command:
        for status in STATUS.finditer(text):
            if status.start() < 200 or status.end() > len(text) - 200:
                yield "statuses lost", status[0] in shown
    if exchange.output.is_error and text.strip():
        yield "errors emptied", bool(kept.strip())
    if len(text) < 160:
        yield "small results cut", kept == text
    elif exchange.call.name in AGENTS and not text.startswith(("Async", "Spawned")):
        yield "reports emptied", len(kept) >= 160
    if cut:
        parsed = excerpt.parse(shown, exchange.output, cut.recall_id)
        yield "excerpts not recognised", parsed == cut
        yield from marker_checks(text, cut.pieces)


def marker_checks(text, pieces):
    for index, marker in enumerate(pieces):
        if not isinstance(marker, str) or "lines" not in marker:
            continue
        before = pieces[index - 1] if index else ""
        after = pieces[index + 1] if index + 1 < len(pieces) else ""
        start = 0 if isinstance(before, str) else before[1]
        end = len(text) if isinstance(after, str) else after[0]
        asked = re.findall(r"lines[ =](\d+-\d+)", marker)[-1]
        yield "markers that recall something else", recalls.span_of(text, asked) == (start, end)
        if marker.startswith("[output lines"):
            continue
        claimed = [int(n) for n in re.findall(r"\d+", marker.partition(" pruned")[0])]
        missing = text[start:end].removesuffix("\n").split("\n")
        above = number_of(text[:start].removesuffix("\n").rpartition("\n")[2])
        below = number_of(text[end:].partition("\n")[0])
        agreements = []
        if above is not None and number_of(missing[0]) == above + 1:
            agreements.append(claimed[0] == above + 1)
        if below is not None and number_of(missing[-1]) == below - 1:
            agreements.append(claimed[-1] == below - 1)
        if agreements:
            yield "markers that contradict the numbers beside them", all(agreements)


def number_of(line):
    found = NUMBER.match(line)
    return int(found[1]) if found else None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", type=int, default=0, help="print this many excerpts, at random")
    args = parser.parse_args()
    tried, failed, used, samples = Counter(), Counter(), [], []
    files = sorted(path for path in args.folder.rglob("*") if ".json" in path.name)
    for path in files:
        with Store(None) as store:
            plan = Pruner(store, Settings(), "check").plan_for(read(path), Target())
        if plan.survey.least < plan.target < plan.tokens_before:
            used.append(plan.tokens_after / plan.target)
        for exchange in plan.survey.exchanges:
            cut = plan.cuts.get(exchange.position)
            for name, has_passed in checks(exchange, cut):
                tried[name] += 1
                if not has_passed:
                    failed[name] += 1
                    print(f"{name}: {path} {exchange.call.id}")
            if cut and args.show:
                shown = excerpt.render(exchange.output, cut)
                samples.append(f"=== {path}: {label_of(exchange)}\n{shown}")
    print(*random.Random(0).sample(samples, min(args.show, len(samples))), sep="\n")
    print(f"{len(files)} sessions")
    for name, count in sorted(tried.items()):
        print(f"{name}: {failed[name]:,} of {count:,}")
    if used:
        median = statistics.median(used)
        print(f"share of the target used: {min(used):.1%} to {max(used):.1%}, median {median:.1%}")
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
