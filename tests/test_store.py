"""What every archive must do. tests/postgres runs this same file against a server."""

import json
import os
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jev_prune
from jev_prune.model.conversation import Attachment, Output
from jev_prune.store import Archived, Head, Store, StoredPrune, forget, recalls
from jev_prune.store.search import Filter, catch_up
from tests.builders import conversation, reads, source
from tests.stores import (
    backdate,
    count,
    erase,
    event,
    found,
    noise,
    originals,
    prune,
    put,
    start,
)

ANY_TEXT = st.text(st.characters() | st.sampled_from("\x00\ud800\udfff'\"\\%?"), max_size=30)


@pytest.fixture
def store(home):
    with Store.open() as store:
        yield store


@given(ANY_TEXT, ANY_TEXT, st.lists(ANY_TEXT, max_size=2))
def test_any_text_comes_back_exactly(store, name, text, images):
    session = f"{name}:{os.urandom(8).hex()}"
    key, attachments = store.recall_id(session, text), tuple(Attachment(i, i) for i in images)
    archived = Archived(Output(name, text, attachments), name, "step")
    logged = event(session, text, project=name, steps_folded=2, summary_avoided=True)
    assert store.commit(session, {key: archived}, logged, StoredPrune(key, "", name, text))
    store.save_notes(session, text)
    assert (store.get(key), store.origin(key)) == (archived, session)
    assert (store.heads(session), store.bodies([key])) == ([Head(key, "", name)], {key: text})
    assert (store.events(1), store.notes(session)) == ([logged], text)


def test_an_id_or_a_name_of_any_shape_is_safe_to_ask_for(store):
    long_name = noise(0, 20_000)
    put(store, long_name, abc="text")
    odd = ["abc\x00", "\ud800", "", "' OR 1=1 --", "%s", "é" * 9000]
    assert store.missing(["abc", *odd]) == set(odd)
    assert list(store.lookup_many(["abc", *odd])) == ["abc"]
    assert all(recalls.answer(store, {"id": key}, None).is_error for key in odd)
    assert found(store, "text", long_name) == ["abc"]


def test_a_prune_is_committed_only_on_top_of_the_newest(store):
    assert not store.commit("h:s", originals(a="A"), event("h:s"), prune("p0"), expected="gone")
    assert not store.knows("h:s")
    assert store.commit("h:s", originals(a="A"), event("h:s"), prune("p1"))
    assert not store.commit("h:s", originals(b="B"), event("h:s"), prune("p2"))
    assert (store.missing("ab"), store.bodies(["p2"]), len(store.events(9))) == ({"b"}, {}, 1)
    assert store.commit("h:s", {}, None, prune("sibling"), expected="p1")
    assert [(head.id, head.parent) for head in store.heads("h:s")] == [("sibling", ""), ("p1", "")]


def test_a_commit_that_fails_halfway_leaves_nothing(store):
    with pytest.raises(AttributeError):
        store.commit("h:s", originals(a="A"), event("h:s", trigger=None), prune("p"))
    assert (store.missing("a"), store.heads("h:s"), count(store, "packs")) == ({"a"}, [], 0)


def test_a_fork_inherits_what_its_ancestors_have_now_and_nothing_later(store):
    store.commit("h:parent", originals(a="word"), None, prune("p1"))
    store.save_notes("h:parent", "pins")
    put(store, "other:handoff", b="word")
    store.inherit("h:fork", ["other:handoff", "h:parent", "h:unknown"])
    store.commit("h:parent", originals(c="word"), None, prune("p2", "p1"), "p1")
    store.inherit("h:fork", ["h:parent"])
    assert [head.id for head in store.heads("h:fork")] == ["p1"]
    assert (found(store, "word", "h:fork"), store.notes("h:fork")) == (["b", "a"], "pins")
    assert store.commit("h:fork", originals(d="word"), None, prune("p3", "p1"), "p1")
    assert found(store, "word", "h:parent") == ["c", "a"]
    assert found(store, "word", "h:stranger") == []
    assert (store.sessions("h"), store.sessions("other")) == (["parent", "fork"], [])


