"""OpenClaw's own traps."""

import json
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jev_prune.model.conversation import Output
from jev_prune.transcripts import history
from jev_prune.transcripts import openclaw as transcripts
from tests.hosts.drivers.openclaw import TOKEN, OpenClaw
from tests.hosts.provider import DONE, SUMMARY, Call
from tests.hosts.sandbox import until
from tests.hosts.task import PROMPT, RECORD, WRITTEN, log, markers, needle
from tests.hosts.test_scenarios import (
    GO_ON,
    assert_pruned,
    assert_recalls,
    assert_recalls_a_write,
    calls_of,
    prunes_logged,
    reach_question,
    standing,
    without_folds,
)
from tests.hosts.tmux import Terminal, assert_snapshot

ENGINE = """
import { delegateCompactionToRuntime } from "openclaw/plugin-sdk/core";
const engine = {
  info: { id: "theirs", name: "Theirs", acceptedHostParams: ["sessionKey", "runtimeContext",
    "sessionTarget"] },
  ingest: async () => ({ ingested: true }),
  assemble: async ({ messages, ...rest }) => ({ messages, estimatedTokens: 0,
    systemPromptAddition: `Assembled by their engine${"prompt" in rest ? " wrongly" : ""}.` }),
  compact: (params) =>
    delegateCompactionToRuntime({ ...params, customInstructions: "Summarised their way." }),
};
export default {
  id: "theirs",
  register: (api) => api.registerContextEngine("theirs", () => engine),
};
"""


@pytest.fixture
def driver():
    return OpenClaw


def store_of(session):
    return session.gateway.sandbox.home / ".openclaw/agents/main/agent/openclaw-agent.sqlite"


def database(session):
    connection = sqlite3.connect(f"file:{store_of(session)}?mode=ro", uri=True)
    connection.row_factory = sqlite3.Row
    return closing(connection)


def stored(session):
    """Every event that OpenClaw holds for a session, on any branch."""
    with database(session) as connection:
        return list(transcripts.records(connection, session.row()["sessionId"]))


def was_truncated(session):
    """Whether OpenClaw has stored a second, shorter form of some output."""
    messages = [event.get("message", {}) for event in stored(session)]
    calls = [message["toolCallId"] for message in messages if "toolCallId" in message]
    return len(calls) > len(set(calls))


def compactions(session):
    """How many OpenClaw has counted."""
    query = "SELECT entry_json FROM session_nodes WHERE session_key = ?"
    with database(session) as connection:
        [entry] = connection.execute(query, (session.id,)).fetchone()
    return json.loads(entry).get("compactionCount", 0)


