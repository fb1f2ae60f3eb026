"""Many sessions through one gateway: look-alikes, clocks, slow neighbours and a failing archive."""

import json
import re
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from jev_prune import settings
from jev_prune.gateway.clients import SESSION_HEADER
from jev_prune.scorers import scorer_for
from jev_prune.store import Store
from tests.gateway_rig import DEADLINE, WINDOW, body, gateway, said
from tests.hosts.provider import Provider
from tests.hosts.task import log, markers

PATH = "/responses"


@pytest.fixture
def provider():
    with Provider(WINDOW) as provider:
        yield provider


@pytest.fixture
def near(provider):
    with gateway(provider.url, WINDOW) as near:
        yield near


def assert_recallable(request):
    assert markers(request)
    with Store.open() as store:
        assert all(map(store.lookup, markers(request).values()))


def test_a_clock_in_the_first_message_leaves_it_one_session(provider, near):
    for minute in range(3):
        request = body(10)
        request["input"][0]["content"] += f" It is 10:0{minute}."
        near.send(PATH, request)
    assert markers(provider.tasks[0])
    assert [task.outputs for task in provider.tasks] == [provider.tasks[0].outputs] * 3
    with Store.open() as store:
        assert len(store.events(9)) == 1


def test_a_fold_outlasts_a_clock_and_a_restart_and_the_setting_can_forbid_it(provider, near):
    def writes(minute, owner="someone"):
        request = body(12, owner=owner, size=200)
        request["input"][0]["content"] += f" It is 10:0{minute}."
        for number, call in enumerate(request["input"][1::2]):
            call["arguments"] = json.dumps({"path": f"{number}.txt", "content": log(number, 6000)})
        return request

    near.send(PATH, writes(0))
    with gateway(provider.url, WINDOW) as restarted:
        restarted.send(PATH, writes(0))
        restarted.send(PATH, writes(1))
    first, again, later = provider.tasks
    assert len(first.outputs) < 12
    assert again.raw == first.raw
    assert later.outputs == first.outputs
    assert "10:01" in later.text("user")
    assert "10:00" not in later.text("user")

    settings.save("fold", False)
    assert near.send(PATH, writes(0, "other")).status == 400


def test_a_session_keeps_the_name_under_which_version_0_1_0_pruned_it(provider, near):
    name_from_0_1_0 = "ea8c1d36e100eea2"
    request = body(10, user="me")
    request["input"][2]["output"] = "The first output, which is part of the name."
    near.send(PATH, request, {SESSION_HEADER: name_from_0_1_0})
    with gateway(provider.url, 10**6) as upgraded:
        upgraded.send(PATH, request)
    assert markers(provider.tasks[0])
    assert provider.tasks[1].raw == provider.tasks[0].raw


@pytest.mark.parametrize("other", ["counted", "refused", "pruned"])
def test_a_look_alike_shares_no_count_refusal_or_prune(provider, near, other):
    def conversation(words, *more):
        request = body(2, stream=True)
        request["input"] += [said("assistant", "Read."), said("user", words), *more]
        return request

    theirs = conversation(log(1, 30_000))
    if other == "refused":
        provider.window = 8000
        theirs = conversation(log(1, 20_000))
    elif other == "pruned":
        theirs = conversation("Go on.", *body(10)["input"][5:])
    near.send(PATH, theirs)
    assert bool(provider.refused) == (other == "refused")

    provider.window = WINDOW
    mine = conversation("Thanks.", said("assistant", "Welcome."), said("user", log(2, 15_000)))
    assert near.send(PATH, mine).status == 200
    assert provider.tasks[-1].body == mine


def test_fifty_sessions_at_once_stay_apart(provider, near):
    together = threading.Barrier(50)

    def run(number):
        together.wait(DEADLINE)
        for reads in (4, 9, 10):
            request = body(reads, owner=f"s{number}", metadata={"owner": f"s{number}"})
            assert near.send("/responses", request).status == 200

    with ThreadPoolExecutor(50) as pool:
        list(pool.map(run, range(50)))
    assert len(provider.tasks) == 150
    assert sum(bool(markers(request)) for request in provider.tasks) == 100
    with Store.open() as store:
        for request in provider.tasks:
            recalled = "".join(store.get(found).output.text for found in markers(request).values())
            owners = set(re.findall(r"<(s\d+)>", request.text() + recalled))
            assert owners == {request.body["metadata"]["owner"]}