def test_the_same_text_is_stored_once_and_forgotten_apart(store):
    for session in "abc":
        put(store, f"h:{session}", **{session: "the same log"})
    assert count(store, "blobs") == 1
    erase(store, "a")
    assert (store.missing("abc"), store.get("b").output.text) == ({"a"}, "the same log")
    erase(store, text="SAME")
    assert count(store, "blobs") == count(store, "packs") == 0


@pytest.mark.parametrize("words", ["my secret", 'É "said"\nthis'])
def test_a_folds_own_data_is_hidden_from_recall_but_not_from_forget(store, words):
    data = Output("", json.dumps({"user": words, "arguments": json.dumps([words + "!"])}))
    for needle in (words.lower(), words + "!"):
        store.commit("h:s", {"a": Archived(data, "", "internal")})
        assert store.lookup("a") == data
        assert recalls.answer(store, {"id": "a"}, "h:s").is_error
        assert found(store, "user") == found(store, "user", "h:s") == []
        erase(store, text=needle)
        assert store.missing("a") == {"a"}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("ippingCo", ["a"]),
        ("STRASSE", ["b"]),
        ("計算", ["b"]),
        ('"x" OR (y*', ["c"]),
        ("after nul", ["c"]),
        ("nul\x00 \ud800", ["c"]),
        ("cost", ["c", "a"]),
        ("cost READ", ["c", "a"]),
        ("cost 計算", []),
    ],
)
def test_search_finds_substrings_whether_or_not_they_are_indexed(store, query, expected):
    odd = '"x" OR (y*\nnul\x00 \ud800 after cost'
    put(store, "s", a="x = shippingCost()", b="Straße の計算", c=odd)
    assert found(store, query, "s") == expected
    catch_up(store, 60)
    assert found(store, query) == expected


def test_every_letter_that_casefolds_to_ascii_is_found_by_it(store):
    letters = map(chr, range(128, sys.maxunicode + 1))
    folding = [letter for letter in letters if min(letter.casefold()).isascii()]
    store.commit("s", {f"id{ord(each)}": Archived(Output("", each), "") for each in folding})
    for letter in folding:
        assert f"id{ord(letter)}" in found(store, min(letter.casefold()).upper(), "s")


def test_search_shows_and_is_narrowed_by_date_project_and_host(store, cli, tmp_path):
    shop, api = tmp_path / "shop", tmp_path / "shop-api"
    store.commit("pi:1", originals(old="timeout"), event("pi:1", project=str(shop / "web")))
    backdate(store, time.mktime((2024, 3, 9, 14, 30, 0, 0, 0, -1)))
    store.commit("codex:2", originals(new="timeout"), event("codex:2", project=str(api)))
    put(store, "library:3", bare="timeout")
    assert f"2024-03-09 14:30  pi  {shop / 'web'}\n" in cli("recall", "--search", "timeout")[1]

    def listed(*options):
        lines = cli("recall", "--search", "timeout", *options)[1].splitlines()
        return [line.split()[0] for line in lines if not line.startswith(" ")]

    assert listed("--host", "Codex") == ["new"]
    assert listed("--project", shop) == listed("--before", "2024-03-10") == ["old"]
    assert listed("--since", "2d") == ["bare", "new"]
    assert listed("--since", "2024-03-09", "--project", tmp_path) == ["new", "old"]
    assert found(store, "timeout", only=Filter(host="pi", project=str(api))) == []
    assert "neither a day" in cli("recall", "--search", "timeout", "--since", "soon")[2]
    assert "go with --search" in cli("recall", "old", "--host", "pi")[2]


def test_totals_count_prunes_and_recalls_but_not_undos_or_lookups(store):
    store.commit("s", originals(a="A", b="B"), event("s", summary_avoided=True))
    store.commit("s", {"c": Archived(Output("", "C"), "", "internal")}, event("s"))
    store.commit("s", {}, event("s", "undo"))
    assert store.lookup("a") and store.get("a") and jev_prune.recall("b")
    totals = store.totals()
    assert (totals.outputs, totals.prunes, totals.summaries_avoided, totals.recalls) == (2, 2, 1, 2)
    assert totals.size > 0


