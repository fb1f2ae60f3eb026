"""The archive as a file: privacy, damage, backups, and disks that are full or read-only."""

import contextlib
import shutil
import sqlite3
import stat

import pytest

import jev_prune
from jev_prune.store import Store, blobs, default_path, index
from tests.stores import (
    backdate,
    bytes_in,
    erase,
    found,
    noise,
    originals,
    prune,
    put,
    small_disk,
)


@pytest.fixture
def disk(home):
    with small_disk(home) as disk:
        yield disk


def test_files_are_private(home):
    with Store.open() as store:
        put(store, "s", a="text")
        assert store.get("a") and found(store, "text")
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [home, *home.iterdir()]}
    assert modes.pop(home.name) == 0o700
    assert len(modes) == 6 and set(modes.values()) == {0o600}


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("PRAGMA user_version = 99", "newer jev-prune"),
        ("CREATE TABLE recipes (name)", "another program's"),
        (None, "not a database"),
    ],
)
def test_a_damaged_newer_or_foreign_file_is_named_and_left_alone(home, statement, problem):
    home.mkdir()
    if statement:
        with contextlib.closing(sqlite3.connect(default_path())) as connection:
            connection.execute(statement)
    else:
        default_path().write_bytes(b"words, not pages" * 99)
    before = default_path().read_bytes()
    with pytest.raises(jev_prune.StoreError, match=problem):
        Store.open()
    assert default_path().read_bytes() == before


def test_a_flipped_bit_is_an_error_and_never_a_different_text():
    with Store.open() as store:
        put(store, "s", a=noise(0, 2000))
        with store.database.write() as tx:
            data = bytearray(tx.run("SELECT data FROM packs")[0][0])
            data[500] ^= 1
            tx.run("UPDATE packs SET data = ?", data)
        with pytest.raises(jev_prune.StoreError, match="damaged"):
            store.get("a")


def test_forgetting_removes_the_bytes_even_while_another_process_has_the_file(home):
    with Store.open() as bystander, Store.open() as store:
        secret = originals(a=f"zqxjkv-canary {noise(0, 9000)}")["a"]._replace(label="zqx label")
        store.commit("s", {"a": secret, **originals(b="other text")})
        with store.database.read() as tx:
            [(pack,)] = tx.run("SELECT data FROM packs")
        assert found(store, "zqxjkv") and pack[-200:-100] in bytes_in(home)
        erase(store, text="ZQXJ")
        on_disk = bytes_in(home)
        assert b"zqx" not in on_disk and pack[-200:-100] not in on_disk and pack[:99] not in on_disk
        with store.database.read() as tx:
            [(pack,)] = tx.run("SELECT data FROM packs")
        assert blobs.decompress(pack).strip(b"\0") == b"other text"
        assert (bystander.missing("ab"), found(bystander, "other")) == ({"a"}, ["b"])


@pytest.mark.parametrize("how", ["deleted", "overwritten", "journal too", "renamed over"])
def test_an_open_store_follows_a_deleted_or_restored_archive(home, tmp_path, how):
    store = Store.shared()
    put(store, "s", a="in the backup")
    backup = shutil.copy(default_path(), tmp_path / "backup")
    store.commit("s", originals(b="after the backup"), None, prune("p"))
    assert store.missing("ab") == set() and found(store, "backup") == ["b", "a"]
    if how == "deleted":
        shutil.rmtree(home)
    elif how == "renamed over":
        backup.replace(default_path())
    else:
        shutil.copyfile(backup, default_path())
    if how == "journal too":
        for journal in home.glob("archive.sqlite-*"):
            journal.unlink()
    store = Store.shared()
    assert store.heads("s") == []
    assert store.missing("ab") == ({"a", "b"} if how == "deleted" else {"b"})
    put(store, "s", c="written afresh")
    assert found(store, "afresh") == ["c"]
    with Store(shutil.copy(default_path(), tmp_path / "copy")) as elsewhere:
        assert elsewhere.get("c") and elsewhere.recall_id("s", "x") == store.recall_id("s", "x")


