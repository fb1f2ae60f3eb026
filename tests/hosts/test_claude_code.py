"""The ways in which Claude Code would summarise, lose words or send a request behind our back."""

import base64
import json
import re
import struct
import zlib

import pytest

from tests.hosts.drivers.claude_code import ClaudeCode
from tests.hosts.provider import DONE, Call
from tests.hosts.sandbox import until
from tests.hosts.task import PROMPT, markers, needle, once
from tests.hosts.test_scenarios import (
    GO_ON,
    assert_pruned,
    calls_of,
    keeping_nothing,
    reach_question,
    standing,
)
from tests.hosts.tmux import Terminal, assert_snapshot

ERRAND = "Errand: read all the logs."


@pytest.fixture
def driver():
    return ClaudeCode


def reads(task, count):
    return [task.reply(task.read()) for _ in range(count)]


def kinds(request, kind):
    return [part for part in request.parts if part.kind == kind]


def png(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes(side * (side + 1)))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixels, b"IEND")))


def terminal(host, *options):
    screen = Terminal(host.sandbox, "claude", *options)
    screen.wait_for("\u276f")  # The prompt box.
    return screen


# No summary without consent


def test_a_throwing_hook_pauses(host, task, provider):
    rows = host.config / "skills/jev-prune/hooks/rows.mjs"
    (host.sandbox.state / "refresh.lock").mkdir()  # Or the file would be put right, and reloaded.
    start = "export function rebuilt(rows, reply) {"
    rows.write_text(rows.read_text().replace(start, f"{start} throw new Error('injected');"))
    session, choices = reach_question(host, task)
    sent = len(provider.requests)
    session.choose(choices, "Prune")
    session.finish()
    assert "injected" in session.notices()
    session.turn("/compact jev-prune")
    assert len(provider.requests) == sent

    session.command("/compact keep the ledger's name")
    assert "keep the ledger's name" in provider.summaries[-1].text()


def test_the_command_never_summarises(host, task, provider):
    """`$.session.compact()` would, since it passes by the caller's own hook."""
    provider.script(*reads(task, 4))
    host.headless(PROMPT)
    sent = len(provider.requests)

    def prune(line):
        return host.sandbox.run("claude", "--print", "--continue", line, check=False)

    with host.sandbox.fault("crash"):
        failed = prune("/prune")
    assert (failed.returncode, "Python stopped" in failed.stdout) == (1, True)
    assert "Usage" in prune("/prune everything").stdout
    assert "no prune to undo" in prune("/prune undo").stdout
    assert "pruned" in prune("/prune").stdout
    assert len(provider.requests) == sent
    host.headless(GO_ON, "--continue")
    assert_pruned(provider)


@pytest.mark.parametrize("trigger", ["threshold", "overflow"])
def test_pause_holds_however_often(host, task, provider, trigger):
    """`{skip}` alone lets the request go, and the host stops asking after repeated failures."""
    if trigger == "overflow":
        provider.window = 50_000
    session, choices = reach_question(host, task)
    sent = len(provider.tasks)
    session.queue("Typed at the question.")
    session.choose(choices, "Pause")
    session.finish()
    assert session.finish("Pause") == 1
    for _ in range(4):
        assert session.turn(GO_ON, "Pause") == 1
    assert len(provider.tasks) == sent
    assert session.turn(GO_ON, "Prune") == 1
    assert "Typed at the question." in provider.tasks[-1].text("user")
    assert_pruned(provider)


def test_a_threshold_lower_than_the_host_reports(host, task, provider):
    host.sandbox.env["CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"] = "65"
    provider.script(task.fill())
    assert host.open().turn(PROMPT, "Prune") == 1
    assert max(request.tokens for request in provider.tasks) < 55_000
    assert_pruned(provider)