def read_some(host, task, count=6):
    return [task.reply(task.read(host.chunk // 3)) for _ in range(count)]


def without_interface(host, name):
    """Make the installed plugin find a part of OpenClaw gone."""
    host.edit_plugin("internals.mjs", f'optional("{name}")', 'optional("gone")')


def select_their_engine(host, always=True):
    folder = host.sandbox.home / "theirs"
    package = {"name": "theirs", "type": "module", "openclaw": {"extensions": ["./index.mjs"]}}
    manifest = {"id": "theirs", "kind": "context-engine", "configSchema": {"type": "object"}}
    manifest["activation"] = {"onStartup": always}
    host.sandbox.write(folder / "package.json", package)
    host.sandbox.write(folder / "openclaw.plugin.json", manifest)
    host.sandbox.write(folder / "index.mjs", ENGINE)
    host.reconfigure("plugins", "load", "paths", to=[str(folder)])
    host.reconfigure("plugins", "allow", to=["theirs"])
    host.reconfigure("plugins", "entries", "theirs", "enabled", to=True)
    host.reconfigure("plugins", "slots", "contextEngine", to="theirs")


# The cap on raw history


@pytest.mark.parametrize("last", ["Prune", "Pause"])
def test_the_task_outlives_the_history_cap(host, task, provider, last):
    """After a Pause the transcript has not been rewritten, so the cap falls on the originals."""
    provider.script(task.fill(rounds=6))
    session = host.open()
    session.send(PROMPT)
    for word in ["Prune"] * 5 + [last]:
        session.choose(session.wait(), word)
    session.finish()
    originals = {call: text for r in provider.tasks[::-1] for call, text in r.outputs.items()}
    raw = sum(len(json.dumps(event)) for event in stored(session))
    assert raw > 8 * host.window

    provider.script()
    session.turn(GO_ON, "Prune")
    assert_pruned(provider)
    assert "jev-prune" not in provider.tasks[-1].text("user", "assistant")
    audit = json.dumps(stored(session))
    assert all(json.dumps(text) in audit for text in originals.values())


@standing("prune")
def test_the_task_outlives_the_cap_after_uninstall(host, task, provider):
    provider.script(task.fill(rounds=5))
    session = host.open()
    session.turn(PROMPT)
    pruned = provider.tasks[-1]
    host.sandbox.cli("uninstall", host.name, "--yes")
    host.open(resume=session.id).turn(GO_ON)
    assert "recall" not in provider.tasks[-1].tools
    assert PROMPT in provider.tasks[-1].text("user")
    assert provider.tasks[-1].outputs == pruned.outputs


# The fold


@standing("prune")
def test_a_fold_is_read_from_the_transcript_and_outlives_the_plugin(host, task, provider):
    """The folded messages alone are over OpenClaw's cap on history."""
    provider.script(task.write_until(lambda _: len(task.written) * WRITTEN > 10 * host.window))
    session = host.open()
    session.turn(PROMPT)
    folded = provider.tasks[-1]
    address = f"{store_of(session)}#{session.row()['sessionId']}"
    report = json.loads(host.sandbox.cli("preview", address, "--json").stdout)
    assert [decision["call_id"] for decision in report["decisions"]] == list(folded.outputs)
    whole = [item for item in history(address).items if isinstance(item, Output)]
    assert [output.call_id for output in whole] == list(task.written)

    host.sandbox.cli("uninstall", host.name, "--yes")
    host.open(resume=session.id).turn(GO_ON)
    last = provider.tasks[-1]
    assert "recall" not in last.tools
    assert calls_of(last) == calls_of(folded)
    assert task.folded_write(last) == task.folded_write(folded)
    assert last.text("user").count(PROMPT) == 1
    assert not provider.refused


@standing("prune")
def test_a_rewind_into_the_folded_steps_brings_back_the_earlier_ones(host, task, provider):
    provider.script(task.write())
    session = host.open()
    session.turn(PROMPT)
    before = provider.tasks[-1]
    provider.script(task.write_until(lambda request: RECORD in request.text("user")))
    session.turn("A wrong turn.")
    session.turn(GO_ON)
    assert not set(before.outputs) & set(provider.tasks[-1].outputs)

    session = host.rewind(session, "A wrong turn.")
    for _ in range(2):
        session.turn(GO_ON)
        assert calls_of(provider.tasks[-1]) == calls_of(before)
        assert provider.tasks[-1].text("user").count(PROMPT) == 1
        assert "A wrong turn." not in provider.tasks[-1].text()
    assert not provider.refused


def test_a_fold_with_bound_thinking_and_then_a_summary(bare_host, task, provider):
    host = bare_host
    host.use_messages_api()
    host.install("prune")
    provider.script(task.write_until(lambda request: RECORD in request.text("user")))
    session = host.open()
    session.turn(PROMPT)
    assert_recalls_a_write(host, task, session)
    provider.script(task.write(), task.write())
    session.turn(GO_ON)
    assert not provider.refused
    session.command("/compact")
    summarised = "".join(summary.text() for summary in provider.summaries)
    assert PROMPT in summarised
    assert RECORD in summarised


# Stored and assembled messages differ


def test_a_prune_survives_rewritten_ids_and_a_killed_gateway(host, task, provider):
    steps = read_some(host, task)
    for step in steps:
        step.calls[0].id = step.calls[0].id.replace("call", "call_")
    provider.script(*steps)
    session = host.open()
    session.turn(PROMPT)
    session.command("/prune")
    assert '"toolCallId": "call_' in json.dumps(stored(session))

    session.gateway.kill()
    session = host.open(resume=session.id)
    session.turn(GO_ON)
    assert set(markers(provider.tasks[-1])) & set(task.numbers)
    assert_recalls(host, task, session)


def test_what_openclaw_redacts_or_caps_is_cut_in_its_stored_form(host, task, provider):
    secret = "sk-" + "a1B2c3D4" * 5
    file = host.sandbox.write("big.txt", f"OPENAI_API_KEY={secret}\n{log(0, 3 * host.chunk)}")
    big = Call("exec", {"command": f"OPENAI_API_KEY={secret} cat {file}"})
    provider.script(big, task.fill())
    session = host.open()
    session.turn(PROMPT, "Prune")
    pruned = provider.tasks[-1]
    archived = host.sandbox.cli("recall", markers(pruned)[big.id]).stdout
    assert "OPENAI_API_KEY" in archived
    assert secret not in archived
    session.turn(GO_ON)
    assert provider.tasks[-1].outputs == pruned.outputs


def test_thinking_that_a_prune_invalidates_is_dropped(bare_host, task, provider):
    host = bare_host
    host.use_messages_api()
    host.install()
    provider.script(task.fill(rounds=2))
    session = host.open()
    assert session.turn(PROMPT, "Prune") == 2
    session.turn(GO_ON)
    assert any(request.text("thinking") for request in provider.tasks)
    assert {request.wire for request in provider.requests} == {"messages"}
    assert not provider.refused
    assert_pruned(provider)


# What is counted as a compaction


def test_a_prune_inside_a_turn_is_not_counted(host, task, provider):
    provider.script(task.fill())
    session = host.open()
    assert session.turn(PROMPT, "Prune") == 1
    assert "jev-prune: pruned" in session.notices()
    assert session.row()["totalTokens"] == pytest.approx(provider.tasks[-1].tokens, abs=50)
    assert compactions(session) == 0
    session.command("/compact")
    assert provider.summaries
    assert compactions(session) == 1


def test_an_early_prune_is_not_counted(host, task, provider):
    host.sandbox.cli("config", "prune_early", "true")
    provider.script(task.fill())
    session = host.open(model=host.large_model)
    session.turn(PROMPT)
    assert_pruned(provider)
    assert max(request.tokens for request in provider.tasks) < 0.8 * host.large_window
    assert compactions(session) == 0


def test_a_prune_after_a_refusal_is_counted(host, task, provider):
    provider.window = int(host.limit * 0.8)
    provider.script(task.fill())
    session = host.open()
    session.turn(PROMPT, "Prune")
    assert_pruned(provider)
    assert compactions(session) == 1
    assert "compaction" not in {event["type"] for event in stored(session)}


def test_a_pause_after_a_refusal_shortens_nothing(bare_host, task, provider):
    """Told that a compaction failed, OpenClaw truncates old output by itself and tries again."""
    host = bare_host
    provider.bytes_per_token, provider.window = 6, 21_000
    host.install()
    session, choices = reach_question(host, task)
    [refused] = provider.refused
    assert len(refused.text("output")) > 2 * host.window, "OpenClaw would not have truncated"
    session.choose(choices, "Pause")
    session.finish()
    assert provider.requests[-1] is refused
    assert not was_truncated(session)


def test_a_script_on_the_gateway_is_not_asked_and_can_detect_a_pause(host, task, provider):
    without_folds(host)
    provider.script(task.fill(), task.fill(talk=True))
    session = host.open()
    turn = ["--session-key", session.id, "--message", PROMPT, "--json"]
    result = session.gateway.sandbox.run("openclaw", "agent", *turn, check=False)
    assert any(map(markers, provider.tasks))
    assert not provider.summaries
    assert host.paused(result)
    assert json.loads(result.stdout)["summary"] == "aborted"
    assert "when_full" in session.notices()


# The user's own engine


def test_it_stands_in_front_of_the_users_engine(bare_host, task, provider):
    host = bare_host
    select_their_engine(host)
    before = host.settings()
    refused = host.sandbox.cli("install", host.name, check=False)
    assert refused.returncode == 1
    assert '"theirs" is still the context engine' in refused.stderr
    assert host.settings() == before

    host.install()
    provider.script(task.fill())
    session = host.open()
    session.turn(PROMPT, "Prune")
    assert_pruned(provider)
    assert "Assembled by their engine." in provider.tasks[-1].text("system")
    provider.script(task.fill())
    session.turn(GO_ON, "Compact")
    assert "Summarised their way." in provider.summaries[0].text()

    host.sandbox.cli("uninstall", host.name, "--yes")
    assert host.settings() == before


def test_an_engine_that_must_have_the_slot_keeps_it(bare_host):
    select_their_engine(bare_host, always=False)
    before = bare_host.settings()
    refused = bare_host.sandbox.cli("install", bare_host.name, "--yes", check=False)
    assert refused.returncode == 1
    assert '"theirs" stays the context engine' in refused.stderr
    assert bare_host.settings() == before


def test_the_memory_guidance_is_kept(bare_host, provider):
    """OpenClaw leaves it out for any engine but its own."""
    host = bare_host
    host.reconfigure("plugins", to={"allow": ["memory-core"]})
    host.open().turn(PROMPT)
    host.install()
    host.open().turn(PROMPT)
    native, ours = provider.tasks
    guidance = [line for line in native.text("system").splitlines() if "memory_" in line]
    assert "## Memory" in native.text("system")
    assert guidance
    assert all(line in ours.text("system") for line in guidance)
    assert set(ours.tools) == {*native.tools, "recall"}


# Who may see what


def test_two_sessions_stay_apart(host, task, provider):
    steps = read_some(host, task)
    private = task.read(host.chunk // 3)
    provider.script(task.reply(private), *steps, when="I am Ann.")
    provider.script(*steps, when="I am Bob.")
    ann, bob = host.open(), host.open()
    ann.send("I am Ann.")
    bob.send("I am Bob.")
    ann.finish()
    bob.finish()

    ann.command("/prune")
    bob.command("/prune undo")
    assert "no prune to undo" in bob.notices()
    word = needle(task.numbers[private.id])
    for name, session in (("Ann", ann), ("Bob", bob)):
        search = host.recall({"search": word})
        provider.script(search, when=f"I am {name}.")
        session.turn(GO_ON)
        last = provider.tasks[-1]
        assert (f"signed by {word}" in last.outputs[search.id]) == (session is ann)
        assert bool(set(markers(last)) - {search.id}) == (session is ann)


def test_a_question_holds_up_only_its_own_session(host, task, provider):
    waiting, choices = reach_question(host, task)
    provider.script(when="Hello.")
    assert host.open().turn("Hello.") == 0
    waiting.choose(choices, "Prune")
    waiting.finish()
    assert markers(provider.tasks[-1])


def test_no_marker_goes_to_an_agent_that_cannot_recall(host, task, provider):
    host.reconfigure("tools", "deny", to=["recall"])
    session = host.open()
    session.turn("Hello.")
    assert "does not allow the recall tool" in session.notices()
    provider.script(task.fill())
    session.turn(PROMPT)
    sent = len(provider.requests)
    session.command("/prune")
    session.turn(GO_ON)
    assert len(provider.requests) == sent
    assert not any(map(markers, provider.requests))


def test_an_incognito_session_never_reaches_the_archive(host, task, provider):
    key = host.gateway().client.call("sessions.create", incognito=True)["key"]
    provider.script(*read_some(host, task))
    session = host.open(resume=key)
    session.turn(PROMPT)
    session.command("/prune")
    session.command("/compact")
    assert "does not prune this session" in session.notices()
    assert provider.summaries
    assert needle(1) in provider.tasks[-1].text()
    assert "signed by" not in host.sandbox.cli("recall", "--search", needle(1), check=False).stdout
    assert not prunes_logged(host)


# Private interfaces


def test_without_the_loop_hook_it_prunes_on_overflow(host, task, provider):
    without_interface(host, "agent-core")
    provider.script(task.fill())
    session = host.open()
    assert session.turn(PROMPT, "Prune") == 1
    assert provider.refused
    assert_pruned(provider)
    assert_recalls(host, task, session)


def test_without_the_loop_hook_it_prunes_between_turns(host, task, provider):
    without_interface(host, "agent-core")
    provider.script(task.read_to(host.limit))
    session = host.open()
    session.send(PROMPT)
    # OpenClaw asks for a compaction soon after the turn. A new message would cancel that question.
    session.choose(until(session.wait, "the question after the turn"), "Prune")
    until(lambda: "threshold" in host.sandbox.cli("log").stdout, "the prune")
    assert session.turn(GO_ON) == 0
    assert not provider.refused
    assert_pruned(provider)
    assert compactions(session) == 0


def test_without_the_transcript_reader_it_neither_prunes_nor_summarises(host, task, provider):
    without_interface(host, "agent-sessions")
    provider.script(task.fill())
    session = host.open()
    session.turn(PROMPT)
    assert "does not let plugins read" in session.notices()
    assert not provider.summaries
    assert not any(map(markers, provider.requests))
    session.command("/compact")
    session.turn(GO_ON)
    assert SUMMARY in provider.tasks[-1].text()


# The question, where people meet it


def test_the_dialog_in_the_terminal(host, task, provider):
    provider.script(task.fill())
    session = host.open()
    address = ["--url", f"ws://127.0.0.1:{session.gateway.port}", "--token", TOKEN]
    terminal = Terminal(host.sandbox, "openclaw", "tui", *address, "--session", session.id)
    terminal.wait_for(r"connected \| idle")
    terminal.submit(PROMPT)
    assert_snapshot("openclaw", terminal.wait_for("Skip"), "Context full", "Skip")
    terminal.press("Enter")
    terminal.wait_for(rf"jev-prune: pruned[\s\S]*{DONE}")
    session.gateway.rest()
    assert_pruned(provider)


class Telegram(ThreadingHTTPServer):
    """As much of the Bot API as one private chat needs."""

    block_on_close = False
    person = {"id": 7, "is_bot": False, "first_name": "Ann"}  # noqa: RUF012

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            result = self.server.answer(self.path.rpartition("/")[2], json.loads(body or "{}"))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"ok": True, "result": result}).encode())

        do_GET = do_POST

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.sent, self._updates, self._news = [], [], threading.Condition()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        """The bot hangs up on its last poll."""

    def type(self, text):
        with self._news:
            number = len(self._updates) + 1
            self._updates.append({"update_id": number, "message": self._message(number, text)})
            self._news.notify_all()

    def answer(self, method, body):
        if method == "getMe":
            return {"id": 1, "is_bot": True, "first_name": "Bot", "username": "test_bot"}
        if method == "getUpdates":
            seen = max(body.get("offset", 1) - 1, 0)
            with self._news:
                self._news.wait_for(lambda: self._updates[seen:], timeout=1)
                return self._updates[seen:]
        if method in ("sendMessage", "editMessageText"):
            self.sent.append(body)
            return self._message(1000 + len(self.sent), body["text"])
        return True

    def wait_for(self, words):
        return until(lambda: [m for m in self.sent if words in m["text"]], lambda: self.sent)[0]

    def _message(self, number, text):
        chat = {"id": self.person["id"], "type": "private"}
        return {
            "message_id": number,
            "date": 2**31,
            "chat": chat,
            "from": self.person,
            "text": text,
        }


def test_the_question_in_a_chat_app(host, task, provider):
    telegram = host.sandbox.cleanup.enter_context(Telegram())
    host.sandbox.cleanup.callback(telegram.shutdown)
    channel = {"botToken": "1:dummy", "apiRoot": f"http://127.0.0.1:{telegram.server_port}"}
    host.reconfigure(
        "channels", "telegram", to=channel | {"dmPolicy": "allowlist", "allowFrom": ["7"]}
    )
    host.reconfigure("plugins", "allow", to=["jev-prune", "telegram"])
    gateway = host.gateway()
    host.sandbox.cleanup.callback(host.gateway)
    host.sandbox.cleanup.callback(host.reconfigure, "channels", to={})
    provider.script(task.fill())
    telegram.type(PROMPT)
    question = telegram.wait_for("Context is full")
    buttons = [row[0]["text"] for row in question["reply_markup"]["inline_keyboard"]]
    assert buttons[:3] == ["Prune", "Compact", "Pause"]
    telegram.type("prune")
    telegram.wait_for(DONE)
    gateway.rest()
    assert_pruned(provider)