@pytest.mark.parametrize("trouble", ["no tokenizer", "damaged"])
def test_search_needs_no_index(home, monkeypatch, trouble):
    with Store.open() as store:
        put(store, "s", a="some text", b="other")
        if trouble == "no tokenizer":
            monkeypatch.setattr(index, "TOKENIZER", "nonesuch")
        else:
            (home / "archive.sqlite.index").write_bytes(b"rubbish" * 999)
        assert found(store, "text") == found(store, "text") == ["a"]
        erase(store, text="other")
        assert store.missing("ab") == {"b"}


def test_everything_that_reads_works_on_a_read_only_disk(disk, cli):
    with Store.open() as store:
        store.commit("s", originals(a="some text"), None, prune("p"))
        backdate(store)
    disk.make_read_only()
    assert cli("recall", "a")[:2] == (0, "some text")
    assert cli("recall", "--search", "text")[0] == cli("log")[0] == 0
    with Store.open() as store:
        assert store.heads("s") and store.bodies("p") and store.totals().outputs == 1
        with pytest.raises(jev_prune.StoreError, match="cannot use the archive"):
            put(store, "s", b="more")
        assert store.missing("ab") == {"b"}


@pytest.mark.parametrize("is_in_use", [False, True])
def test_forget_frees_a_disk_with_not_one_byte_left(disk, cli, is_in_use):
    going = {f"a{n}": noise(n, 9000) for n in range(300)} | {"huge": noise(-1, 5_000_000)}
    with Store.open() as store:
        for n in range(400):
            store.commit(
                "h:old",
                {},
                None,
                prune(f"p{n}")._replace(body=noise(n, 2000)),
                f"p{n - 1}" if n else "",
            )
        put(store, "h:old", **going)
        put(store, "h:kept", b="still here")
    with Store.open() if is_in_use else contextlib.nullcontext():
        disk.fill()
        assert cli("recall", "--search", "still here")[0] == cli("recall", "b")[0] == 0
        with pytest.raises(jev_prune.StoreError), Store.open() as store:
            put(store, "h:new", c=noise(1, 99_000))
        status, _, err = cli("forget", "--session", "old", "--yes")
        assert status == 0, err
    assert disk.free() > 4_000_000
    with Store.open() as store:
        assert store.check().startswith("1 outputs") and store.get("b").output.text == "still here"
        assert store.heads("h:old") == []


@pytest.mark.parametrize(
    "text",
    ["keep_ouptut = 0.3", "when_full = ", '# store = "postgresql://x"\npin_paths = ["store/*"'],
)
def test_a_fault_elsewhere_in_the_settings_hides_no_archive(home, text):
    with Store.open() as store:
        put(store, "s", a="text")
    (home / "settings.toml").write_text(text)
    assert jev_prune.recall("a") == "text"


@pytest.mark.parametrize(
    "data",
    [
        b'store = "postgresql://u:hunter2@127.0.0.1/db',
        b'stor = "postgresql://u:hunter2@127.0.0.1/db"',
        b'[archive]\nstore = "postgresql://u:hunter2@127.0.0.1/db"',
        b'STORE = "mysql://u:hunter2@127.0.0.1/db"',
        b'store = "host=127.0.0.1 password=hunter2"',
        b'store = "postgresql://u:hunter2%zz@127.0.0.1/db"',
        b'store = "postgresql://u:x@hunter2@127.0.0.1/db"',
        b'store = "postgresql://127.0.0.1:hunter2/x@127.0.0.1/db"',
        'store = "postgresql://u:hunter2@127.0.0.1/db"'.encode("utf-16"),
    ],
)
def test_sqlite_never_stands_in_for_a_store_that_may_be_set(home, cli, data):
    home.mkdir()
    (home / "settings.toml").write_bytes(data)
    with pytest.raises(jev_prune.StoreError):
        Store.shared()
    status, out, err = cli("log")
    assert status == 1 and "hunter2" not in out + err
    assert not default_path().exists()
