"""Loaded by every Python in a sandbox: watches for scorer runs, and fails on demand.

The file `fault` beside the interpreter says how:
  crash, hang     at start
  before-commit   killed when a prune's rows are written but not committed
  after-commit    killed when they are committed, before anyone is told
"""

import functools
import os
import signal
import sys
import time
from pathlib import Path

FOLDER = Path(sys.prefix)
FAULT = (FOLDER / "fault").read_text() if (FOLDER / "fault").exists() else ""


class WatchScorer:
    """An import hook, so that processes that never score pay nothing."""

    def find_spec(self, name, path, target=None):
        if name != "jev_prune.scorers.local":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_watch(module):
            load(module)
            score = module.LocalScorer.score

            def watched(*args, **options):
                (FOLDER / "scorer").touch()
                return score(*args, **options)

            module.LocalScorer.score = watched

        spec.loader.exec_module = load_and_watch
        return spec


def die_at_commit():
    import sqlite3

    class Doomed(sqlite3.Connection):
        pruning = False

        def execute(self, statement, *parameters):
            self.pruning |= statement.startswith("INSERT INTO events")
            return super().execute(statement, *parameters)

        def __exit__(self, *error):
            if not (self.pruning and (FOLDER / "fault").exists()):
                return super().__exit__(*error)
            if FAULT == "after-commit":
                super().__exit__(*error)
            (FOLDER / "fault").rename(FOLDER / "killed")
            return os.kill(os.getpid(), signal.SIGKILL)

    sqlite3.connect = functools.partial(sqlite3.connect, factory=Doomed)


sys.meta_path.insert(0, WatchScorer())
if FAULT.endswith("-commit"):
    die_at_commit()
if FAULT == "crash":
    os.write(2, b"Fatal Python error: injected\n")
    os._exit(70)
if FAULT == "hang":
    time.sleep(200)
    os._exit(70)
