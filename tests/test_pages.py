"""What `preview` and `replay` show people. tests/hosts/test_browser.py has a browser look."""

import html
import os
import re
import subprocess
import sys

import pytest

from jev_prune import formats, prune
from jev_prune.lab.pages.preview import preview_page
from jev_prune.live.pruner import Pruner
from jev_prune.model import secrets
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.plan import Plan
from jev_prune.scorers import Scores
from jev_prune.settings import Settings
from jev_prune.store import Store
from tests.builders import Use, conversation, reads, source
from tests.shim import writes

KEY = "ghp_" + "a1B2" * 9


def words(page, title=""):
    """The text of the page, or of the section with this title."""
    if title:
        page = re.search(f"<h2>{title}</h2>(.*?)</section>", page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


@pytest.fixture
def page(cli):
    def run(*command):
        status, out, _ = cli(*command, "--html", "-")
        assert status == 0
        return out

    return run


@pytest.mark.parametrize("command", ["replay", "preview"])
def test_the_page_is_never_written_over_the_input(cli, saved, command):
    path = saved(conversation(reads(3)))
    before = path.read_bytes()
    assert cli(command, path, "--html", path)[0] == 1
    assert path.read_bytes() == before


@pytest.mark.parametrize("command", ["replay", "preview"])
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_the_page_is_written_though_nobody_reads_the_terminal(saved, tmp_path, command, options):
    path, page = saved(conversation(reads(3))), tmp_path / "page.html"
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "jev_prune", command, path, "--html", page, *options]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""
    assert page.read_text(encoding="utf-8").endswith("</html>\n")


def test_a_fold_is_shown_with_its_record_and_no_credential(cli, page, saved):
    leak = Use("leak", "ok", "bash", {"command": f"deploy {KEY}"})
    path = saved(conversation([leak, f"Use {KEY} <b>now</b>.", *writes(20), "Go on.", *reads(1)]))
    shown, terminal = page("preview", path, "--fold"), cli("preview", path, "--fold")[1]
    fold = words(shown, "The fold")
    assert "Never touch the schema." in fold and f"Use {secrets.MASK} <b>now</b>." in fold
    assert KEY not in shown + terminal
    summary = re.search(r"The fold takes \d+ old steps .*? 2 of your messages whole", fold)[0]
    assert summary in " ".join(terminal.split())
    assert "the record" in terminal and "edit folded" in words(shown, "Files")
    assert "<h2>The fold" not in page("preview", path)


def test_pins_are_listed_together_and_each_file_leads_to_its_lines(page, saved):
    deep = "/home/someone/" + "very/deep/" * 20 + "wanted.py"
    rules = Use("rules", source("rules"), "read", {"path": "AGENTS.md"})
    steps = [rules, Use("deep", source("deep", 90), "read", {"path": deep}), *reads(6)]
    shown = page("preview", saved(conversation(steps)), "--pin-path", "*part2.py")
    pins = words(shown, "Pinned")
    assert "read AGENTS.md instructions" in pins and "read src/part2.py pinned by you" in pins
    target, kept = re.search(r'wanted.py</b>.*?"#([\w-]+)">(\d+) of 360 lines', shown).groups()
    output = re.search(f'id="{target}"(.*?)</details>', shown, re.DOTALL)[1]
    assert sum(run.count("\n") for run in re.findall(r"(?s)<samp>(.*?)<", output)) == int(kept)
    assert "deep_step_89" in output


def plan_with(shown, cuts):
    with Store.open() as store:
        survey = Pruner(store, Settings(), "s").survey(formats.read(shown)).survey
    return Plan(survey, 0, cuts, Scores({}))


def test_an_excerpt_that_grows_is_not_called_shortened():
    pruned = prune(conversation(reads(1)), keep=0).messages
    most = Cut("a" * 13, ((0, 2000), "[pruned]"))
    listed = words(preview_page(plan_with(pruned, {2: most}), "name"), "Tool output, in order")
    assert "restored" in listed and "shortened" not in listed


def test_a_credential_that_straddles_a_cut_is_masked_on_both_sides():
    shown = conversation([Use("c", f"<b>\n{KEY}\nend\n")])
    page = preview_page(plan_with(shown, {2: Cut("a" * 13, ((0, 20), "[pruned]"))}), "name")
    assert "a1B2" not in page
    assert f"&lt;b&gt;\n{secrets.MASK}</samp><del>{secrets.MASK}\nend\n</del>" in page


def test_a_preview_has_the_model_and_the_terminals_warnings(page, tmp_path):
    path = tmp_path / "session.jsonl"
    reply = '{"role": "assistant", "model": "claude-opus-4-6", "content": "Hi", "usage": %s}'
    rows = [
        '{"type": "user", "message": {"role": "user", "content": "Hello"}}',
        "{damaged",
        '{"type": "assistant", "message": %s}' % (reply % '{"input_tokens": 4321}'),
    ]
    path.write_text("\n".join(rows) + "\n")
    text = words(page("preview", path))
    for expected in ("claude-opus-4-6", "Warning: left out", "last counted 4,321"):
        assert expected in text


def test_a_replay_ranks_its_sessions_and_names_those_that_it_skipped(cli, page, saved, tmp_path):
    for name, steps in (("reads", reads(40)), ("writes", writes(40)), ("short", reads(1))):
        saved(conversation(steps), f"{name}.json")
    saved([{"type": "session", "id": "s"}, {"type": "message"}], "broken.json")
    shown = page("replay", tmp_path, "--window", "12k", "--model", f"gpt-5 {KEY}")
    sessions = words(shown, "Sessions, worst first")
    changes = [float(sign + n) for sign, n in re.findall(r"([+-])\$([\d.]+) \(", sessions)]
    assert len(changes) == 2 and changes[0] > changes[1]
    assert "1 session that never filled up" in sessions and "Tokens in the context" in sessions
    assert re.search(r"skipped: \S*broken.json", words(shown))
    assert KEY not in shown and f"gpt-5 {secrets.MASK}" in shown
