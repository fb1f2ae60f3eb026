"""What only a server can do, or do wrong."""

import socket
import traceback

import pytest

import jev_prune
from jev_prune.model.conversation import Attachment, Output
from jev_prune.store import Archived, Store, postgres
from tests.builders import conversation, reads
from tests.stores import erase, event, found, originals, prune, put

MESSAGES = conversation(reads(4, 20))


def test_an_absent_server_is_a_clear_error_and_work_resumes_when_it_returns(server, cli):
    store = Store.shared()
    archived = jev_prune.prune(MESSAGES, 0, session="s").archived
    with server.away():
        for attempt in (lambda: jev_prune.prune(MESSAGES, 0), lambda: store.heads("h:s")):
            with pytest.raises(jev_prune.StoreError, match=r"agent@127\.0\.0\.1.*refused"):
                attempt()
        status, out, err = cli("recall", archived["call_0"])
        assert (status, out, err.count("\n")) == (1, "", 1)
    assert store.missing(archived.values()) == set()
    put(store, "h:s", a="afterwards")


def test_a_restart_between_two_requests_goes_unnoticed(server):
    store = Store.shared()
    with store.database.read(), store.database.read(), store.database.read():
        put(store, "h:s", a="text")
    with server.away():
        pass
    assert store.get("a").output.text == "text"


def test_a_commit_that_the_server_cuts_short_raises_and_leaves_nothing(server):
    store = Store.shared()
    with pytest.raises(jev_prune.StoreError), store.database.write("h:s") as tx:
        tx.run("UPDATE meta SET secret = ?", b"lost")
        with server.away():
            pass
    with Store.open() as other:
        assert other.database.secret != b"lost"


def test_a_server_that_never_answers_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=2"
        with pytest.raises(jev_prune.StoreError, match="timeout"):
            Store(url)


def test_a_server_that_falls_silent_is_an_error(monkeypatch):
    with Store.open() as store:
        monkeypatch.setattr(postgres, "SILENCE_SECONDS", 1)
        with pytest.raises(jev_prune.StoreError, match="no answer"), store.database.read() as tx:
            tx.run("SELECT 1 FROM pg_sleep(20)")
        assert not store.knows("h:s")


def test_the_password_is_never_shown(server, url, cli, monkeypatch, caplog):
    with Store.open() as store:
        shown = [store.location, store.check()]
    wrong = server.url("postgres", password="hunter2-wrong")
    in_query = f"postgresql://agent@127.0.0.1:{server.port}/postgres?password=hunter2-wrong"
    for bad in (wrong, in_query, server.url("missing"), f"{url}&hunter2", f"{url}&sslmode=never"):
        monkeypatch.setenv("JEV_PRUNE_STORE", bad)
        with pytest.raises(jev_prune.StoreError) as raised:
            Store.open()
        shown += [*traceback.format_exception(raised.value), *cli("log")[1:]]
    assert "password authentication failed" in "".join(shown)
    assert "hunter2" not in "".join([*shown, caplog.text])


def test_the_settings_file_names_the_server_despite_a_typo_beside_it(home, url, monkeypatch):
    put(Store.shared(), "h:s", a="text")
    monkeypatch.delenv("JEV_PRUNE_STORE")
    home.mkdir(exist_ok=True)
    (home / "settings.toml").write_text(f'keep_ouptut = 0.3\nStore = "{url}"\n')
    assert jev_prune.recall("a") == "text"


def test_a_newer_format_is_refused():
    with Store.open() as store, store.database.write() as tx:
        tx.run("UPDATE format SET number = 99")
    with pytest.raises(jev_prune.StoreError, match="newer jev-prune"):
        Store.open()


def test_copy_brings_everything_once_and_revives_nothing(cli, tmp_path):
    file = tmp_path / "laptop.sqlite"
    image = Archived(Output("c", "nul\x00 \ud800", (Attachment("image/png", "AAAA"),)), "shot")
    with Store(file) as local:
        texts = {"image": image, **originals(a="word", b="word too", gone="secret")}
        local.commit("h:s", texts, event("h:s", project="/shop"), prune("p1"))
        local.save_notes("h:s", "pins")
        local.inherit("h:fork", ["h:s"])
        local.commit("h:s", {}, None, prune("p2", "p1"), "p1")
        erase(local, text="secret")
        heads, events = [local.heads(name) for name in ("h:s", "h:fork")], local.events(9)
    store = Store.shared()
    put(store, "h:other", c="word")
    assert "Copied 3 output(s) and 1 prune(s)" in cli("copy", file)[1]
    assert (store.get("image"), store.origin("image")) == (image, "h:s")
    assert (found(store, "word", "h:fork"), store.notes("h:fork")) == (["b", "a"], "pins")
    assert "was forgotten" in cli("recall", "gone")[2]
    erase(store, text="too")
    assert "Copied 0 output(s) and 0 prune(s)" in cli("copy", file)[1]
    assert store.missing("abc") == {"b"} and store.events(9) == events
    assert [store.heads(name) for name in ("h:s", "h:fork")] == heads
    assert store.bodies(["p2"]) == {"p2": "body of p2"}
    assert "no archive at" in cli("copy")[2]
