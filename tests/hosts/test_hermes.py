"""Hermes's own traps, beyond the shared scenarios."""

import contextlib
import json
import re
import sqlite3
import subprocess

import pytest

from tests.hosts.drivers.hermes import PYTHON, Hermes, LaterHermes
from tests.hosts.provider import DONE, SUMMARY, Call
from tests.hosts.sandbox import JsonLines, until
from tests.hosts.task import PROMPT, RECORD, log, markers, needle, once
from tests.hosts.test_scenarios import (
    GO_ON,
    assert_pruned,
    assert_recalls,
    assert_recalls_a_write,
    without_folds,
)
from tests.hosts.tmux import Terminal, assert_snapshot


class Messages(Hermes):
    """Hermes sends signed thinking only to an address that names Anthropic."""

    api, route = "anthropic_messages", "/anthropic.com"
    model, thinking = "claude-opus-5-5", True


class Responses(Hermes):
    api, thinking = "codex_responses", True


class Reasoner(Hermes):
    """Hermes sends plain reasoning back only to the makers that require it."""

    model, thinking = "deepseek-v4-pro", True


@pytest.fixture
def driver():
    return Hermes


@pytest.mark.parametrize("driver", [Messages, Responses])
def test_other_api_formats(host, task, provider):
    provider.script(task.fill())
    session = host.open()
    assert session.turn(PROMPT, "Prune") == 1
    assert provider.tasks[-1].wire == type(host).__name__.lower()
    assert provider.tasks[-2].text("thinking")
    assert_pruned(provider)
    assert not provider.refused
    assert_recalls(host, task, session)

    provider.window = int(host.limit * 0.8)
    provider.script(task.fill())
    assert session.turn(GO_ON, "Prune") == 1
    assert len(provider.refused) == 1
    assert not provider.requests[-1].error
    assert_pruned(provider)


@pytest.mark.parametrize("when_full", ["prune"])
@pytest.mark.parametrize("driver", [Messages, Responses, Reasoner])
def test_a_fold_with_thinking(host, task, provider):
    provider.script(task.write_until(lambda _: len(task.written) >= 40))
    session = host.open()
    session.turn(PROMPT)
    assert provider.tasks[-2].text("thinking")
    assert_recalls_a_write(host, task, session)
    assert provider.tasks[-1].text("user").count(PROMPT) == 1
    assert not provider.refused
    assert not provider.summaries
    if isinstance(host, Reasoner):
        session.command("/prune status")
        assert re.search(r"Filled by: .*thinking \d", session.notices())


@pytest.mark.parametrize("when_full", ["prune"])
def test_a_fold_shows_in_preview_and_ends_with_the_plugin(host, task, provider):
    is_folded = task.write_until(lambda request: RECORD in request.text("user"))
    provider.script(task.read(), is_folded, task.fill())
    session = host.open()
    session.turn(PROMPT)
    last = provider.tasks[-1]
    assert markers(last)
    report = json.loads(host.sandbox.cli("preview", "--json").stdout)
    assert len(report["decisions"]) == len(last.outputs)
    assert report["tokens_before"] < last.tokens
    assert "as the model sees it" in host.sandbox.cli("preview").stdout

    original = session.id
    session.close()
    host.sandbox.cli("uninstall", "hermes")
    host.open(resume=original).turn(GO_ON)
    assert SUMMARY in provider.tasks[-1].text()
    assert RECORD not in provider.tasks[-1].text()
    assert not provider.refused


@pytest.mark.parametrize("when_full", ["prune"])
def test_hermes_does_not_go_by_its_stored_history(host, task, provider):
    provider.script(task.fill(rounds=2))
    session = host.open()
    session.turn(PROMPT)
    session.turn(GO_ON)
    assert_pruned(provider)
    usage = session.request("session.usage")
    assert (usage["context_used"], usage["compressions"]) == (provider.tasks[-1].tokens, 0)
    assert "ompact" not in session.notices()

    with contextlib.closing(sqlite3.connect(host.home / "state.db")) as database:
        rows = database.execute("SELECT content FROM messages WHERE role = 'tool' AND active")
        stored = "".join(content for (content,) in rows)
    assert len(stored) / 4 > host.window
    assert all(needle(number) in stored for number in task.numbers.values())