def test_forgetting_a_session_spares_its_fork_and_then_frees_everything(store, cli):
    store.commit("h:parent", originals(a="shared"), event("h:parent", project="/p"), prune("p1"))
    store.save_notes("h:parent", "focus")
    store.inherit("h:fork", ["h:parent"])
    store.commit("h:parent", originals(b="own"), None, prune("p2", "p1"), "p1")
    status, out, _ = cli("forget", "--session", "parent", "--yes")
    assert status == 0 and "Sparing 1" in out
    assert (store.heads("h:parent"), store.notes("h:parent")) == ([], "")
    assert (store.missing("ab"), list(store.bodies(["p1", "p2"]))) == ({"b"}, ["p1"])
    assert (found(store, "shared", "h:fork"), found(store, "shared", "h:parent")) == (["a"], [])
    assert (store.get("a").output.text, store.events(1)[0].project) == ("shared", "")
    forget.session(store, "fork")
    assert store.heads("h:fork")
    forget.session(store, "h:fork")
    assert not any(count(store, table) for table in ("packs", "blobs", "holds", "prunes", "heads"))


def test_a_fork_that_begins_while_the_user_decides_is_spared(store):
    put(store, "h:parent", a="shared")
    chosen = forget.choose(store, "parent", None, None)
    store.inherit("h:fork", ["h:parent"])
    forget.erase(store, chosen)
    assert found(store, "shared", "h:fork") == ["a"]


def test_a_session_that_is_resumed_while_the_user_decides_is_not_too_old(store):
    store.commit("h:s", originals(a="text"), None, prune("p"))
    backdate(store)
    chosen = forget.choose(store, None, time.time() - 3600, None)
    assert chosen.entries and store.heads("h:s")
    forget.erase(store, chosen)
    assert store.get("a") and store.heads("h:s")


def test_a_listing_is_recalled_but_not_searched(store):
    store.commit("h:s", {"a": Archived(Output("listing", "steps"), "", "listing")})
    assert store.get("a") and found(store, "steps") == found(store, "steps", "h:s") == []


def test_forgetting_by_text_reaches_forks_and_leaves_prunes_and_neighbours(store):
    store.commit("h:s", originals(a="before", b="a canary", c="after"), None, prune("p"))
    store.inherit("h:fork", ["h:s"])
    erase(store, text="Canary")
    assert [output.text for output in store.lookup_many("abc").values()] == ["before", "after"]
    assert len(store.heads("h:s")) == 1
    with pytest.raises(jev_prune.RecallError, match="was forgotten on"):
        store.get("b")


def test_forgetting_by_age_spares_what_a_recently_used_fork_points_at(store):
    store.commit("h:parent", originals(a="inherited"), None, prune("p1"))
    store.commit("h:idle", originals(b="abandoned"), None, prune("p2"))
    store.inherit("h:fork", ["h:parent"])
    backdate(store)
    assert store.heads("h:fork")
    assert erase(store, before=time.time() - 3600).spared == 1
    assert (store.missing("ab"), list(store.bodies(["p1", "p2"]))) == ({"b"}, ["p1"])


def test_a_forgotten_output_that_is_cut_again_can_be_recalled_and_found_again(store):
    messages = conversation(reads(4, 20))
    recall_id = jev_prune.prune(messages, 0).archived["call_0"]
    erase(store, text="part0")
    assert found(store, "part0") == []
    assert jev_prune.prune(messages, 0).archived["call_0"] == recall_id
    assert jev_prune.recall(recall_id) == source("part0", 20)
    assert found(store, "part0") == [recall_id]


def test_reading_waits_for_no_writer(store):
    store.commit("h:s", originals(a="text"), None, prune("p"))
    backdate(store)

    def read(store):
        store.inherit("h:s", ["h:other"])
        assert store.heads("h:s") and store.bodies("p") and store.get("a") and store.knows("h:s")
        return found(store, "text")

    def read_anew():
        with Store.open() as other:
            return read(other)

    with ThreadPoolExecutor(12) as pool, store.database.write() as tx:
        tx.run("UPDATE sessions SET notes = NULL")
        queued = [pool.submit(store.save_notes, f"h:{number}", "pins") for number in range(10)]
        # Far below the time for which a writer waits.
        assert pool.submit(read, store).result(15) == pool.submit(read_anew).result(15) == ["a"]
    assert not any(write.exception() for write in queued)


