"""What `install opencode` does to the settings, with a program that only tells its version."""

import json
import shutil

import pytest

from jev_prune.hosts import HostError, json5text
from jev_prune.hosts.opencode import INSTALLER


class User:
    def say(self, text):
        pass


@pytest.fixture
def version():
    return "opencode v2.2.5"


@pytest.fixture
def config(tmp_path, monkeypatch, version):
    program = tmp_path / "bin/opencode"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho {version}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "opencode").mkdir()
    return tmp_path / "opencode"


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"opencode.json": '{"compaction": {"auto": true}}'},
        {"opencode.jsonc": '\ufeff{\r\n  // Mine.\r\n  "model": "a/b",\r\n}'},
        {"opencode.jsonc": '{"compaction": {}}'},
        {"opencode.jsonc": '{"compaction": {"auto": true /* please */, "buffer": 9}}'},
    ],
    ids=["none", "on in the other file", "as saved on Windows", "an empty section", "on"],
)
def test_compaction_is_turned_off_and_the_settings_come_back_to_the_letter(config, files):
    for name, text in files.items():
        (config / name).write_bytes(text.encode())
    untouched = contents(config)
    for _ in range(2):
        INSTALLER.install(User())
        text = (config / "opencode.jsonc").read_text()
        assert json5text.get(text, ["compaction", "auto"]) is False
        assert json.loads((config / "jev-prune/before.json").read_text())["was_on"]
    INSTALLER.uninstall(User())
    assert contents(config) == untouched


@pytest.mark.parametrize("name", ["opencode.json", "opencode.jsonc"])
def test_compaction_that_the_user_turned_off_stays_off(config, name):
    (config / name).write_text('{"compaction": {"auto": false}}')
    untouched = contents(config)
    INSTALLER.install(User())
    assert not json.loads((config / "jev-prune/before.json").read_text())["was_on"]
    INSTALLER.uninstall(User())
    assert contents(config) == untouched


def test_what_the_user_added_since_is_kept(config):
    INSTALLER.install(User())
    file = config / "opencode.jsonc"
    file.write_text(json5text.put(file.read_text(), ["compaction", "buffer"], "10%"))
    INSTALLER.uninstall(User())
    assert json5text.get(file.read_text(), ["compaction"]) == {"buffer": "10%"}


@pytest.mark.parametrize("version", ["1.19.5"])
@pytest.mark.parametrize(
    "text",
    ['\ufeff{\r\n  // Mine.\r\n  "plugin": ["other", ["more", {}],],\r\n}', '{"plugin": []}'],
    ids=["as saved on Windows", "an empty list"],
)
def test_the_users_terminal_settings_are_kept(config, text):
    (config / "tui.jsonc").write_bytes(text.encode())
    untouched = contents(config)
    for _ in range(2):
        INSTALLER.install(User())
        assert (config / "tui.jsonc").read_text().count("jev-prune/tui.js") == 1
    assert not (config / "opencode.jsonc").exists()
    INSTALLER.uninstall(User())
    assert contents(config) == untouched


@pytest.mark.parametrize(
    ("version", "name", "text"),
    [
        ("1.19.5", "tui.jsonc", '{"plugin": ['),
        ("2.2.5", "opencode.jsonc", '{"compaction": '),
        ("2.2.5", "opencode.json", '{"compaction": false}'),
    ],
)
def test_damaged_settings_are_refused(config, name, text):
    (config / name).write_text(text)
    untouched = contents(config)
    with pytest.raises(HostError, match=name):
        INSTALLER.install(User())
    assert contents(config) == untouched


@pytest.mark.parametrize("version", ["2.0.18"])
def test_an_early_version_2_is_refused(config):
    with pytest.raises(HostError, match=r"2\.2\.5 or later"):
        INSTALLER.version()


@pytest.mark.parametrize("version", ["1.19.5"])
def test_a_refresh_readies_an_old_install_for_version_2(config):
    (config / "tui.jsonc").write_text('{"plugin": []}')
    untouched = contents(config)
    INSTALLER.install(User())
    shutil.rmtree(config / "plugins/jev-prune")
    shutil.rmtree(config / "jev-prune/v2")

    assert INSTALLER.refresh()
    assert "v2/server.js" in (config / "plugins/jev-prune/server.js").read_text()
    assert (config / "jev-prune/v2/server.js").exists()
    INSTALLER.uninstall(User())
    assert contents(config) == untouched
