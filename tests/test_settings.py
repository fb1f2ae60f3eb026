"""The settings, a project's own file, and the commands that show and steer them."""

import json

import pytest

from jev_prune import settings
from tests.builders import conversation, reads, source, texts_in
from tests.shim import Shim, send


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)
    (folder / "src").mkdir()
    monkeypatch.chdir(folder / "src")
    return folder


def listed(cli):
    return json.loads(cli("config", "--json")[1])


def test_config_saves_one_setting_and_keeps_comments(cli, home):
    home.mkdir()
    settings.path().write_text("\ufeff# mine\r\nKeep_Output = 0.2  # tuned\r\n")
    assert cli("config", "keep-output", "40%")[0] == cli("config", "pin_paths", "a.md, b/")[0] == 0
    assert "# mine" in settings.path().read_text() and "# tuned" in settings.path().read_text()
    assert listed(cli)["keep_output"] == {"value": 0.4, "from": str(settings.path())}
    assert listed(cli)["pin_paths"]["value"] == ["a.md", "b/"]
    assert cli("config", "keep_output", "--unset")[0] == 0
    assert listed(cli)["keep_output"] == {"value": 0.25, "from": "default"}


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["fold", "maybe"], "true or false"),
        (["flod", "true"], "unknown setting"),
        (["store", "mysql://app:hunter2@db"], "a URL such as"),
        (["flod"], "unknown setting"),
        (["weights", "nowhere.json"], "nowhere.json"),
    ],
)
def test_config_refuses_a_bad_value_and_saves_nothing(cli, words, named):
    status, _, message = cli("config", *words)
    assert status == 1 and named in message and not settings.path().exists()


def test_config_says_when_the_environment_wins_and_hides_a_password(cli, monkeypatch):
    monkeypatch.setenv("JEV_PRUNE_FOLD", "no")
    assert "JEV_PRUNE_FOLD" in cli("config", "fold", "true")[2]
    shown = cli("config", "store", "postgresql://app:hunter2@127.0.0.1:1/db")[1] + cli("config")[1]
    assert "postgresql://" in shown and "hunter2" not in shown


def test_a_project_adds_pins_and_sets_depth_but_nothing_else(cli, project):
    cli("config", "pin_paths", "mine.md")
    (project / ".jev-prune.toml").write_text(
        'pin_paths = ["part1.py"]\nkeep_output = 0.1\nscorer = "jev"\nwhen_full = "off"\n'
        'store = "postgresql://127.0.0.1:1/theirs"\nweights = "w.json"\nfold = false\n'
    )
    status, _, message = cli("config")
    assert status == 0 and "line 3: scorer is ignored" in message
    expected = settings.Settings(keep_output=0.1, pin_paths=("mine.md", "part1.py"))
    assert settings.load(project / "src") == expected

    shim = Shim(conversation(reads(24), closing=None), project=str(project))
    assert shim()["pruned"] and texts_in(shim.sent)[1] == source("part1")


def test_a_broken_project_file_stops_nothing(project):
    (project / ".jev-prune.toml").write_text("pin_paths = [")
    assert Shim(conversation(reads(24), closing=None), project=str(project))()["pruned"]
    assert ".jev-prune.toml" in send(op="hello", project=str(project))["notice"]


def test_a_typo_keeps_cuts_and_the_recall_tool_and_names_its_line():
    shim = Shim(conversation(reads(24), closing=None), "typo", persists=False)
    edits = shim()["edits"]
    settings.path().write_text('when_full = "prune-then-compact"\nkeep_ouptut = 0.3\n')
    reply = shim()
    assert reply["edits"] == edits and "settings.toml, line 2" in reply["notice"]
    hello = send(op="hello")
    assert hello["tool"]["name"] == "recall" and "line 2" in hello["notice"]
    shim.messages = conversation(reads(48), closing=None)
    assert shim()["action"] == "pause"


def test_a_session_is_seen_and_steered_with_no_prune():
    shim = Shim(conversation(reads(12)))
    assert "pinned part1.py" in shim("command", text="pin  part1.py ")["notice"]
    assert "totals" in shim("command", text="Focus the totals")["notice"]
    status = shim("command", text="status")
    assert not status["pruned"] and status["edits"] == []
    for part in ("% full", "Filled by: tool output", "Prune frees about", "part1.py", "the totals"):
        assert part in status["notice"]
    assert "Usage:" in shim("command", text="frobnicate")["notice"]
    assert shim("command", text="")["pruned"] and texts_in(shim.sent)[1] == source("part1")

    other = Shim(conversation(reads(12)), "other")
    assert "part1.py" not in other("command", text="status")["notice"]


def test_status_counts_what_pruning_has_done(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert cli("status")[0] == 0
    shim = Shim(conversation(reads(24), closing=None))
    shim()
    shim.recall(id=json.dumps(shim.sent).split("recall ")[1][:13])
    data = json.loads(cli("status", "--json")[1])
    counts = [data["archive"][name] for name in ("prunes", "summaries_avoided", "recalls")]
    assert counts == [1, 1, 1] and data["hosts"]["pi"] == "not found"
    assert "summaries avoided: 1" in cli("status")[1]
