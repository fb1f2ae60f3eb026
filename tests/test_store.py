"""The archive under kills, concurrent writers and damage."""

import json
import os
import random
import signal
import sqlite3
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jev_prune
from jev_prune import formats
from jev_prune.live import policy
from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot
from jev_prune.model.conversation import Output
from jev_prune.pruning.projection import Projection
from jev_prune.settings import Settings
from jev_prune.store import Archived, Store, default_path, forget
from jev_prune.store.search import catch_up, search
from tests.builders import conversation, reads, source

OUTPUTS = 4
MESSAGES = conversation(reads(OUTPUTS, 20))


def prune_session(name):
    snapshot = Snapshot("test", name, formats.read(MESSAGES), 10**6)
    with Store.open() as store:
        return policy.prune(Session(store, Settings(keep_output=0), snapshot))


def kill_writers(kills):
    """Fork writers and kill each at a random moment. A writer prints each session it finishes."""
    home = os.environ["JEV_PRUNE_HOME"]
    os.environ["JEV_PRUNE_HOME"] = f"{home}-rehearsal"  # Creating the real one is under test too.
    prune_session("first, to load everything")
    started = time.perf_counter()
    prune_session("second, to time it")
    span = 2.5 * (time.perf_counter() - started)
    os.environ["JEV_PRUNE_HOME"] = home
    chance = random.Random(7)
    for writer in range(kills):
        if (child := os.fork()) == 0:
            for number in range(1000):
                prune_session(f"{writer}-{number}")
                os.write(1, f"test:{writer}-{number}\n".encode())
            os._exit(1)
        time.sleep(chance.uniform(0, span))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL


def write_at_once(writer):
    for number in range(12):
        assert prune_session(f"{writer}-{number}").pruned
    print(json.dumps(prune_session("shared").pruned))


def start(call):
    code = f"from tests.test_store import *; {call}"
    root = Path(__file__).parent.parent
    return subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, cwd=root
    )


def whole_sessions():
    """The sessions that have a prune, having checked that each has all of it and no other any."""
    with Store.open() as store:
        store.check()
        logged = [event.session for event in store.events(10**6)]
        for name, projection in store.db.run("SELECT name, projection FROM sessions"):
            cuts = Projection.from_json(projection).cuts.values()
            recalled = [store.get(cut.recall_id).output.text for cut in cuts]
            expected = [source(f"part{n}", 20) for n in range(OUTPUTS)] * (name in logged)
            assert recalled == expected
        assert store.db.run("SELECT count(*) FROM outputs") == [(OUTPUTS * len(logged),)]
    return set(logged)


def test_two_hundred_kills_lose_nothing_that_was_acknowledged():
    killer = start("kill_writers(200)")
    acknowledged = set(killer.communicate()[0].split())
    assert killer.returncode == 0
    assert prune_session("afterwards").pruned
    assert acknowledged <= whole_sessions()


def test_eight_writers_at_once_from_a_missing_file():
    writers = [start(f"write_at_once({number})") for number in range(8)]
    won = [json.loads(writer.communicate()[0]) for writer in writers]
    assert won.count(True) == 1
    assert len(whole_sessions()) == 8 * 12 + 1


def test_files_are_private(home):
    with Store.open():
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [home, *home.iterdir()]}
    assert modes.pop(home.name) == 0o700
    assert len(modes) == 3 and set(modes.values()) == {0o600}


def test_a_damaged_or_newer_archive_is_named_and_left_alone(home):
    jev_prune.prune(MESSAGES)
    connection = sqlite3.connect(default_path())
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(jev_prune.StoreError, match="newer jev-prune"):
        jev_prune.prune(MESSAGES)
    default_path().write_bytes(b"not a database" * 99)
    with pytest.raises(jev_prune.StoreError, match="not a database"):
        jev_prune.prune(MESSAGES)
    assert default_path().read_bytes() == b"not a database" * 99


def put(store, session, **texts):
    with store.db.transaction():
        store.archive(session, {k: Archived(Output(k, t), "read") for k, t in texts.items()})


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("ippingCo", ["a"]),
        ("STRASSE", ["b"]),
        ("計算", ["b"]),
        ('"x" OR (y*', ["c"]),
        ("after nul", ["c"]),
        ("nul\x00 \ud800", ["c"]),
        ("cost", ["c", "a"]),
        ("cost 計算", []),
    ],
)
def test_search_finds_substrings_whether_or_not_they_are_indexed(indexed, query, found):
    with Store(None) as store:
        put(
            store,
            "s",
            a="x = shippingCost()",
            b="Straße の計算",
            c='"x" OR (y*\nnul\x00 \ud800 after cost',
        )
        if indexed:
            catch_up(store, 60)
        assert [hit.recall_id for hit in search(store, query, None if indexed else "s", 9)] == found


def test_forgetting_removes_the_bytes_even_while_another_process_has_the_file(home):
    with Store.open() as bystander, Store.open() as store:
        put(store, "s", a="filler " * 9000 + "zqxjkv-canary", b="other text")
        assert search(store, "zqxjkv", None, 9)
        forget.erase(store, [e.recall_id for e in forget.choose(store, None, None, "ZQXJ").entries])
        on_disk = b"".join(
            subprocess.run(["cat", path], capture_output=True).stdout for path in home.iterdir()
        )
        assert b"other text" in on_disk and b"zqx" not in on_disk
        with pytest.raises(jev_prune.RecallError, match="forgotten"):
            bystander.get("a")
        assert [hit.recall_id for hit in search(bystander, "other", None, 9)] == ["b"]


def test_forgetting_by_age_spares_what_a_recent_fork_points_at():
    with Store.open() as store:
        put(store, "test:parent", a="inherited")
        put(store, "test:idle", b="abandoned")
        store.db.run("UPDATE outputs SET created = 1")
        store.db.run("UPDATE sessions SET used = 1")
        fork = Snapshot("test", "fork", formats.read([]), 1000, parent="parent")
        policy.project(Session(store, Settings(), fork))
        store.db.run("UPDATE sessions SET used = 1 WHERE name = 'test:parent'")
        chosen = forget.choose(store, None, time.time() - 3600, None)
    assert ([entry.recall_id for entry in chosen.entries], chosen.spared) == (["b"], 1)


def test_a_forgotten_output_that_is_cut_again_can_be_recalled_again():
    recall_id = jev_prune.prune(MESSAGES, 0).archived["call_0"]
    with Store.open() as store:
        forget.erase(store, [recall_id])
    assert jev_prune.prune(MESSAGES, 0).archived["call_0"] == recall_id
    assert jev_prune.recall(recall_id) == source("part0", 20)
