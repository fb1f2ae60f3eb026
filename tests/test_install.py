"""install, uninstall and doctor, with a stand-in for Pi. tests/hosts has the real programs."""

import io
import os

import pytest

from jev_prune import settings
from jev_prune.cli import main
from jev_prune.cli.install import Terminal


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

    put("echo 1.11.0")
    return put


def type_in(monkeypatch, text):
    keyboard = io.StringIO(text)
    keyboard.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", keyboard)


def test_by_default_every_host_found(pi, extension, capsys):
    assert main(["install"]) == 0
    assert str(extension) in capsys.readouterr().out
    assert str(settings.home()) in (extension / "launch.mjs").read_text()
    assert not settings.path().exists()
    assert main(["uninstall"]) == 0
    assert not extension.parent.exists()


def test_asks_for_the_standing_answer(pi, monkeypatch, capsys):
    type_in(monkeypatch, "maybe\nPrune-Then-Compact\n")
    assert main(["install", "PI"]) == 0
    assert "unattended" in capsys.readouterr().out
    assert settings.load().when_full == "prune-then-compact"


def test_no_answer_changes_nothing(pi, extension, monkeypatch):
    type_in(monkeypatch, "")
    assert main(["install"]) == 1
    assert not extension.exists()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 1.9.30", "1.9.30 is too old"),
        ("echo hello", "printed no version"),
        ("echo 'needs Node 24' >&2; exit 3", "needs Node 24"),
    ],
)
def test_unusable_host(pi, extension, capsys, script, cause):
    pi(script)
    assert main(["install", "pi", "--when-full", "off"]) == 1
    assert cause in capsys.readouterr().err
    assert not extension.exists()
    assert settings.load().when_full == "ask"


def test_a_missing_host_does_not_stop_the_others(pi, extension, capsys):
    assert main(["install", "codex", "pi"]) == 1
    assert "`codex` is not on the PATH" in capsys.readouterr().err
    assert extension.exists()


def test_no_host_at_all(capsys):
    assert main(["install"]) == 1
    assert "none of" in capsys.readouterr().err


def test_another_extension_of_the_same_name_is_kept(pi, extension):
    extension.mkdir(parents=True)
    (extension / "index.ts").write_text("theirs")
    assert main(["install", "pi"]) == 1
    assert main(["uninstall", "pi"]) == 0
    assert (extension / "index.ts").read_text() == "theirs"


def test_consent_is_never_assumed(monkeypatch):
    assert not Terminal(yes=False).confirm("May I?")
    assert Terminal(yes=True).confirm("May I?")
    type_in(monkeypatch, "\nY\n")
    assert [Terminal(yes=False).confirm("May I?") for _ in range(2)] == [False, True]


def test_doctor_names_a_damaged_archive(capsys):
    settings.home().mkdir()
    (settings.home() / "archive.sqlite").write_text("not a database, " * 100)
    assert main(["doctor"]) == 1
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert rows == [["ok", "settings"], ["FAIL", "archive"], ["ok", "bridge"]]
