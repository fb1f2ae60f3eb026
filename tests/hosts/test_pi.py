"""What only Pi needs: its traps, its dialog and its installer."""

import base64
import json
import struct
import zlib

import pytest

from tests.hosts.drivers.pi import Pi
from tests.hosts.provider import DONE, SUMMARY, Call, Reply
from tests.hosts.task import PROMPT, markers, once
from tests.hosts.test_scenarios import (
    GO_ON,
    assert_pruned,
    assert_recalls,
    assert_recalls_a_write,
    calls_of,
    reach_question,
    without_folds,
)
from tests.hosts.tmux import Terminal, assert_snapshot


class OnMessages(Pi):
    api, route, thinking = "anthropic-messages", "", True


class OnResponses(Pi):
    api = "openai-responses"


@pytest.fixture
def driver():
    return Pi


def read_some(host, task, *first):
    host.provider.script(*first, *(task.reply(task.read(8000)) for _ in range(5)))
    session = host.open()
    session.turn(PROMPT)
    return session


def test_dialog(host, task, provider):
    provider.script(task.fill())
    terminal = Terminal(host.sandbox, "pi", PROMPT)
    screen = terminal.wait_for(r"(?s)Context is full.*Always prune.*cancel")
    assert_snapshot("pi", screen, "Context is full", "cancel")
    terminal.press("Enter")
    screen = terminal.wait_for(DONE)
    assert "jev-prune: pruned" in screen
    assert "compaction" not in screen.lower()
    assert_pruned(provider)

    terminal.submit("/prune undo")
    terminal.wait_for("jev-prune: undid")
    provider.script(task.fill())
    terminal.submit(GO_ON)
    terminal.wait_for(r"(?s)Context is full.*Always prune")
    sent = len(provider.requests)
    terminal.press("Escape")
    terminal.wait_for(r"(?s)paused.*Operation aborted")
    assert len(provider.requests) == sent


def test_a_prune_is_not_a_compaction_and_pi_counts_it(host, task):
    session, choices = reach_question(host, task)
    session.choose(choices, "Prune")
    session.finish()
    assert not [event for event in session.events if event["type"].startswith("compaction")]
    counted = session.request("get_session_stats")["contextUsage"]["tokens"]
    assert counted == pytest.approx(host.provider.tasks[-1].tokens, abs=100)


def test_pause_at_a_prompt_keeps_it_and_compact_still_works(host, task, provider):
    session, _ = reach_question(host, task)
    sent = len(provider.requests)
    session.request("abort")
    session.finish()
    assert session.turn("Mind the totals.", "Pause") == 1
    assert len(provider.requests) == sent
    assert session.turn(GO_ON, "Compact") == 1
    assert provider.summaries
    assert "Mind the totals." in provider.tasks[-1].text("user")


def test_clone_within_one_process(host, task, provider):
    session = read_some(host, task)
    session.command("/prune")
    session.request("clone")
    session.turn(GO_ON)
    assert_recalls(host, task, session)
    word, _ = task.lost_needle(provider.tasks[-4])
    session.request("new_session")
    search = host.recall({"search": word})
    provider.script(search)
    session.turn(GO_ON)
    assert "No pruned output" in provider.tasks[-1].outputs[search.id]


def test_always_prune_is_not_asked_again(host, task, provider):
    provider.script(task.fill(rounds=3))
    assert host.open().turn(PROMPT, "Always") == 1
    assert_pruned(provider)


@pytest.mark.parametrize("driver", [OnMessages, OnResponses])
def test_other_wire_formats(host, task, provider):
    """On Messages, the provider refuses thinking that follows an edit."""
    provider.script(task.fill(rounds=2))
    session = host.open()
    assert session.turn(PROMPT, "Prune") == 2
    assert any(request.text("thinking") for request in provider.tasks) == host.thinking
    assert_pruned(provider)
    assert_recalls(host, task, session)
    session.command("/prune undo")
    session.turn(GO_ON, "Prune")
    assert not provider.refused


@pytest.mark.parametrize("when_full", ["prune"])
def test_early_prunes(host, task, provider):
    host.sandbox.env["JEV_PRUNE_PRUNE_EARLY"] = "true"
    provider.script(task.fill())
    host.open(model=host.large_model).turn(PROMPT)
    assert max(request.tokens for request in provider.tasks) < host.large_window * 0.75
    assert_pruned(provider)


