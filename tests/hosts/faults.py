"""Loaded by every Python in a sandbox: watches for scorer runs, and fails on demand.

The file `fault` beside the interpreter says how:
  crash, hang     at start
  before-commit   killed when a prune's rows are written but not committed
  after-commit    killed when they are committed, before anyone is told
"""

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


def die():
    (FOLDER / "fault").unlink()
    (FOLDER / "killed").touch()
    os.kill(os.getpid(), signal.SIGKILL)


sys.meta_path.insert(0, WatchScorer())
if FAULT == "crash":
    os.write(2, b"Fatal Python error: injected\n")
    os._exit(70)
if FAULT == "hang":
    time.sleep(200)
    os._exit(70)
