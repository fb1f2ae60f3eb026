"""What installing into Hermes does to the user's files. No Hermes is needed for this."""

import ast
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from jev_prune.hosts import HostError
from jev_prune.hosts.hermes import INSTALLER, SOURCE, yamltext


class User:
    def __init__(self, agrees=False):
        self.agrees = agrees

    def say(self, text):
        pass

    def confirm(self, question):
        return self.agrees


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "hermes"))
    (tmp_path / "hermes").mkdir()
    return tmp_path / "hermes/config.yaml"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# Only a comment",
        "model: a  # mine",
        "\ufeffmodel: é😀\r\nplugins:\r\n  enabled:\r\n  - other\r\n\r\n# The end\r\n",
        "plugins:\ncontext:   # later\nmodel: a\n",
        "plugins:\n    enabled:  # mine\n        - a  # first\n    # more\n    disabled: []\n",
        "plugins: {enabled: [a, 'b'], disabled: null}\ncontext: {engine: 'compressor'}\n",
        "plugins:\n  enabled: ~\ncontext:\n  note: |\n    two\n    lines\nmodel: a\n",
        "plugins:\n  enabled: [\n    a,\n  ]\ncontext:\n  engine: lcm  # theirs\n",
        '{"model": "a"}',
    ],
)
def test_install_and_uninstall_leave_every_byte(config, text):
    config.write_bytes(text.encode())
    for _ in range(2):
        INSTALLER.install(User(agrees=True))
    installed = yaml.safe_load(config.read_bytes())
    assert installed["plugins"]["enabled"].count("jev-prune") == 1
    assert installed["context"]["engine"] == "jev-prune"
    INSTALLER.uninstall(User())
    assert config.read_bytes() == text.encode()
    assert list(config.parent.iterdir()) == [config]


def test_a_config_that_was_not_there_goes_again(config):
    INSTALLER.install(User())
    INSTALLER.uninstall(User())
    assert not list(config.parent.iterdir())


def test_later_changes_are_kept(config):
    config.write_text("model: a\n")
    INSTALLER.install(User())
    changed = yaml.safe_load(config.read_text())
    changed["plugins"]["enabled"].append("other")
    config.write_text(yaml.safe_dump(changed))
    INSTALLER.uninstall(User())
    assert yaml.safe_load(config.read_text()) == {"model": "a", "plugins": {"enabled": ["other"]}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"context: {engine: lcm}\n", '"lcm" is still the context engine'),
        (b"model: [a\n", "cannot be edited"),
        (b"model: \xff\n", "cannot be edited"),
        (b"- a\n", "cannot be edited"),
        (b"plugins: {enabled: 3}\n", "cannot be edited"),
        (b"mine: &list [a]\nplugins: {enabled: *list}\n", "shares its value"),
    ],
)
def test_a_refusal_changes_nothing(config, text, cause):
    config.write_bytes(text)
    with pytest.raises(HostError, match=cause):
        INSTALLER.install(User())
    assert config.read_bytes() == text
    assert not INSTALLER.installed()


def test_the_active_profile_gets_the_plugin(config):
    (config.parent / "active_profile").write_text("work\n")
    INSTALLER.install(User())
    assert (config.parent / "profiles/work/plugins/jev-prune/plugin.yaml").exists()
    assert not config.exists()


words = st.text("ab: #\n'é", max_size=6)
values = st.recursive(
    words | st.none(), lambda v: st.lists(v) | st.dictionaries(words, v), max_leaves=6
)


@given(st.dictionaries(words, values, max_size=3), st.sampled_from([True, False, None]))
def test_a_key_that_is_put_can_be_removed(section, flow):
    text = yaml.safe_dump(
        {"plugins": {"a": 1, **section}}, default_flow_style=flow, sort_keys=False
    )
    edited = yamltext.put(text, ["plugins", "new"], "x")
    assert yaml.safe_load(edited) == {"plugins": {"a": 1, **section, "new": "x"}}
    assert yamltext.remove(edited, ["plugins"], "new") == text


def test_the_plugin_brings_no_dependency():
    imported = {
        name.partition(".")[0]
        for file in SOURCE.glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level)
        for name in ([a.name for a in node.names] if type(node) is ast.Import else [node.module])
    }
    assert imported - sys.stdlib_module_names == {"agent", "hermes_cli", "run_agent"}
