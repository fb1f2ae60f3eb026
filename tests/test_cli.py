"""The file commands, as a person at a shell uses them."""

import base64
import json
import os
import pty
import re
import subprocess
import sys

import pytest

import jev_prune
from tests.builders import API_FORMATS, PIXEL, Use, conversation, reads, source
from tests.shim import Shim, writes

MESSAGES = conversation(reads(6))
PROGRAM = [sys.executable, "-m", "jev_prune"]
KEY = "ghp_" + "a1B2" * 9


def test_the_demo_cuts_and_folds_and_its_recall_command_works(cli):
    status, out, _ = cli("demo")
    before, after = (int(n.replace(",", "")) for n in re.search(r"(\S+) -> (\S+)", out).groups())
    assert status == 0 and after < before / 2
    command = re.search(r"jev-prune (recall \w+ --lines \S+)", out)[1]
    assert "rider=20417" in cli(*command.split())[1]
    record = " ".join(re.search(r"\[jev-prune record .*\[end of record]", out, re.S)[0].split())
    assert "Don't change the ledger's columns" in record and "- pedal/invoice.py" in record
    assert "AssertionError" in out and cli("demo")[1] == out


def test_preview_stores_nothing_and_agrees_with_prune(cli, saved, home):
    path = saved(MESSAGES)
    preview = json.loads(cli("preview", path, "--json", "--keep", "40%")[1])
    assert not home.exists()
    assert preview["tokens_before"] == sum(preview["tokens_by_kind"].values())
    assert preview["tokens_after"] == pytest.approx(
        jev_prune.prune(MESSAGES, 0.4).tokens_after, 0.05
    )
    assert all(decision["reason"] for decision in preview["decisions"])


@pytest.mark.parametrize("width", [40, 80, 200])
def test_preview_fits_the_terminal_and_prints_a_transcripts_text_as_text(
    cli, saved, monkeypatch, width
):
    monkeypatch.setenv("COLUMNS", str(width))
    hostile = Use("a", source("a"), "bash", {"command": f"\x1b]0;t\x07[red]{KEY} \ud800"})
    path = saved(conversation([hostile, *reads(3)], closing=None))
    status, out, _ = cli("preview", path, "--all")
    name, *lines = out.splitlines()
    assert status == 0 and str(path) in name and max(map(len, lines)) <= width
    assert "\x1b" not in out and "[red]" in out and "masked" in out and "pinned" in out
    assert KEY not in out + cli("preview", path, "--json")[1]


