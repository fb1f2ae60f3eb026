"""What is particular to OpenCode 2, on the real program."""

import json

import pytest

from jev_prune import transcripts
from tests.hosts.drivers.opencode import OpenCode, OpenCode2
from tests.hosts.provider import DONE, SUMMARY
from tests.hosts.sandbox import until
from tests.hosts.task import PROMPT, markers
from tests.hosts.test_opencode import (
    STUB,
    read_and_explore,
    talk_past_the_window,
)
from tests.hosts.test_scenarios import GO_ON, assert_pruned, prunes_logged, reach_question, standing
from tests.hosts.tmux import Terminal


class Claude(OpenCode2):
    package = "@ai-sdk/anthropic"
    thinking = True


class Responses(OpenCode2):
    package = "@ai-sdk/openai"


@pytest.fixture
def driver():
    return OpenCode2


def test_a_terminal_is_not_asked_about_a_session_that_it_does_not_have_open(host, task, provider):
    provider.script(task.fill())
    terminal = host.open()
    script = terminal.request("POST", "/session")["id"]
    terminal.request("POST", f"/session/{script}/prompt", {"text": PROMPT})
    terminal.request("POST", f"/experimental/session/{script}/wait")
    assert_pruned(provider)
    assert not [event for event in terminal.events if event["data"].get("kind") == "ask"]


def test_an_overflow_does_not_end_a_headless_run(host, task, provider):
    provider.window = int(host.limit * 0.8)
    provider.script(task.fill())
    result = host.headless(PROMPT)
    assert result.returncode == 0, result.stderr
    assert DONE in result.stdout
    assert len(provider.refused) == 1
    assert_pruned(provider)


@pytest.mark.parametrize("driver", [Responses])
def test_an_overflow_inside_a_stream(host, task, provider):
    provider.window = int(host.limit * 0.8)
    provider.script(task.fill())
    assert host.open().turn(PROMPT, "Prune") == 1
    assert [request.wire for request in provider.refused] == ["responses"]
    assert_pruned(provider)


@pytest.mark.parametrize("when_full", ["prune-then-compact", "off"])
def test_a_request_that_cannot_go_before_a_headless_compaction(host, task, provider):
    provider.script(talk_past_the_window(host, task))
    result = host.headless(PROMPT)
    assert result.returncode == 1
    assert "compacted first" in result.stderr
    assert DONE in result.stdout
    assert len(provider.summaries) == 1


@standing("prune-then-compact")
def test_a_summary_that_fails_is_not_tried_for_ever(host, task, provider):
    provider.summary = "It lacks the headings that OpenCode wants."
    provider.script(talk_past_the_window(host, task))
    assert host.headless(PROMPT, "--session", "ses_one").returncode == 1

    export = host.sandbox.run("opencode", "session", "export", "--standalone", "ses_one").stdout
    tries = [m["status"] for m in json.loads(export)["messages"] if m["type"] == "compaction"]
    assert tries == ["failed"]
    read = transcripts.read(host.sandbox.write("export.json", export))
    assert read.items[0].text == PROMPT


@standing("prune")
def test_a_fold_across_rows_that_no_request_holds(host, task, provider):
    """A reply, the row that ends its turn, and the reply to a wake-up are folded as one."""
    session = host.open()
    session.turn(PROMPT)
    provider.script(task.write_until(lambda _: len(task.written) >= 20))
    session.turn("")
    assert task.folded_write(provider.tasks[-1])
    assert not provider.refused


@standing("prune")
def test_a_summary_makes_room_after_a_turn_longer_than_the_window(host, task, provider):
    """OpenCode quotes the last turn beside its summary, from its own store."""
    session = host.open()
    session.turn("Hello.")
    provider.script(*(task.reply(*(task.read(1300) for _ in range(20))) for _ in range(8)))
    session.turn(PROMPT)
    session.command("/compact")
    assert len(session.messages()[0]["metadata"]["recent"]) > host.limit * host.bytes_per_token

    session.turn(GO_ON)
    assert len(provider.summaries) == 1
    assert not provider.refused
    assert SUMMARY in provider.tasks[-1].text()
    assert PROMPT in provider.tasks[-1].text("user")


