"""The OpenClaw installer's edits to openclaw.json, with a stand-in for the program."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jev_prune.cli import main
from jev_prune.hosts import json5text

CONFIGS = [
    "{}",
    "\ufeff// mine\r\n{\r\n  agents: {},\r\n}\r\n",
    "{ plugins: { // why\n allow: ['a', /* b */], load: { paths: [] }, entries: {} } }",
    "{plugins: {allow: [], slots: {contextEngine: \"legacy\"}}, url: 'http://x/*y*/'} // end",
    '{\n  "plugins": {\n    "load": {\n      "paths": [\n        "/p"\n      ]\n    }\n  }\n}\n',
]
WORDS = st.text("ab/*'\"\\ \n{},", max_size=4)
VALUES = st.recursive(
    st.booleans() | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=6,
)


@pytest.fixture
def config(tmp_path, monkeypatch):
    file, program = tmp_path / "openclaw.json", tmp_path / "openclaw"
    program.write_text(f'#!/bin/sh\n[ "$1" = config ] && echo "{file}" || echo 2026.9.6\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return file


def run(command):
    return main([command, "openclaw", "--yes", *(["--no-check"] if command == "install" else [])])


@pytest.mark.parametrize("text", CONFIGS)
def test_uninstall_gives_back_every_byte(config, text):
    config.write_bytes(text.encode())
    assert run("install") == run("install") == 0
    plugins = json5text.get(config.read_text(), ["plugins"])
    assert plugins["slots"]["contextEngine"] == "jev-prune"
    assert sum(path.endswith("plugins/openclaw") for path in plugins["load"]["paths"]) == 1
    # An empty list allows every plugin; adding ours would shut out the others.
    assert ("jev-prune" in plugins.get("allow", [])) == ("'a'" in text)
    assert run("uninstall") == 0
    assert config.read_bytes() == text.encode()


def test_uninstall_keeps_what_was_changed_since(config):
    config.write_text("{}")
    run("install")
    rewritten = json.loads(config.read_text())
    rewritten["plugins"]["entries"]["new"] = {}
    rewritten["plugins"]["slots"]["contextEngine"] = "new"
    config.write_text(json.dumps(rewritten, indent=2, sort_keys=True))
    run("uninstall")
    left = {"entries": {"new": {}}, "slots": {"contextEngine": "new"}}
    assert json.loads(config.read_text()) == {"plugins": left}


def test_an_included_section_is_edited_in_its_own_file(config):
    config.write_text('{plugins: {$include: "./plugins.json5"}}')
    included = config.with_name("plugins.json5")
    included.write_text("{allow: ['a']}")
    run("install")
    assert "jev-prune" in included.read_text()
    assert "jev-prune" not in config.read_text()
    run("uninstall")
    assert included.read_text() == "{allow: ['a']}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{plugins: {\n allow: ['a' 'b']}}", "line 2"),
        ("{plugins: {", "ends too early"),
        ("{plugins: []}", "wrong type"),
        ("{plugins: {enabled: false}}", "turned off"),
        ("{$include: './all.json5'}", "$include"),
    ],
)
def test_a_file_that_cannot_take_the_plugin_is_left_alone(config, home, capsys, text, cause):
    config.write_text(text)
    assert run("install") == 1
    assert cause in capsys.readouterr().err
    assert config.read_text() == text
    assert not (home / "plugins/openclaw").exists()


@given(st.dictionaries(WORDS, VALUES), VALUES, st.sampled_from([None, 2]))
def test_edits_agree_with_json(members, value, indent):
    text = json.dumps(members, indent=indent)
    added = json5text.put(text, ["new", "key"], value)
    assert json.loads(added) == json5text.get(added, []) == members | {"new": {"key": value}}
    assert json5text.delete(added, ["new"]) == text
    for key in members:
        rest = {other: kept for other, kept in members.items() if other != key}
        assert json.loads(json5text.delete(text, [key])) == rest