@standing("prune")
def test_rapid_refills_end_the_turn_with_nothing_lost(host, task, provider):
    """The host ends a turn that fills three times in quick succession, and does not ask us."""
    provider.script(*(task.reply(*(task.read() for _ in range(4))) for _ in range(8)))
    session = host.open()
    session.turn(PROMPT)
    assert session.results[-1]["terminal_reason"] == "rapid_refill_breaker"
    provider.script()
    session.turn(GO_ON)
    assert session.results[-1]["result"] == DONE
    assert_pruned(provider)


# What a rebuilt row would lose


def attach_things(host, task, model, bulk):
    """Start a turn whose first steps get attachments. Returns the session and their words."""
    provider = host.provider
    host.thinking = model == host.model
    words = ["Root rule.", "Nested rule.", "Hook's context.", "Skill's body.", "Typed mid-turn."]
    write = host.sandbox.write
    write("CLAUDE.md", words[0])
    write("service/CLAUDE.md", words[1])
    output = {"hookEventName": "PostToolUse", "additionalContext": words[2]}
    write("context.json", {"hookSpecificOutput": output})
    hook = {"matcher": "Bash", "hooks": [{"type": "command", "command": "cat context.json"}]}
    host.set(hooks={"PostToolUse": [hook]})
    write(".claude/skills/audit/SKILL.md", f"---\ndescription: Audits\n---\n{words[3]}")
    nested = host.read(write("service/notes.txt", "a note\n" * 300))
    hooked = Call("Bash", {"command": "cat service/notes.txt"})
    session = host.open(model=model)

    def interrupt(request):
        session.queue(words[4])
        return task.reply(task.read(2000))

    provider.script(
        once(interrupt),
        task.reply(nested, task.read(2000)),
        task.reply(hooked, task.read(2000)),
        task.reply(Call("Skill", {"skill": "audit"})),
        bulk,
    )
    session.send(PROMPT)
    until(lambda: len(provider.tasks) > 1, "the message to be typed")
    return session, words


@pytest.mark.parametrize("model", ["claude-sonnet-5-6", "claude-sonnet-4-6"])
def test_what_hangs_on_a_result_survives(host, task, provider, model):
    """The older model also gets a token countdown on every result, which must not pin them all."""
    host.sandbox.env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = "130000"
    provider.window = 130_000
    session, words = attach_things(host, task, model, task.fill(rounds=2))
    assert session.finish("Prune") == 2
    assert_pruned(provider)
    assert [provider.tasks[-1].text().count(said) for said in words] == [1] * len(words)

    session.close()
    host.open(resume=session.id, model=model).turn(GO_ON)
    assert [provider.tasks[-1].text().count(said) for said in words] == [1] * len(words)


def test_what_hangs_on_a_result_survives_a_fold_and_its_undo(host, task, provider):
    def counts():
        return {said: provider.tasks[-1].text().count(said) for said in [PROMPT, *words]}

    keeping_nothing(host)
    bulk = task.write_until(lambda request: request.tokens > 52_000)
    session, words = attach_things(host, task, host.model, bulk)
    session.finish()
    session.turn(GO_ON)
    whole, once_each = provider.tasks[-1], dict.fromkeys([PROMPT, *words], 1)

    session.command("/prune")
    session.turn(GO_ON)
    [record] = re.findall(r"(?s)\[jev-prune record.*\[end of record]", provider.tasks[-1].text())
    assert all(said in record for said in ("Nested rule.", "Typed mid-turn."))
    assert counts() == once_each | {"Hook's context.": 0}
    assert "Hook's context." in host.sandbox.cli("recall", "--search", "Hook's context.").stdout

    session.command("/prune undo")
    session.turn(GO_ON)
    assert calls_of(provider.tasks[-1]) == calls_of(whole)
    assert counts() == once_each
    assert not provider.refused


