"""The archive's size after 200 prunes of one session, and its speed with 100,000 outputs.

Alone: python benchmarks/archive.py [--size-only] [FOLDER of transcripts]
"""

import argparse
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import inputs

from jev_prune.model.conversation import Output
from jev_prune.store import Archived, Store, recalls
from jev_prune.store.search import catch_up, last_output, read, search

SESSIONS, OUTPUTS_EACH = 200, 500
PRUNES, STEPS_EACH = 200, 15


def milliseconds(run, times=9):
    def once():
        started = time.perf_counter()
        run()
        return (time.perf_counter() - started) * 1000

    return round(statistics.median(once() for _ in range(times)), 2)


def growth(steps):
    """One session through the bridge, in a host that writes each prune into its history."""
    sys.path.append(str(Path(__file__).parent.parent))
    from tests.shim import Shim

    exchanges = (step for step in steps if step[-1]["role"] == "tool")
    task = {"role": "user", "content": "Work through the backlog."}
    host = Shim([task], window=60_000, fold="written", model="gpt-5")
    sizes, prunes = {}, 0
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("JEV_PRUNE_STORE", None)
        os.environ["JEV_PRUNE_HOME"] = folder
        while prunes < PRUNES:
            for step in itertools.islice(exchanges, STEPS_EACH):
                host.messages = [*host.messages, *step]
            prunes += host("prune")["pruned"]
            if prunes % 50 == 0:
                sizes[prunes] = Store.shared().totals().size
        store = Store.shared()
        with store.database.read() as tx:
            held = [
                (each.kind, len(each.text.encode()))
                for each in read(tx, range(last_output(tx) + 1))
            ]
        catch_up(store, 3600)
        index = store.totals().size - sizes[PRUNES]
    recallable = sum(size for kind, size in held if kind in ("output", "step"))
    return {
        "archive_bytes_by_prunes": sizes,
        "output_and_step_bytes": recallable,
        "folds_own_bytes": sum(size for _, size in held) - recallable,
        "archive_over_outputs_and_steps": round(sizes[PRUNES] / recallable, 3),
        "index_bytes": index,
    }


def measure(steps):
    return speed(steps) | growth(steps)


def speed(steps):
    results = (step[-1]["content"] for step in steps if step[-1]["role"] == "tool")
    texts = itertools.cycle(list(itertools.islice(results, 10_000)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "archive.sqlite")
        with Store(path) as store:
            for session in map(str, range(SESSIONS)):
                outputs = {}
                for number in range(OUTPUTS_EACH):
                    output = Output("call", f"{next(texts)}\nmark_{session}_{number}_end")
                    outputs[store.recall_id(session, str(number))] = Archived(output, "read")
                store.commit(session, outputs)
            oldest, size = store.recall_id("0", "0"), store.check()

        def opened(run):
            with Store(path) as store:
                if not run(store):
                    raise SystemExit("the archive lost an output")

        def find(session):
            return lambda: opened(lambda store: search(store, "mark_0_0_end", session, 10))

        figures = {
            "archive": size,
            "recall_ms": milliseconds(
                lambda: opened(lambda s: not recalls.answer(s, {"id": oldest}, None).is_error)
            ),
            "session_search_ms": milliseconds(find("0")),
            "whole_search_unindexed_ms": milliseconds(find(None), 1),
        }
        with Store(path) as store:
            figures["indexing_ms"] = milliseconds(lambda: catch_up(store, 3600), 1)
        return figures | {"whole_search_indexed_ms": milliseconds(find(None))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="transcripts (default: generated)")
    parser.add_argument("--size-only", action="store_true")
    args = parser.parse_args()
    steps = inputs.recorded(args.folder) if args.folder else inputs.generated()
    print(json.dumps((growth if args.size_only else measure)(steps), indent=2))