def test_no_marker_goes_to_an_agent_that_cannot_recall(host, task, provider):
    session, explorer = read_and_explore(host, task, provider)
    assert "recall" in explorer.tools
    session.command("/prune")

    session.post("agent", {"agent": "narrow"})
    provider.script(task.fill())
    session.send(GO_ON)
    assert session.wait() == ["Compact", "Pause"]
    assert "recall" not in provider.tasks[-1].tools
    assert STUB in provider.tasks[-1].outputs.values()
    assert not any(map(markers, provider.requests))


def test_an_interrupt_closes_the_question(host, task, provider):
    session, _ = reach_question(host, task)
    sent = len(provider.tasks)
    session.post("interrupt")
    session.finish()
    until(lambda: any(event["data"].get("kind") == "close" for event in session.events[:]))
    assert len(provider.tasks) == sent
    assert not prunes_logged(host)
    assert session.turn(GO_ON, "Prune") == 1


def test_a_reload_at_the_question_is_a_pause(host, task, provider):
    """OpenCode reloads a plugin when its files change."""
    session, _ = reach_question(host, task)
    sent = len(provider.tasks)
    host.install()
    session.finish()
    assert len(provider.tasks) == sent
    assert "nothing was sent" in session.notices()
    assert session.turn(GO_ON, "Prune") == 1
    assert_pruned(provider)


def test_the_terminal_says_at_once_if_the_server_has_no_plugin(host):
    (host.config / "plugins/jev-prune/server.js").write_text("export default {")
    Terminal(host.sandbox, "opencode", "--standalone").wait_for("jev-prune cannot prune")


def test_a_session_that_cannot_be_read_is_refused_only_once(host, task, provider):
    (host.config / "plugins/jev-prune/server.js").write_text("""
        import plugin from "../../jev-prune/v2/server.js";
        const broken = (ctx) => ({ ...ctx, session: { ...ctx.session, context: undefined } });
        export default { id: plugin.id, setup: (ctx) => plugin.setup(broken(ctx)) };""")
    provider.script(task.fill())
    session = host.open(terminal=False)
    session.send(PROMPT)
    session.request("POST", f"/experimental/session/{session.id}/wait")
    assert len(provider.refused) == 1
    assert session.notices().count("cannot read this session") == 1
    assert not provider.summaries


def test_an_upgrade_from_version_1(bare_host, task, provider):
    """It says to install again, and the same store then holds both versions' sessions."""
    host, sandbox = bare_host, bare_host.sandbox
    untouched = host.settings()
    version_1 = {"PATH": sandbox.env["PATH"].replace("/opencode-2/", "/opencode/")}
    sandbox.cli("install", "opencode", "--yes", "--no-check", env=version_1)
    assert "opencode.jsonc" not in host.settings()[0]
    provider.script(OpenCode.read(host, sandbox.write("old.txt", "Read by version 1.\n")))
    sandbox.run("opencode", "run", "Earlier.", env=version_1)

    session = host.open()
    until(lambda: "jev-prune install opencode" in session.notices(), session.notices)
    assert "install opencode" in sandbox.cli("doctor", "opencode", check=False).stdout
    session.turn(PROMPT)
    assert PROMPT in sandbox.cli("handoff", "--goal", "Go on").stdout
    store = sandbox.home / ".local/share/opencode/opencode.db"
    assert [len(transcripts.read(path).items) > 1 for path in transcripts.find([store])] == [
        True
    ] * 2

    host.install()
    assert json.loads((host.config / "jev-prune/before.json").read_text())["was_on"]
    sandbox.cli("uninstall", "opencode", "--yes")
    assert host.settings() == untouched


def test_a_project_that_turns_compaction_on_again(host, task, provider):
    host.sandbox.write("opencode.json", {"compaction": {"auto": True}})
    provider.script(task.reply(*(task.read() for _ in range(5))))
    session = host.open()
    session.turn(PROMPT)
    assert provider.summaries
    assert "this project's settings" in session.notices()


def test_a_client_that_is_no_terminal_gets_a_commands_result_as_its_error(host):
    session = host.open(terminal=False)
    refusal = session.post("command", {"name": "prune", "text": "status"}, check=False)
    assert "Pinned outputs: none" in refusal["message"]