@standing("prune")
def test_steps_fold_though_a_hook_speaks_after_each(host, task, provider):
    host.sandbox.write("CLAUDE.md", "Root rule.")
    output = {"hookEventName": "PostToolUse", "additionalContext": "Formatted."}
    host.sandbox.write("context.json", {"hookSpecificOutput": output})
    hook = {"matcher": "Write", "hooks": [{"type": "command", "command": "cat context.json"}]}
    host.set(hooks={"PostToolUse": [hook]})
    provider.script(*(task.write() for _ in range(16)))
    session = host.open()
    session.turn(PROMPT)
    assert session.results[-1]["result"] == DONE
    assert all(request.text().count("Root rule.") == 1 for request in provider.tasks)
    folded = provider.tasks[-1]
    session.close()

    host.sandbox.cli("uninstall", host.name)
    host.open(resume=session.id).turn(GO_ON)
    assert task.folded_write(provider.tasks[-1]) == task.folded_write(folded)
    assert calls_of(provider.tasks[-1]) == calls_of(folded)
    assert not provider.summaries


def test_only_invalidated_thinking_goes(host, task, provider):
    """Left to itself, the host would be refused once and then strip all thinking."""
    session, choices = reach_question(host, task, task.reply(task.read(80)))
    before = kinds(provider.tasks[-1], "thinking")
    session.choose(choices, "Prune")
    session.finish()
    after = provider.tasks[-1].parts
    cut = markers(provider.tasks[-1])
    first_edit = next(at for at, part in enumerate(after) if part.id in cut)
    kept = kinds(provider.tasks[-1], "thinking")
    assert kept == [part for part in after[:first_edit] if part.kind == "thinking"]
    assert 2 <= len(kept) < len(before)
    assert kept == before[: len(kept)]
    assert "thinking blocks" in session.notices()
    assert not provider.refused


def test_a_loaded_tool_stays_loaded(host, task, provider):
    host.sandbox.env["ENABLE_TOOL_SEARCH"] = "true"
    provider.script(Call("ToolSearch", {"query": "select:WebFetch"}), task.fill())
    host.open().turn(PROMPT, "Prune")
    assert_pruned(provider)
    assert b'"tool_reference"' in provider.tasks[-1].raw


def test_an_image_is_recalled_but_not_restored(host, task, provider):
    path = host.sandbox.project / "shot.png"
    path.write_bytes(png(800))
    image = host.read(path)
    provider.script(image, *reads(task, 4))
    host.sandbox.env["JEV_PRUNE_KEEP_OUTPUT"] = "0"
    session = host.open()
    session.turn(PROMPT)
    assert kinds(provider.tasks[-1], "image")
    session.command("/prune")
    session.command("/prune undo")
    assert "images stay shortened" in session.results[-2]["result"]

    provider.script(once(lambda request: host.recall({"id": markers(request)[image.id]})))
    session.turn(GO_ON)
    undone, recalled = provider.tasks[-2:]
    assert list(markers(undone)) == [image.id]
    assert not kinds(undone, "image")
    assert base64.b64encode(png(800)) in recalled.raw
    assert not provider.refused


def test_megabytes_go_to_python_and_back(host, task, provider):
    """The host's other ways to start a process stop at 1 MiB of input or 4 MiB of output."""
    host.sandbox.env |= {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "1000000", "JEV_PRUNE_KEEP_OUTPUT": "0"}
    provider.window, provider.bytes_per_token = 1_000_000, 6
    text = "größe 🙂 ошибка\n" * 800  # Three times as long once escaped.
    batches = [
        [host.read(host.sandbox.write(f"{batch}-{n}.txt", text)) for n in range(8)]
        for batch in range(11)
    ]
    provider.script(*(task.reply(*calls) for calls in batches))
    session = host.open()
    session.turn(PROMPT)
    whole = provider.tasks[-1]
    session.command("/prune")
    session.turn(GO_ON)
    cut = [whole.outputs[call] for call in markers(provider.tasks[-1])]
    assert len(json.dumps(cut)) > 4 * 2**20
    session.command("/prune undo")
    session.turn(GO_ON)
    assert all(provider.tasks[-1].outputs[call] in said for call, said in whole.outputs.items())
    assert not markers(provider.tasks[-1])


# Recall