@pytest.mark.parametrize("when_full", ["prune"])
def test_a_pruned_file_can_be_read_again(host, task, provider):
    first = task.read()
    again = Call(first.name, first.arguments)
    second = task.read()
    repeat = Call(second.name, second.arguments)
    provider.script(first, second, repeat, task.fill(), again)
    host.open().turn(PROMPT)
    last = provider.tasks[-1]
    assert first.id in markers(last)
    assert needle(1) in last.outputs[again.id]
    # What an earlier "unchanged" points at is kept.
    assert "File unchanged" in last.outputs[repeat.id]
    assert second.id not in markers(last)


@pytest.mark.parametrize("driver", [Hermes, LaterHermes])
def test_compact_is_the_users_own_compactor(bare_host, task, provider):
    """Hermes gives a plugin's engine none of the `compression` settings."""
    host, reads = bare_host, [task.read(bare_host.chunk // 2) for _ in range(10)]
    host.set(compression={"protect_first_n": 5, "protect_last_n": 3, "target_ratio": 0.1})
    after = []
    for installed in (False, True):
        if installed:
            host.install()
        provider.script(*reads)
        session = host.open()
        session.turn(PROMPT)
        session.command("/compact")
        session.turn(GO_ON)
        after.append(provider.tasks[-1].outputs)
    native, ours = provider.summaries
    assert ours.body == native.body
    assert after[0] == after[1]


def test_a_pause_shows_the_model_nothing(host, task, provider):
    """Hermes closes the turn with a reply of its own, which must not count as the model's."""
    provider.script(task.fill())
    session = host.open()
    session.turn(PROMPT, "Pause")
    assert "paused" in session.notices()
    seen = set(provider.tasks[-1].outputs)
    session.turn(GO_ON, "Prune")
    after = provider.tasks[-1]
    [unseen] = set(after.outputs) - seen
    assert unseen not in markers(after)
    assert "jev-prune" not in after.text("user", "assistant")


@pytest.mark.parametrize(("driver", "answer"), [(Responses, "Compact"), (Hermes, "Pause")])
def test_overflow_without_a_prune(host, task, provider, answer):
    host.chunk //= 2  # A summary keeps the last few outputs whole.
    provider.window = int(host.limit * 0.8)
    provider.script(task.fill())
    assert host.open().turn(PROMPT, answer) == 1
    assert len(provider.refused) == 1
    assert bool(provider.summaries) == (answer == "Compact")
    assert bool(provider.requests[-1].error) == (answer == "Pause")


def test_requests_outside_the_loop_are_pruned_too(bare_host, task, provider):
    """The last word at the iteration limit, and the review that Hermes runs after a turn."""
    host = bare_host
    tools = {"cli": ["file", "memory"]}
    host.set(agent={"max_turns": 10}, memory={"nudge_interval": 1}, platform_toolsets=tools)
    host.sandbox.env["HERMES_TUI_MAX_TURNS"] = "10"
    host.install("prune")
    provider.script(*(task.read() for _ in range(10)))
    session = host.open()
    session.turn(PROMPT)
    for words in ("maximum number of tool-calling iterations", "Review the conversation above"):
        found = until(lambda w=words: [r for r in provider.requests if w in r.text("user")], words)
        assert markers(found[0])
    assert not provider.refused


def test_a_branch_of_a_branch(host, task, provider):
    provider.script(*(task.read(host.chunk // 3) for _ in range(6)))
    session = host.open()
    session.turn(PROMPT)
    original = session.id
    session.close()
    session = host.open(resume=original)
    session.command("/prune")
    original = session.live
    for _ in range(2):
        session.live = session.request("session.branch")["session_id"]
    session.turn(GO_ON)
    assert_pruned(provider)
    assert_recalls(host, task, session)

    # The sessions share one process, and the command goes to the one that gave it.
    branch, session.live = session.live, original
    session.command("/prune undo")
    session.turn(GO_ON)
    assert not markers(provider.tasks[-1])
    session.live = branch
    session.turn(GO_ON)
    assert markers(provider.tasks[-1])


def test_the_terminal(host, task, provider):
    provider.script(task.fill())
    terminal = Terminal(host.sandbox, "hermes", "chat", rows=60)
    terminal.wait_for(r"Welcome to Hermes[\s\S]*\u276f")
    terminal.submit(PROMPT)
    screen = terminal.wait_for("Always prune[^╰]*╰")
    assert_snapshot("hermes", screen, "Hermes needs your input", "╰")
    terminal.press("Enter")
    terminal.wait_for(rf"jev-prune: pruned[\s\S]*{DONE}")
    assert_pruned(provider)

    terminal.submit("/prune undo")
    terminal.wait_for("jev-prune: undid")
    sent = len(provider.requests)
    terminal.submit(GO_ON)
    terminal.wait_for("Always prune")
    terminal.press("C-c")
    terminal.wait_for("jev-prune: paused")
    assert len(provider.requests) == sent


def test_the_full_screen_tui(host, task, provider):
    """Its status bar forgets a line after four seconds, so ours must be among the messages."""
    provider.script(task.fill())
    terminal = Terminal(host.sandbox, "hermes", "--tui", rows=70)
    terminal.wait_for("ready │ small")
    terminal.submit(PROMPT)
    terminal.wait_for("Always prune")
    terminal.press("Escape")
    # The tick marks the turn's end. The word beside it may stay "running" if that came at once.
    terminal.wait_for(r"jev-prune: paused[\s\S]*│ ✓")
    terminal.submit(GO_ON)
    terminal.wait_for(rf"{GO_ON}[\s\S]*1\. Prune")
    terminal.press("Enter")
    terminal.wait_for(rf"jev-prune: pruned[\s\S]*{DONE}")
    assert_pruned(provider)


def test_every_headless_form(host, task, provider):
    """`chat -q` has a callback for questions but no dialog, and `-t` drops an engine's tools."""
    provider.script(task.fill())
    host.sandbox.run("hermes", "chat", "-t", "file", "-q", PROMPT)
    assert_pruned(provider)
    assert "recall" in provider.tasks[-1].tools

    without_folds(host)
    provider.script(task.fill(talk=True))
    result = host.sandbox.run("hermes", "-z", PROMPT, check=False)
    assert result.returncode == 2
    assert "jev-prune: paused" in result.stderr
    assert not provider.summaries


def test_an_editor_over_acp(host, task, provider):
    editor, number = JsonLines(host.sandbox, "hermes", "acp"), iter(range(100))

    def request(method, **params):
        sent = next(number)
        editor.send({"jsonrpc": "2.0", "id": sent, "method": method, "params": params})
        while (message := editor.receive()).get("id") != sent or "method" in message:
            pass
        return message["result"]

    request("initialize", protocolVersion=1)
    session = request("session/new", cwd=str(host.sandbox.project), mcpServers=[])["sessionId"]
    provider.script(task.fill())
    request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": PROMPT}])
    assert_pruned(provider)
    assert "recall" in provider.tasks[-1].tools
    request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "/compact"}])
    assert provider.summaries


def test_no_marker_without_recall(bare_host, task, provider):
    bare_host.set(agent={"disabled_toolsets": ["context_engine"]})
    bare_host.install()
    provider.script(task.fill())
    result = bare_host.headless(PROMPT)
    assert bare_host.paused(result)
    assert "cannot use the recall tool" in result.stderr
    assert "recall" not in provider.tasks[-1].tools
    assert not any(map(markers, provider.requests))
    assert not provider.summaries


TOOLS = """
    def register(ctx):
        def add(name, result):
            schema = {"name": name, "description": name, "parameters": {"type": "object"}}
            ctx.register_tool(name, "file", schema, lambda *_, **__: result)

        parts = [{"type": "text", "text": "A photo"}, {"type": "image_url", "image_url": IMAGE}]
        add("photo", {"_multimodal": True, "content": parts, "text_summary": "A photo"})
        add("browser_page", PAGE)
"""
# The header of a PNG of 1,500 by 1,500 pixels.
PHOTO = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAABdwAAAXcCAIAAAC3V9Sz"


def test_pages_stay_untrusted_and_images_come_back(bare_host, task, provider):
    host, photo, page = bare_host, Call("photo", {}), Call("browser_page", {})
    host.set(model={"supports_vision": True})
    values = f"\n    IMAGE, PAGE = {({'url': PHOTO}, log(77, 20_000))!r}\n"
    host.plugin("extras", TOOLS + values)
    host.install("prune")
    recalls = []

    def recall_both(request):
        recalls.extend(host.recall({"id": markers(request)[c.id]}) for c in (photo, page))
        assert not [part for part in request.parts if part.kind == "image"]
        return task.reply(*recalls)

    provider.script(photo, page, task.fill(), once(recall_both))
    host.open().turn(PROMPT)
    last = provider.tasks[-1]
    assert PHOTO in last.raw.decode()
    for call in (page, recalls[1]):
        assert last.outputs[call.id].startswith("<untrusted_tool_result")
        assert last.outputs[call.id].endswith("</untrusted_tool_result>")


GONE = """
    def register(ctx):
        from tools import file_tools

        del file_tools.reset_file_dedup
"""


def test_a_private_interface_is_gone(bare_host, task, provider):
    host = bare_host
    host.plugin("next-version", GONE)
    install = host.sandbox.cli("install", "hermes", "--yes", check=False)
    assert install.returncode == 1
    assert "lacks reset_file_dedup" in install.stderr
    assert "jev-prune gateway" in install.stderr

    session = host.open()
    session.turn("Hello.")
    assert "lacks reset_file_dedup" in session.notices()
    provider.script(task.fill())
    with pytest.raises(AssertionError, match="lacks reset_file_dedup"):
        session.turn(PROMPT)
    assert not provider.summaries
    assert not any(map(markers, provider.requests))
    assert "recall" not in provider.tasks[-1].tools


def test_the_gateway_that_install_offers(bare_host, task, provider):
    host, upstream = bare_host, f"{provider.url}/v1"
    command = ["jev-prune", "gateway", "--upstream", upstream, "--port", "0"]
    gateway = host.sandbox.spawn(*command, stdout=subprocess.PIPE, text=True)
    address = host.sandbox.cleanup.enter_context(gateway.stdout).readline().strip()
    host.set(compression={"enabled": False}, platform_toolsets={"cli": ["file", "terminal"]})
    host.config.write_text(host.config.read_text().replace(upstream, address))
    provider.script(task.fill(rounds=2))
    assert DONE in host.headless(PROMPT).stdout
    assert_pruned(provider)


@pytest.mark.parametrize("driver", [LaterHermes])
def test_the_public_engine_interface(host, task, provider):
    first = task.read()
    again = Call(first.name, first.arguments)
    provider.script(first, task.fill(), again)
    session = host.open()
    assert session.turn(PROMPT, "Pause") == 1
    sent = len(provider.requests)
    assert session.turn(GO_ON, "Prune") == 1
    assert markers(provider.requests[sent])
    assert needle(1) in provider.tasks[-1].outputs[again.id]
    assert_recalls(host, task, session)

    idle = host.sandbox.write(host.home / "plugins/later/idle", "")
    session.turn(GO_ON)
    idle.unlink()
    provider.window = int(host.limit * 0.8)
    provider.script(task.write_until(lambda request: RECORD in request.text("user")))
    session.turn(GO_ON, "Prune")
    assert RECORD in provider.tasks[-1].text("user")
    assert {request.overflowed for request in provider.refused} == {True}
    assert not provider.summaries
    assert host.events() == {"selected less", "asked less on the side", "left an idle session"}


def test_doctor_sees_a_plugin_that_hermes_does_not_load(host):
    assert host.sandbox.run(PYTHON, "-I", "-c", "import jev_prune", check=False).returncode
    host.sandbox.run("hermes", "plugins", "disable", "jev-prune")
    assert "does not load" in host.sandbox.cli("doctor", "hermes", check=False).stdout
    host.install()
    host.sandbox.cli("doctor", "hermes", "--quick")
    host.sandbox.cli("uninstall", "hermes")
    assert "jev-prune" not in host.config.read_text()