def test_threads_share_one_store_and_one_of_them_wins_each_prune():
    together = threading.Barrier(12)

    def compete(number):
        store, wins = Store.shared(), []
        for turn in range(5):
            newest = next((head.id for head in store.heads("h:s")), "")
            together.wait()
            key = f"{turn}-{number}"
            if store.commit("h:s", originals(**{key: key}), None, prune(key, newest), newest):
                wins.append(key)
            together.wait()
        return wins

    with ThreadPoolExecutor(12) as pool:
        won = sorted(key for wins in pool.map(compete, range(12)) for key in wins)
    store = Store.shared()
    assert [head.id for head in reversed(store.heads("h:s"))] == won
    assert store.totals().outputs == len(won) == 5


def test_the_shared_store_survives_a_fork():
    put(Store.shared(), "s", a="parent")
    with start("test_store", "write_on_both_sides_of_a_fork()") as process:
        assert process.wait() == 0
    assert Store.shared().missing("abcd") == set()


def write_on_both_sides_of_a_fork():
    put(Store.shared(), "s", b="before")
    if (child := os.fork()) == 0:
        put(Store.shared(), "s", c="child")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    put(Store.shared(), "s", d="after")


def texts_of(session):
    return {f"{session}/{part}": noise(f"{session}{part}", 9000) for part in range(4)}


def commit_session(session):
    with Store.open() as store:
        name = f"{session}/{os.getpid()}"
        return store.commit(session, originals(**texts_of(session)), event(session), prune(name))


def kill_writers(kills):
    """Fork writers and kill each at a random moment. A writer prints each session it finishes."""
    chance, span = random.Random(7), 0.02
    # Loaded once here, not in every writer.
    __import__(f"jev_prune.store.{'postgres' if 'JEV_PRUNE_STORE' in os.environ else 'sqlite'}")
    for writer in range(kills):
        finished, tell = os.pipe()
        if (child := os.fork()) == 0:
            for number in range(1000):
                commit_session(f"h:{writer}-{number}")
                os.write(tell, f"h:{writer}-{number}\n".encode())
            os._exit(1)
        os.close(tell)
        time.sleep(chance.uniform(0, span))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        with os.fdopen(finished) as pipe:
            acknowledged = pipe.read()
        print(acknowledged, end="", flush=True)
        # On any machine, about half of the writers get as far as one commit.
        span *= 0.9 if acknowledged else 1.1


def write_at_once(writer):
    for number in range(12):
        assert commit_session(f"h:{writer}-{number}")
    print(json.dumps(commit_session("h:shared")))


def whole_sessions():
    """The sessions that have a prune, having checked that each has all of it and no other any."""
    with Store.open() as store:
        store.check()
        logged = [each.session for each in store.events(10**6)]
        for name in logged:
            recalled = store.lookup_many(texts_of(name))
            assert {key: output.text for key, output in recalled.items()} == texts_of(name)
            assert len(store.heads(name)) == 1
        assert count(store, "outputs") == count(store, "blobs") == 4 * len(logged)
        assert count(store, "prunes") == count(store, "sessions") == len(logged)
    return set(logged)


def test_two_hundred_kills_lose_nothing_that_was_acknowledged():
    killer = start("test_store", "kill_writers(200)")
    acknowledged = set(killer.communicate()[0].split())
    assert killer.returncode == 0 and len(acknowledged) > 20
    assert commit_session("h:afterwards")
    assert acknowledged <= whole_sessions()


def test_eight_writers_at_once_from_a_missing_archive():
    writers = [start("test_store", f"write_at_once({number})") for number in range(8)]
    won = [json.loads(writer.communicate()[0]) for writer in writers]
    assert won.count(True) == 1
    assert len(whole_sessions()) == 8 * 12 + 1