@pytest.mark.parametrize("driver", [OnMessages])
def test_image_comes_back(host, task, provider):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", 900, 900, 8, 0, 0, 0, 0)
    chunks = map(chunk, [header, b"IDAT" + zlib.compress(bytes(901 * 900)), b"IEND"])
    picture = host.sandbox.project / "plot.png"
    picture.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    encoded, look = base64.b64encode(picture.read_bytes()), host.read(picture)
    session = read_some(host, task, look)
    assert encoded in provider.tasks[-1].raw

    session.command("/prune")
    provider.script(once(lambda request: host.recall({"id": markers(request)[look.id]})))
    session.turn(GO_ON)
    assert encoded not in provider.tasks[-2].raw
    assert encoded in provider.tasks[-1].raw


def test_pause_after_overflow_is_not_success(host, task, provider):
    """Left to itself, Pi exits with 0 when the compaction after an overflow is cancelled."""
    without_folds(host)
    provider.window = 30_000
    provider.script(task.fill(talk=True))
    result = host.headless(PROMPT)
    assert host.paused(result)
    assert "when_full" in result.stderr
    assert provider.refused
    assert not provider.summaries


def test_overflow_that_pi_does_not_report(host, task, provider):
    """Pi keeps the newest 20,000 tokens, so below that it has nothing to summarise."""
    provider.window = 18_000
    provider.script(lambda request: None if markers(request) else task.read(8000))
    assert host.open().turn(PROMPT, "Prune") == 1
    assert not provider.requests[-1].error
    assert_pruned(provider)


def test_auto_compaction_off(host, task, provider):
    host.set(
        compaction={
            "enabled": False,
            "modelOverrides": {"scripted/small": {"reserveTokens": 30_000}},
        }
    )
    session, choices = reach_question(host, task)
    sent = len(provider.requests)
    assert provider.tasks[-1].tokens < 31_000
    session.choose(choices, "Compact")
    session.finish()
    assert len(provider.requests) == sent
    assert "/compact" in session.notices()
    assert session.turn(GO_ON, "Prune") == 1
    assert_pruned(provider)


def test_context_that_fills_with_the_last_reply(host, task, provider):
    """Pi compacts after a run too. A prune there must not start another."""
    provider.script(task.read_to(33_000), Reply("All done. " * 3500))
    assert host.open().turn(PROMPT, "Prune") == 1
    assert not any(map(markers, provider.requests))
    assert not provider.summaries


def test_recall_survives_a_run_without_the_extension(host, task, provider):
    session = read_some(host, task)
    session.command("/prune")
    session.close()
    session = host.open(resume=session.id, options=["--no-extensions"])
    session.turn(GO_ON)
    session.close()
    assert markers(provider.tasks[-1])
    assert "recall" not in provider.tasks[-1].tools
    assert_recalls(host, task, host.open(resume=session.id))


def test_half_applied_edits_are_finished(host, task, provider):
    session = read_some(host, task)
    session.command("/prune")
    session.turn(GO_ON)
    session.close()
    pruned = provider.tasks[-1]
    file = host.sandbox.project / session.id
    lines = file.read_text().splitlines(keepends=True)
    edits = [at for at, line in enumerate(lines) if json.loads(line)["type"] == "context_edit"]
    assert len(edits) > 1
    file.write_text("".join(lines[: edits[1]]))
    host.open(resume=session.id).turn(GO_ON)
    assert provider.tasks[-1].outputs == pruned.outputs


def fold_some(host, task):
    host.provider.script(task.write_until(lambda request: request.tokens > 30_000))
    session = host.open()
    session.turn(PROMPT)
    session.turn(GO_ON)
    whole = host.provider.tasks[-1]
    session.command("/prune")
    session.turn(GO_ON)
    task.folded_write(host.provider.tasks[-1])
    return session, whole


def test_a_half_written_fold_is_finished(host, task, provider):
    session, _ = fold_some(host, task)
    session.close()
    folded = provider.tasks[-1]
    file = host.sandbox.project / session.id
    lines = file.read_text().splitlines(keepends=True)
    removals = [at for at, line in enumerate(lines) if '"replacement":null' in line]
    # The first prompt and a call are gone, but not that call's result.
    file.write_text("".join(lines[: removals[2]]))
    host.open(resume=session.id).turn(GO_ON)
    assert provider.tasks[-1].prefix == folded.prefix


def test_going_back_to_before_a_fold_unfolds(host, task, provider):
    session, whole = fold_some(host, task)
    first = session.request("get_fork_messages")["messages"][1]
    session.request("fork", entryId=first["entryId"])
    session.turn("Another way.")
    assert calls_of(provider.tasks[-1]) == calls_of(whole)


