"""install, uninstall and doctor, with a stand-in for Pi. tests/hosts has the real programs."""

import io
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

from jev_prune import hosts, settings
from jev_prune.cli.install import Terminal

LOADED = {
    "type": "response",
    "data": {"commands": [{"sourceInfo": {"path": "jev-prune/index.js"}}]},
}
WORKING = f"[ $1 = --version ] && echo 1.11.0 || echo '{json.dumps(LOADED)}'"


@pytest.fixture(autouse=True)
def extension(home, tmp_path, monkeypatch):
    """No real host, and none of the user's folders, can be found."""
    for name in set(os.environ) - {"JEV_PRUNE_HOME", "LD_LIBRARY_PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".pi/agent/extensions/jev-prune"


@pytest.fixture
def pi(tmp_path):
    def put(script):
        (tmp_path / "pi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "pi").chmod(0o755)

    put(WORKING)
    return put


def type_in(monkeypatch, text):
    keyboard = io.StringIO(text)
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)


def test_by_default_every_host_found(pi, extension, cli):
    status, out, _ = cli("install")
    assert status == 0
    assert str(extension) in out
    assert str(settings.home()) in (extension / "launch.mjs").read_text()
    assert not settings.path().exists()
    assert cli("uninstall")[0] == 0
    assert not extension.parent.exists()


def test_asks_for_the_standing_answer(pi, monkeypatch, cli):
    type_in(monkeypatch, "maybe\nPrune-Then-Compact\n")
    status, out, _ = cli("install", "PI")
    assert status == 0
    assert "unattended" in out
    assert settings.load().when_full == "prune-then-compact"


def test_no_answer_changes_nothing(pi, extension, monkeypatch, cli):
    type_in(monkeypatch, "")
    assert cli("install")[0] == 1
    assert not extension.exists()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 1.9.30", "1.9.30 is too old"),
        ("echo hello", "printed no version"),
        ("echo 'needs Node 24' >&2; exit 3", "needs Node 24"),
    ],
)
def test_unusable_host(pi, extension, cli, script, cause):
    pi(script)
    status, _, err = cli("install", "pi", "--when-full", "off")
    assert status == 1
    assert cause in err
    assert not extension.exists()
    assert settings.load().when_full == "ask"


def test_a_missing_host_does_not_stop_the_others(pi, extension, cli):
    status, _, err = cli("install", "codex", "pi")
    assert status == 1
    assert "`codex` is not on the PATH" in err
    assert extension.exists()


def test_no_host_at_all(cli):
    status, _, err = cli("install")
    assert status == 1
    assert "none of" in err


def test_another_extension_of_the_same_name_is_kept(pi, extension, cli):
    extension.mkdir(parents=True)
    (extension / "index.ts").write_text("theirs")
    assert cli("install", "pi")[0] == 1
    assert cli("uninstall", "pi")[0] == 0
    assert (extension / "index.ts").read_text() == "theirs"


def test_a_plugin_that_does_not_load_is_no_success(pi, cli):
    pi("echo 1.11.0")
    status, _, err = cli("install", "pi")
    assert status == 1
    assert "does not load" in err
    assert cli("install", "pi", "--no-check")[0] == 0


def test_doctor_is_not_content_with_a_plugin_that_only_loads(pi, cli):
    cli("install", "pi")
    assert cli("doctor", "--quick")[0] == 0
    status, out, _ = cli("doctor")
    assert status == 1
    assert "sent no request" in out


class Killed(BaseException):
    pass


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_a_kill_at_any_write_is_repaired_by_the_next_install(
    pi, extension, monkeypatch, cli, command
):
    cli("install", "pi")
    whole = files_in(extension.parent)

    def dying(real, countdown):
        def write(*args, **options):
            if next(countdown) == 0:
                raise Killed
            return real(*args, **options)

        return write

    for writes in itertools.count():
        countdown = itertools.count(writes, -1)
        with monkeypatch.context() as patch:
            for owner, name in ((Path, "write_bytes"), (Path, "rename"), (os, "unlink")):
                patch.setattr(owner, name, dying(getattr(owner, name), countdown))
            try:
                cli(command, "pi")
                break
            except Killed:
                pass
        assert cli("install", "pi")[0] == 0
        assert files_in(extension.parent) == whole
    assert writes > 3


def test_what_a_kill_left_of_version_0_1_0_is_repaired(pi, extension, cli):
    cli("install", "pi")
    whole = files_in(extension.parent)
    shutil.copytree(extension, extension.with_name(".jev-prune.new"))
    (extension / "launch.mjs").unlink()
    assert cli("install", "pi")[0] == 0
    assert files_in(extension.parent) == whole


def test_an_old_shim_is_refreshed_only_by_the_copy_that_it_starts(
    pi, extension, tmp_path, monkeypatch, cli
):
    cli("install", "pi")
    whole = files_in(extension)
    (extension / "index.js").write_text("// An older version.")
    (extension / "edits.mjs").unlink()
    (extension / "retired.js").touch()
    old = files_in(extension)

    with monkeypatch.context() as patch:
        patch.setenv("JEV_PRUNE_HOME", str(tmp_path / "another"))
        hosts.refresh("pi")
    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", "/another/python")
        hosts.refresh("pi")
    assert files_in(extension) == old
    hosts.refresh("pi")
    assert files_in(extension) == whole

    cli("uninstall", "pi")
    hosts.refresh("pi")
    assert not extension.exists()


def test_consent_is_never_assumed(monkeypatch):
    assert not Terminal(yes=False).confirm("May I?")
    assert Terminal(yes=True).confirm("May I?")
    type_in(monkeypatch, "\nY\n")
    assert [Terminal(yes=False).confirm("May I?") for _ in range(2)] == [False, True]


def test_doctor_names_a_damaged_archive(cli):
    settings.home().mkdir()
    (settings.home() / "archive.sqlite").write_text("not a database, " * 100)
    status, out, _ = cli("doctor")
    assert status == 1
    rows = [line.split()[:2] for line in out.splitlines()]
    assert rows == [["ok", "settings"], ["FAIL", "archive"], ["ok", "bridge"]]