@pytest.mark.parametrize("api", API_FORMATS)
def test_prune_writes_the_same_shape_and_recall_gives_the_original(cli, saved, tmp_path, api):
    key = "input" if api == "responses" else "messages"
    odd = "nul \x00, half \ud83d, return \r\n" * 200
    body = {"model": "m", key: conversation([Use("a", odd), *reads(3)], api), "seed": 10**30}
    status, out, err = cli("prune", saved(body), "--target-tokens", "0", "-o", tmp_path / "out")
    pruned = json.loads((tmp_path / "out").read_text())
    assert (status, out, list(pruned), pruned["seed"]) == (0, "", list(body), 10**30)
    assert "freed" in err and "Over the budget" in err
    recall_id = re.search(r"recall (\w+)\]", json.dumps(pruned))[1]
    assert cli("recall", recall_id)[1] == odd
    assert cli("recall", recall_id.upper(), "--lines", "2:3")[1] == odd[: len(odd) // 100]


def test_prune_between_standard_streams_and_on_lines():
    lines = "".join(json.dumps(message) + "\r\n" for message in MESSAGES).encode("utf-8-sig")
    done = subprocess.run([*PROGRAM, "prune", "-"], input=lines, capture_output=True, check=True)
    assert [*map(json.loads, done.stdout.splitlines())] == jev_prune.prune(MESSAGES).messages


@pytest.mark.parametrize("command", [["prune"], ["handoff", "--goal", "g"]])
def test_an_output_is_never_written_over_its_input(cli, saved, tmp_path, command):
    path = saved(MESSAGES)
    (tmp_path / "link").symlink_to(path)
    for output in (path, tmp_path / "link"):
        status, _, err = cli(*command, path, "-o", output)
        assert status == 1 and "is the input" in err
    with path.open() as file:
        done = subprocess.run(
            [*PROGRAM, *command, "-", "-o", path], stdin=file, capture_output=True
        )
    assert done.returncode == 1 and json.loads(path.read_text()) == MESSAGES


def test_prune_explains_what_to_do_with_a_hosts_session(cli, tmp_path):
    message = {"role": "user", "content": "hi"}
    rows = [{"type": "session", "version": 3, "id": "s"}, {"type": "message", "message": message}]
    path = tmp_path / "session.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    status, _, err = cli("prune", path)
    assert status == 1 and "install" in err and "handoff" in err


@pytest.mark.parametrize("command", [["preview"], ["prune"], ["handoff", "--goal", "g"]])
@pytest.mark.parametrize(
    "content",
    [
        None,
        b"",
        b"\x00\x01\x89PNG\xff" * 9,
        json.dumps(MESSAGES).encode()[:-50],
        b'{"a": 1}',
        b"[" * 10**5,
    ],
    ids=["missing", "empty", "binary", "truncated", "unknown", "nested"],
)
def test_a_bad_file_gets_one_line(cli, tmp_path, command, content):
    path = tmp_path / "bad.json"
    if content is not None:
        path.write_bytes(content)
    status, out, err = cli(*command, path)
    assert (status, out, err.count("\n")) == (1, "", 1) and "bad.json" in err


def test_recall_saves_images_and_searches(cli, tmp_path):
    shot = Use("a", source("page"), "screenshot", image=True)
    recall_id = jev_prune.prune(conversation([shot]), 0).archived["a"]
    assert cli("recall", recall_id, "-o", tmp_path / "shot")[0] == 0
    assert (tmp_path / "shot.1.png").read_bytes() == base64.b64decode(PIXEL)
    assert cli("recall", "--search", "PAGE_STEP_29")[1].startswith(
        f"{recall_id}  screenshot\n  117:"
    )
    assert cli("recall", "--search", "absent")[0] == cli("recall", "a" * 13)[0] == 1


def test_recall_does_not_drive_a_terminal():
    text = "\x1b[2Jcleared\n" * 99
    recall_id = jev_prune.prune(conversation([Use("a", text)]), 0).archived["a"]
    screen, terminal = pty.openpty()
    subprocess.run([*PROGRAM, "recall", recall_id, "--lines", "1"], stdout=terminal, check=True)
    assert os.read(screen, 999) == b"\\x1b[2Jcleared\r\n"


def test_forget_shows_first_and_removes_only_what_was_named(cli):
    mine = jev_prune.prune(MESSAGES, 0, session="mine").archived
    theirs = jev_prune.prune(MESSAGES, 0, session="theirs").archived
    assert "library:mine" in cli("log")[1]
    assert json.loads(cli("log", "--json")[1])[0]["outputs"] == 6

    status, out, err = cli("forget", "--session", "mine", "--matching", "part2_step")
    assert status == 1 and mine["call_2"] in out and "--yes" in err
    assert cli("recall", mine["call_2"])[0] == 0
    assert cli("forget", "--session", "mine", "--matching", "part2_step", "--yes")[0] == 0
    assert "was forgotten" in cli("recall", mine["call_2"])[2]
    assert "nothing to forget" in cli("forget", "--older-than", "1d", "--yes")[1]
    assert cli("recall", mine["call_1"])[0] == cli("recall", theirs["call_2"])[0] == 0
    assert cli("forget", "--yes")[0] == cli("forget", "--matching", "", "--yes")[0] == 1


def test_settings_come_from_the_file_then_the_environment(cli, saved, home, monkeypatch):
    def after():
        return json.loads(cli("preview", saved(MESSAGES), "--json")[1])["tokens_after"]

    default = after()
    home.mkdir()
    (home / "settings.toml").write_bytes('\r\nKeep_Output = "60%"\r\n'.encode("utf-8-sig"))
    assert after() > 1.5 * default
    monkeypatch.setenv("JEV_PRUNE_KEEP_OUTPUT", "0.25")
    assert after() == default


@pytest.mark.parametrize(
    ("text", "cause"),
    [("pin_tool = []", "pin_tool"), ("when_full = 'yes'", "one of ask"), ("= 1", "TOML")],
)
def test_a_bad_setting_is_named(cli, saved, home, text, cause):
    home.mkdir()
    (home / "settings.toml").write_text(text)
    status, _, err = cli("preview", saved(MESSAGES))
    assert status == 1 and cause in err and "settings.toml" in err


def test_preview_shows_a_live_session_as_its_model_sees_it(cli, tmp_path):
    items = conversation([*reads(12), *writes(20)], "responses", closing=None)
    rows = [{"type": "session_meta", "payload": {"id": "t1", "cwd": "/work"}}]
    rows += [{"type": "response_item", "payload": {"type": "message"} | item} for item in items]
    rollout = tmp_path / "rollout.jsonl"
    rollout.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def size():
        return json.loads(cli("preview", rollout, "--json")[1])["tokens_before"]

    unpruned = size()
    live = Shim(items, "t1", host="codex", format="responses", fold="projected")()
    assert live["remove"] and size() == pytest.approx(live["tokens"], rel=0.05)
    assert size() < unpruned / 2


def test_prune_folds_only_when_asked(cli, saved):
    file = saved(conversation(writes(20)))
    assert len(json.loads(cli("prune", file, "--keep", "0.3")[1])) == 42
    _, folded, message = cli("prune", file, "--keep", "0.3", "--fold")
    assert json.loads(folded)[0]["content"].startswith("[jev-prune record") and "fold" in message
    assert "folded" in cli("preview", file, "--fold")[1]