@pytest.mark.parametrize("mode", ["plan", "dontAsk"])
def test_recall_needs_no_permission(host, task, provider, mode):
    search = host.recall({"search": needle(1)})
    provider.script(task.fill(), search)
    host.headless(PROMPT, "--permission-mode", mode)
    assert f"signed by {needle(1)}" in provider.tasks[-1].outputs[search.id]


def test_recall_obeys_an_ask_rule(host, provider):
    search = host.recall({"search": "ledger"})
    host.set(permissions={"defaultMode": "default", "ask": [search.name]})
    provider.script(search)
    host.open().turn(PROMPT)
    assert "The user refused" in provider.tasks[-1].outputs[search.id]


def test_a_fork_searches_what_its_parent_compacted(host, task, provider):
    """No marker is left to name the parent, and the host does not name it."""
    provider.script(*reads(task, 3))
    session = host.open()
    session.turn(PROMPT)
    session.command("/compact")
    session.close()
    for options, finds in (({"resume": session.id, "fork": True}, True), ({}, False)):
        search = host.recall({"search": needle(1)})
        provider.script(search)
        host.open(**options).turn(GO_ON)
        assert (f"signed by {needle(1)}" in provider.tasks[-1].outputs[search.id]) == finds


# Sub-agents


def run_errand(host, provider, *steps, tools=None, model="inherit"):
    """Returns the session, the sub-agent's requests, and its report."""
    limited = f"tools: {tools}\n" if tools else ""
    front = f"name: reader\ndescription: Reads logs\nmodel: {model}\n{limited}"
    host.sandbox.write(".claude/agents/reader.md", f"---\n{front}---\nRead.")
    call = host.delegate(ERRAND, "reader")
    provider.script(*steps, when=ERRAND)
    provider.script(call)
    session = host.open()
    session.turn(PROMPT)
    own = [request for request in provider.tasks if request.headers["x-claude-code-agent-id"]]
    return session, own, provider.tasks[-1].outputs[call.id]


@pytest.mark.parametrize("model", ["inherit", "opus"])
def test_a_subagent_is_measured_by_its_own_usage(host, task, provider, model):
    """The host's figures describe the main conversation, which here is a third of the size."""
    search = host.recall({"search": needle(2)})
    session, own, report = run_errand(host, provider, task.fill(), search, model=model)
    first = next(at for at, request in enumerate(own) if markers(request))
    before, after = map(int, re.search(r"(\d+)k to (\d+)k", session.notices()).groups())
    assert before * 1000 == pytest.approx(own[first - 1].tokens + 6200, rel=0.05)
    assert after * 1000 == pytest.approx(own[first].tokens, rel=0.1)
    assert f"signed by {needle(2)}" in own[-1].outputs[search.id]
    assert DONE in report
    assert not provider.summaries


def test_a_subagent_folds(host, task, provider):
    _, own, report = run_errand(host, provider, *(task.write() for _ in range(12)))
    assert DONE in report
    assert task.folded_write(own[-1])
    assert own[-1].text("user").count(ERRAND) == 1
    assert not provider.summaries
    assert not provider.refused


def test_a_subagent_that_cannot_recall_stops_unpruned(host, task, provider):
    """The host cannot abort a sub-agent, and `{skip}` would let it run into the window."""
    _, own, report = run_errand(host, provider, task.fill(), tools="Read")
    assert "when_full" in report
    assert not any(map(markers, own))
    assert own[-1].tokens < host.limit
    assert not provider.summaries
    assert not provider.refused


def test_a_subagent_with_only_a_shell_recalls_through_it(host, task, provider):
    host.set(permissions={"defaultMode": "default", "allow": ["Bash(jev-prune recall:*)"]})
    recall = Call("Bash", {})

    def by_shell(request):
        recall.arguments["command"] = f"jev-prune recall {task.lost_needle(request)[1]}"
        return recall

    _, own, _ = run_errand(host, provider, task.fill(), once(by_shell), tools="Read, Bash")
    assert recall.arguments["command"] in own[-2].text("output")
    assert f"signed by {task.lost_needle(own[-2])[0]}" in own[-1].outputs[recall.id]


