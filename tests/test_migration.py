"""An archive that jev-prune 0.1.0 really wrote (tests/format1) opens whole in today's format."""

import contextlib
import gzip
import json
import os
import random
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import pytest

import jev_prune
from jev_prune.live import bridge
from jev_prune.store import Store, default_path, migration
from tests.format1.make import applied, turn
from tests.stores import bytes_in, erase, found, put, small_disk, start

FIXTURES = Path(__file__).parent / "format1"
ARCHIVE = gzip.decompress((FIXTURES / "archive.sqlite.gz").read_bytes())
ANSWERS = json.loads(gzip.decompress((FIXTURES / "answers.json.gz").read_bytes()))
SESSIONS = ANSWERS["sessions"]


def install():
    default_path().parent.mkdir(exist_ok=True)
    for leftover in default_path().parent.iterdir():
        leftover.unlink()
    default_path().write_bytes(ARCHIVE)


def old_connection():
    return contextlib.closing(sqlite3.connect(default_path(), isolation_level=None))


def format_on_disk():
    with old_connection() as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def assert_whole():
    with Store.open() as store:
        recalled = {key: store.lookup(key) for key in ANSWERS["outputs"]}
        logged = [asdict(event) for event in store.events(99)]
        depths = {name: len(store.heads(f"test:{name}")) for name in SESSIONS}
    assert ANSWERS["outputs"] == {
        key: output and [output.text, [each.data for each in output.attachments]]
        for key, output in recalled.items()
    }
    assert all(old.items() <= new.items() for old, new in zip(ANSWERS["log"], logged, strict=True))
    assert depths == {"projected": 3, "written": 3, "undone": 2, "fork": 1, "odd": 1}


def ask(op, session, messages):
    """What the host sends once it has made the reply's edits."""
    snapshot = {"format": "anthropic", "model": "claude-opus-5-5", "window": 200_000}
    request = {"op": op, "host": "test", "session": session, "messages": messages}
    return applied(messages, bridge.handle(request | snapshot))


def results(messages):
    blocks = [block for m in messages if isinstance(m["content"], list) for block in m["content"]]
    return [block["content"] for block in blocks if block["type"] == "tool_result"]


def test_old_ids_recall_the_same_and_lineages_hold():
    install()
    assert_whole()
    assert format_on_disk() == 2
    [forgotten] = [key for key, output in ANSWERS["outputs"].items() if output is None]
    with pytest.raises(jev_prune.RecallError, match="was forgotten on"):
        jev_prune.recall(forgotten)
    with Store.open() as store:
        assert found(store, "price", "test:fork") == found(store, "projected") != []
        assert found(store, "written", "test:fork") == []


@pytest.mark.parametrize("name", ["projected", "written", "undone", "fork"])
def test_a_live_session_resumes_with_the_same_bytes_and_can_be_deepened(name):
    install()
    held, sent = SESSIONS[name]["held"], SESSIONS[name]["sent"][-1]
    assert ask("project", name, held) == ask("project", name, sent) == sent
    grown = held + turn("later")
    deeper = ask("prune", name, grown)
    assert len(json.dumps(deeper)) < len(json.dumps(sent + turn("later")))
    undone = ask("undo", name, deeper if name == "written" else grown)
    assert results(undone) == results(sent + turn("later"))


def test_old_markers_keep_their_words_but_none_is_sent_for_a_forgotten_output():
    install()
    held, [before] = SESSIONS["odd"]["held"], SESSIONS["odd"]["sent"]
    expected = results(before)
    expected[4] = results(held)[4]
    assert results(ask("project", "odd", held)) == expected
    assert "1 attachment pruned" in expected[3] and "private_0_" in expected[4]


@pytest.mark.parametrize("name", ["projected", "written"])
def test_old_prunes_are_undone_one_by_one(name):
    install()
    held = SESSIONS[name]["held"]
    whole = results([message for number in range(3) for message in turn(f"{name}{number}")])
    for earlier in reversed([[], *SESSIONS[name]["sent"][:-1]]):
        sent = ask("undo", name, held)
        assert results(sent) == results(earlier) + whole[len(results(earlier)) :]
        if name == "written":
            held = sent


def test_nothing_of_the_old_format_outlives_forget(home):
    install()
    assert b"written0_1_7(order)" in bytes_in(home)
    with Store.open() as store:
        erase(store, "written")
        assert b"written0" not in bytes_in(home)


def test_a_slow_upgrade_shows_its_progress(monkeypatch, caplog):
    install()
    monkeypatch.setattr(migration, "QUIET_SECONDS", 0)
    assert_whole()
    assert caplog.messages[0].startswith("Upgrading the archive: ") and len(caplog.messages) > 5


def kill_upgrades(kills):
    """Prints the format that each kill left, having checked that nothing was lost."""
    chance, span = random.Random(3), 0.05
    for _ in range(kills):
        install()
        if (child := os.fork()) == 0:
            Store.open()
            signal.pause()
        time.sleep(chance.uniform(0, span))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        print(left := format_on_disk(), flush=True)
        assert_whole()
        # On any machine, the kills gather around the moment of the commit.
        span *= 1.3 if left == 1 else 0.77


def test_a_kill_at_any_moment_leaves_the_old_archive_or_the_new():
    killer = start("test_migration", "kill_upgrades(40)")
    formats = killer.communicate()[0].split()
    assert (killer.returncode, set(formats)) == (0, {"1", "2"})


def test_several_may_open_it_at_once():
    install()
    with ThreadPoolExecutor(4) as pool:
        for opened in [pool.submit(assert_whole) for _ in range(4)]:
            opened.result()


@pytest.mark.parametrize("room", [0, 100_000, "read-only"])
def test_an_archive_that_cannot_be_upgraded_is_read_as_it_is(home, room):
    with small_disk(home) as disk:
        install()
        if room == "read-only":
            disk.make_read_only()
        else:
            disk.fill(leaving=room)
        assert_whole()
        with Store.open() as store:
            assert found(store, "計算")
            with pytest.raises(jev_prune.StoreError, match="cannot use the archive"):
                put(store, "test:new", a="text")
            assert ARCHIVE in bytes_in(home)
            if room != "read-only":
                disk.empty()
                put(store, "test:new", a="text")
                assert format_on_disk() == 2
        assert_whole()


def test_a_running_old_version_keeps_its_earlier_writes_and_can_make_no_more():
    """These are 0.1.0's own statements."""
    add = (
        "INSERT INTO outputs (id, session, created, call_id, label, text, attachments)"
        " VALUES (?, 'test:odd', 1, x'63', x'6c', x'6c617465', '[]')"
    )
    install()
    with old_connection() as old:
        old.execute(add, ["before"])
        assert jev_prune.recall("before") == "late"
        for statement in (
            add,
            "SELECT used, revision, anchor, projection FROM sessions WHERE name = ?",
            "SELECT forgotten, call_id, label, text, attachments FROM outputs WHERE id = ?",
        ):
            with pytest.raises(sqlite3.OperationalError, match="column"):
                old.execute(statement, ["after"])
    assert_whole()


def test_it_is_upgraded_by_a_sqlite_that_lacks_the_indexs_tokenizer():
    install()
    with old_connection() as old:
        old.execute("PRAGMA writable_schema = ON")
        old.execute("UPDATE sqlite_master SET sql = replace(sql, '''trigram ', '''nonesuch ')")
    assert_whole()
    with Store.open() as store:
        assert erase(store, "written").entries and found(store, "計算")