def test_a_fold_outlasts_the_extension(host, task, provider):
    session, _ = fold_some(host, task)
    session.close()
    folded = provider.tasks[-1]
    host.open(resume=session.id, options=["--no-extensions"]).turn(GO_ON)
    assert calls_of(provider.tasks[-1]) == calls_of(folded)
    assert task.folded_write(provider.tasks[-1]) == task.folded_write(folded)
    assert PROMPT in provider.tasks[-1].text("user")


@pytest.mark.parametrize(("driver", "when_full"), [(OnMessages, "prune")])
def test_a_fold_and_its_undo_leave_no_stale_thinking(host, task, provider):
    provider.script(*(task.write() for _ in range(14)))
    session = host.open()
    session.turn(PROMPT)
    assert_recalls_a_write(host, task, session)
    folded = provider.tasks[-1]
    session.command("/prune undo")
    session.switch_model(host.large_model)
    session.turn(GO_ON)
    assert len(calls_of(provider.tasks[-1])) > len(calls_of(folded))
    assert not provider.refused


@pytest.mark.parametrize("when_full", ["prune"])
def test_a_fold_after_a_summary(host, task, provider):
    """The summary and a command run by hand are entries that Pi cannot edit."""
    provider.script(task.write_until(lambda request: request.tokens > 30_000))
    session = host.open()
    session.turn(PROMPT)
    session.request("bash", command="echo ran by hand")
    session.command("/compact")
    summaries = len(provider.summaries)
    provider.script(*(task.write() for _ in range(12)))
    session.turn(GO_ON)
    assert_recalls_a_write(host, task, session)
    assert SUMMARY in provider.tasks[-1].text()
    assert provider.tasks[-1].text().count("Ran `echo ran by hand`") == 1
    assert len(provider.summaries) == summaries
    assert not provider.refused


def test_a_fold_after_an_overflow(host, task, provider):
    provider.window = 35_000
    provider.script(task.write_until(lambda request: provider.refused))
    assert host.open().turn(PROMPT, "Prune") == 1
    assert task.folded_write(provider.tasks[-1])
    assert provider.tasks[-1].parts[-1].kind == "output"
    assert not provider.summaries


def test_a_fold_at_the_end_of_a_run_starts_no_other(host, task, provider):
    """The record is then the session's last entry, and in the user's role."""
    nearly_fill = task.write_until(lambda request: request.tokens > 36_000)
    provider.script(nearly_fill, Reply("All done. " * 2600))
    session = host.open()
    assert session.turn(PROMPT, "Prune") == 1
    assert not any("jev-prune record" in request.text() for request in provider.requests)
    session.turn(GO_ON)
    assert task.folded_write(provider.tasks[-1])


def test_markers_name_the_shell_if_the_tool_is_left_out(host, task, provider):
    def recall(request):
        word, recall_id = task.lost_needle(request)
        return Call("bash", {"command": f"jev-prune recall {recall_id} | grep {word}"}, "shell")

    provider.script(task.fill(), once(recall))
    host.headless(PROMPT, "--tools", "read,bash")
    assert "pruned: jev-prune recall" in provider.tasks[-1].text("output")
    assert "signed by" in provider.tasks[-1].outputs["shell"]


def test_no_markers_without_a_way_to_recall(host, task, provider):
    provider.script(task.fill())
    assert host.paused(host.headless(PROMPT, "--tools", "read"))
    assert not any(map(markers, provider.requests))
    assert not provider.summaries


@pytest.mark.parametrize("when_full", ["prune-then-compact"])
def test_failed_scorer_is_no_consent_to_a_summary(host, task, provider):
    host.sandbox.env["JEV_PRUNE_SCORER"] = "jev"  # It has no key.
    provider.script(task.fill())
    result = host.headless(PROMPT)
    assert host.paused(result)
    assert "prune failed" in result.stderr
    assert not provider.summaries


def test_dead_bridge_is_started_again(host, task, provider):
    with host.sandbox.fault("crash"):
        session = read_some(host, task)
    assert session.notices().count("injected") == 1
    assert session.notices().startswith("jev-prune cannot prune")
    session.command("/prune nonsense")
    assert "Usage: /prune" in session.notices()
    session.command("/prune")
    session.turn(GO_ON)
    assert_pruned(provider)


def test_doctor_sees_a_disabled_or_stale_extension(host):
    def complaint():
        result = host.sandbox.cli("doctor", "pi", check=False)
        assert result.returncode == 1
        return result.stdout

    host.set(extensions=["-extensions/jev-prune/index.js"])
    assert "does not load" in complaint()
    host.set()
    host.sandbox.write(host.agent / "extensions/jev-prune/launch.mjs", "export default {};")
    assert "jev-prune install pi" in complaint()
