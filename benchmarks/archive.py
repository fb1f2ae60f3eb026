"""Recall and search in an archive of 100,000 outputs."""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

from jev_prune.model.conversation import Output
from jev_prune.store import Archived, Store, recalls
from jev_prune.store.search import catch_up, search

SESSIONS, OUTPUTS_EACH = 200, 500


def milliseconds(run, times=9):
    def once():
        started = time.perf_counter()
        run()
        return (time.perf_counter() - started) * 1000

    return round(statistics.median(once() for _ in range(times)), 2)


def measure(steps):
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