class SlowForLargeHistories:
    """The local scorer, held up for as long as the test likes."""

    name = "local"

    def __init__(self):
        self.busy, self.release = threading.Event(), threading.Event()

    def score(self, conversation, exchanges, room):
        if len(exchanges) > 20:
            self.busy.set()
            assert self.release.wait(DEADLINE)
        return scorer_for(settings.load()).score(conversation, exchanges, room)


def test_large_prunes_stall_neither_a_small_prune_nor_a_look_alike_that_needs_none(provider):
    scorer, crowd = SlowForLargeHistories(), 12
    with gateway(provider.url, WINDOW, scorer=scorer) as near, ThreadPoolExecutor(crowd) as pool:
        arrived, decide = threading.Semaphore(0), near.gateway.decide
        near.gateway.decide = lambda request: arrived.release() or decide(request)
        slow = [pool.submit(near.send, PATH, body(30, owner=f"s{n}")) for n in range(crowd)]
        try:
            assert all(arrived.acquire(timeout=DEADLINE) for _ in slow)
            assert scorer.busy.wait(DEADLINE)
            assert near.send(PATH, body(2, owner="s0")).status == 200
            assert near.send(PATH, body(10), {SESSION_HEADER: "small"}).status == 200
            assert not any(future.done() for future in slow)
        finally:
            scorer.release.set()
        assert [future.result().status for future in slow] == [200] * crowd
    assert [bool(markers(task)) for task in provider.tasks[:2]] == [False, True]
    assert SESSION_HEADER not in provider.tasks[1].headers


def test_a_held_lock_stalls_no_session_that_needs_no_prune_and_undoes_no_cut(provider, near, home):
    near.send(PATH, body(10))
    with closing(sqlite3.connect(home / "archive.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "X-Jev-Prune" not in near.send(PATH, body(2, owner="new")).headers
        near.send(PATH, body(10))
    assert provider.tasks[-1].body == provider.tasks[0].body


def test_a_typo_in_the_settings_keeps_the_cuts_and_is_named_once(provider, near, home):
    near.send(PATH, body(10))
    (home / "settings.toml").write_text("scorer = 'local'\nkeep_ouptut = 0.3\n")
    for _ in range(2):
        assert "settings.toml" in near.send(PATH, body(10)).headers["X-Jev-Prune"]
    assert provider.tasks[-1].body == provider.tasks[0].body
    [told] = [line for line in near.told if "keep_ouptut" in line]
    assert "line 2" in told


@pytest.mark.parametrize("how", ["deleted", "restored"])
def test_a_lost_archive_sends_neither_a_dead_marker_nor_an_uncut_request(provider, near, home, how):
    near.send(PATH, body(10, owner="earlier"))
    with (
        closing(sqlite3.connect(home / "archive.sqlite")) as archive,
        closing(sqlite3.connect(":memory:")) as backup,
    ):
        archive.backup(backup)
        near.send(PATH, body(10))
        if how == "restored":
            backup.backup(archive)
    if how == "deleted":
        shutil.rmtree(home)
    near.send(PATH, body(11))
    assert not provider.refused
    assert_recallable(provider.tasks[-1])
    assert any("gone from the archive" in line for line in near.told)


def test_an_archive_that_cannot_be_opened_sends_no_marker_and_says_so(provider, near, home):
    provider.window = 10**6
    near.send(PATH, body(10))
    shutil.rmtree(home)
    (home / "archive.sqlite").mkdir(parents=True)
    assert "archive" in near.send(PATH, body(10)).headers["X-Jev-Prune"]
    assert provider.tasks[-1].raw == json.dumps(body(10)).encode()
    shutil.rmtree(home)
    near.send(PATH, body(10))
    assert_recallable(provider.tasks[-1])