# The terminal


def test_the_dialog(host, task, provider):
    provider.script(task.fill())
    screen = terminal(host)
    screen.submit(PROMPT)
    assert_snapshot(
        "claude-code", screen.wait_for("esc to cancel"), "Context full", "esc to cancel"
    )
    sent = len(provider.tasks)
    screen.press("Escape")
    screen.wait_for("nothing was sent")

    screen.submit(GO_ON)
    screen.wait_for("esc to cancel")
    assert len(provider.tasks) == sent
    # The dialog ignores keys in its first moments.
    until(lambda: screen.press("Enter") or len(provider.tasks) > sent, screen.screen)
    # The host draws the conversation again, and the result must stand below that.
    screen.wait_for(f"(?s){GO_ON}.*{GO_ON}.*jev-prune: .* tokens.*{DONE}")
    assert_pruned(provider)
    assert "Context is full" not in provider.tasks[-1].text()


def test_a_question_that_the_host_declines_prunes(host, task, provider):
    provider.script(task.fill())
    screen = terminal(host, "--permission-mode", "dontAsk")
    screen.submit(PROMPT)
    screen.wait_for(f"{DONE}|paused|esc to cancel")
    assert_pruned(provider)


@standing("prune")
def test_early_prunes_come_between_turns(host, task, provider):
    host.sandbox.env["JEV_PRUNE_PRUNE_EARLY"] = "true"
    del host.sandbox.env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"]
    provider.script(task.read_to(150_000))
    screen = terminal(host, "--model", host.large_model)
    screen.submit(PROMPT)
    screen.wait_for("Compacted")
    whole = provider.tasks[-1]
    assert not markers(whole)
    screen.submit(GO_ON)
    until(lambda: provider.tasks[-1] is not whole, "the next request")
    assert provider.tasks[-1].tokens < whole.tokens * 0.7
    assert_pruned(provider)


@standing("prune")
def test_a_record_takes_one_line_of_the_screen(host, task, provider):
    provider.script(task.write_until(lambda request: "[jev-prune record" in request.text()))
    screen = terminal(host, *host.permissions)
    screen.submit(PROMPT)
    assert "[end of record]" not in screen.wait_for(f"(?s)folded into a record.*{DONE}")


# Install and doctor


def test_a_session_refreshes_an_old_shim(host, provider):
    rows = host.config / "skills/jev-prune/hooks/rows.mjs"
    current = rows.read_text()
    rows.write_text(f"{current}// From an older version.\n")
    assert DONE in host.headless(PROMPT).stdout
    assert rows.read_text() == current


def test_doctor_sees_a_plugin_that_does_not_load(host):
    def doctor():
        result = host.sandbox.cli("doctor", host.name, check=False)
        return result.returncode, " ".join(result.stdout.split())

    assert host.sandbox.run("claude", "plugin", "validate", host.config / "skills/jev-prune")
    assert doctor()[0] == 0
    for settings in (
        {"disableAllHooks": True},
        {"enabledPlugins": {"jev-prune@skills-dir": False}},
    ):
        host.set(**settings)
        status, said = doctor()
        assert (status, "does not load the plugin" in said) == (1, True)

    host.set()
    launch = host.config / "skills/jev-prune/hooks/launch.mjs"
    launch.write_text(launch.read_text().replace("bin/python", "bin/moved"))
    status, said = doctor()
    assert (status, "Python could not be started" in said) == (1, True)
    assert not host.provider.requests


def test_a_skill_of_the_same_name_is_left_alone(bare_host):
    skill = bare_host.sandbox.write(bare_host.config / "skills/jev-prune/SKILL.md", "Mine.")
    refused = bare_host.sandbox.cli("install", bare_host.name, "--yes", check=False)
    assert refused.returncode == 1
    assert "holds something else" in " ".join((refused.stdout + refused.stderr).split())
    bare_host.sandbox.cli("uninstall", bare_host.name, "--yes")
    assert skill.read_text() == "Mine."
