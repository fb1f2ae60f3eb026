"""Replaying many files, each in one of a few processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path

from jev_prune import transcripts
from jev_prune.errors import InputError, PruneError
from jev_prune.lab.replay.compare import Replayed, Study

Outcome = Replayed | InputError | None
"""An error is for a file that could not be read, and None for one with no reply in it."""

_MOST_JOBS = 4
"""Each holds a whole session in memory."""
_FILES_PER_JOB = 3
"""With fewer, starting a process takes longer than it saves."""


def usual_jobs(files: int) -> int:
    return max(1, min(os.cpu_count() or 1, _MOST_JOBS, files // _FILES_PER_JOB))


def replay_all(study: Study, paths: Sequence[Path], jobs: int) -> Generator[Outcome]:
    """In the order of `paths`."""
    replay = partial(_replay, study)
    if jobs == 1 or Path("-") in paths:
        yield from map(replay, paths)
        return
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(min(jobs, len(paths)), context, _end_with_parent)
    try:
        yield from pool.map(replay, paths)
    except BrokenProcessPool:
        raise PruneError("a process of the replay was ended; --jobs 1 needs less memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _replay(study: Study, path: Path) -> Outcome:
    try:
        history = transcripts.history("-" if path == Path("-") else path)
    except InputError as error:
        return error
    return study.replay(str(path), history)


def _end_with_parent() -> None:
    """At Ctrl-C without a traceback, and after a kill without waiting for work for ever."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
