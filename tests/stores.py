"""What the archive's tests share."""

import contextlib
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jev_prune.model.conversation import Output
from jev_prune.store import Archived, Event, StoredPrune, forget
from jev_prune.store.search import search


def originals(**texts):
    return {key: Archived(Output(key, text), "read") for key, text in texts.items()}


def put(store, session, **texts):
    assert store.commit(session, originals(**texts))


def event(session, trigger="manual", **more):
    return Event(session, 1_700_000_000.25, trigger, "local", 900, 300, 1, 0, **more)


def prune(name, parent=""):
    return StoredPrune(name, parent, f"tip of {name}", f"body of {name}")


def found(store, query, session=None, only=None):
    return [hit.recall_id for hit in search(store, query, session, 99, only)]


def erase(store, session=None, before=None, text=None):
    chosen = forget.choose(store, session, before, text)
    forget.erase(store, chosen)
    return chosen


def backdate(store, when=1):
    """Everything so far was archived, and last used, long ago."""
    with store.database.write() as tx:
        tx.run("UPDATE outputs SET created = ?", when)
        tx.run("UPDATE sessions SET used = ?", when)


def count(store, table):
    with store.database.read() as tx:
        return tx.run(f"SELECT count(*) FROM {table}")[0][0]


def noise(seed, size):
    """Text that compresses to about half."""
    return random.Random(seed).randbytes(size // 2).hex()


def start(module, call, **options):
    """Run a test module's function in a new process."""
    command = [sys.executable, "-c", f"from tests.{module} import *; {call}"]
    root = Path(__file__).parent.parent
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=root, **options)


def bytes_in(folder):
    """Read by another process: closing a file here would drop this one's SQLite locks on it."""
    # The reserve is random bytes, which now and then spell any short word.
    files = [file for file in folder.iterdir() if file.suffix != ".reserve"]
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


class Disk:
    """A small file system of its own."""

    def __init__(self, folder):
        self.folder = folder

    def fill(self, leaving=0):
        (self.folder / "filler").write_bytes(bytes(self.free() - leaving))

    def empty(self):
        (self.folder / "filler").unlink()

    def free(self):
        return shutil.disk_usage(self.folder).free

    def make_read_only(self):
        subprocess.run(["mount", "-o", "remount,ro", self.folder], check=True)


@contextlib.contextmanager
def small_disk(folder):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if sys.platform != "linux" or os.geteuid() or subprocess.run(mount).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    try:
        yield Disk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
