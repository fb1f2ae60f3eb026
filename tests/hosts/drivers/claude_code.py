"""Claude Code, driven as its SDK drives it: JSON lines, with questions as permission prompts."""

import json
import re
import uuid

from tests.hosts.driver import Driver, Session
from tests.hosts.provider import DONE, Call
from tests.hosts.sandbox import JsonLines
from tests.hosts.task import PROMPT, markers

KEY = "dummy-key-for-the-scripted-provider"
STREAM = ("--print", "--verbose", "--output-format", "stream-json")


class ClaudeSession(Session):
    def __init__(self, sandbox, *options):
        options = ("--input-format", "stream-json", "--permission-prompt-tool", "stdio", *options)
        self.program = JsonLines(sandbox, "claude", *STREAM, *options)
        self.events = []
        self._question = None

    @property
    def results(self):
        return [event for event in self.events if event["type"] == "result"]

    def _receive(self):
        event = self.program.receive()
        self.events.append(event)
        if event.get("subtype") == "init":
            self.id = event["session_id"]
        return event

    def _control(self, **request):
        """Input is read in order, so the answer also shows that all before it has been taken."""
        ticket = str(uuid.uuid4())
        self.program.send({"type": "control_request", "request_id": ticket, "request": request})
        while (response := self._receive().get("response", {})).get("request_id") != ticket:
            pass
        assert response["subtype"] == "success", response

    def _respond(self, event, **response):
        outer = {"subtype": "success", "request_id": event["request_id"], "response": response}
        self.program.send({"type": "control_response", "response": outer})

    def send(self, text):
        self.program.send({"type": "user", "message": {"role": "user", "content": text}})

    def wait(self):
        while (event := self._receive())["type"] != "result":
            if event["type"] != "control_request":
                continue
            if event["request"]["tool_name"] != "AskUserQuestion":
                self._respond(event, behavior="deny", message="The user refused this action.")
                continue
            self._question = event
            [question] = event["request"]["input"]["questions"]
            return [option["label"] for option in question["options"]]
        return None

    def answer(self, label):
        if label is None:
            return self._respond(self._question, behavior="deny", message="Dismissed.")
        asked = self._question["request"]["input"]
        answers = {asked["questions"][0]["question"]: label}
        return self._respond(
            self._question, behavior="allow", updatedInput=asked | {"answers": answers}
        )

    def queue(self, text):
        self.send(text)
        self._control(subtype="mcp_status")

    def command(self, text):
        self.turn(text)
        # A change is applied by a /compact of the plugin's own, which has a result too.
        if re.match(r"jev-prune: (pruned|undid) ", self.results[-1]["result"]):
            self.finish()

    def switch_model(self, model):
        self._control(subtype="set_model", model=model)

    def notices(self):
        shown = (
            e.get("text") if e.get("subtype") == "ui_log" else e.get("result") for e in self.events
        )
        return "\n".join(text for text in shown if text and text != DONE)

    def close(self):
        self.program.close()

    def kill(self):
        self.program.kill()


class ClaudeCode(Driver):
    name = "claude-code"
    npm = ("@anthropic-ai/claude-code@2.1.358",)
    model, window, limit = "claude-sonnet-5-6", 100_000, 67_000
    large_model, large_window = "claude-opus-5-6", 1_000_000
    chunk = 16_000
    bytes_per_token = 2.6
    thinking = True
    permissions = ()

    def configure(self):
        self.config = self.sandbox.home / ".claude"
        self.sandbox.env |= {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.provider.url,
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(self.window),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            # Or the terminal interface clones a marketplace, over SSH and so past the proxy.
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "GIT_ALLOW_PROTOCOL": "file",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }
        self.set()
        first_run_done = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []},
            "projects": {str(self.sandbox.project): {"hasTrustDialogAccepted": True}},
        }
        self.sandbox.write(self.sandbox.home / ".claude.json", first_run_done)

    def set(self, **settings):
        usual = {"model": self.model, "permissions": {"defaultMode": "default"}}
        self.sandbox.write(self.config / "settings.json", usual | settings)

    def settings(self):
        plugins = sorted(path.name for path in self.config.glob("skills/*"))
        return (self.config / "settings.json").read_bytes(), plugins

    def classify(self, request):
        if "CRITICAL: Respond with TEXT ONLY" in request.text("user", "system", "output"):
            return "summary"
        is_suggestion = "[SUGGESTION MODE" in request.text("user")
        return "task" if request.tools and not is_suggestion else "aside"

    def open(self, resume=None, fork=False, model=None):
        options = ["--model", model or self.model, *self.permissions]
        options += ["--resume", resume] if resume else []
        return ClaudeSession(self.sandbox, *options, *(["--fork-session"] if fork else []))

    def headless(self, prompt, *options):
        return self.sandbox.run(
            "claude", *STREAM, *self.permissions, *options, check=False, stdin=prompt
        )

    def paused(self, result):
        events = map(json.loads, result.stdout.splitlines())
        return any(event.get("terminal_reason") == "aborted_streaming" for event in events)

    def read(self, path):
        return Call("Read", {"file_path": str(path)})

    def recall(self, arguments):
        return Call("mcp__jev-prune__recall", arguments)

    def write(self, path, content):
        self.permissions = ("--permission-mode", "acceptEdits")
        return Call("Write", {"file_path": str(path), "content": content})

    def rewind(self, session, text):
        session.close()
        [transcript] = self.config.glob(f"projects/*/{session.id}.jsonl")
        rows = [json.loads(line) for line in transcript.read_text().splitlines()]
        at = max(n for n, row in enumerate(rows) if row.get("message", {}).get("content") == text)
        reply = next(row for row in reversed(rows[:at]) if row["type"] == "assistant")
        options = ("--resume", session.id, "--resume-session-at", reply["uuid"])
        return ClaudeSession(self.sandbox, "--model", self.model, *self.permissions, *options)

    def forbidden(self, path):
        return Call("Write", {"file_path": str(path), "content": "0"})

    def delegate(self, prompt, kind="general-purpose"):
        return Call("Agent", {"description": "Errand", "prompt": prompt, "subagent_type": kind})

    def instead_of_smaller_model(self, host, task, provider):
        """The same scenario at the models' own windows: a lowered one would hold for both."""
        from tests.hosts.test_scenarios import test_smaller_model

        del self.sandbox.env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"]
        self.model, self.window, self.chunk = "claude-sonnet-4-6", 200_000, 40_000
        self.thinking = False  # This model's thinking is not bound, but the provider's all is.
        provider.window = self.window
        test_smaller_model(host, task, provider)

    def instead_of_manual_prune_and_undo(self, host, task, provider):
        """The host shows the model the name of every command that was run, but not our report."""
        provider.script(*(task.reply(task.read(self.chunk // 3)) for _ in range(6)))
        session = self.open()
        session.turn(PROMPT)
        whole = provider.tasks[-1]

        session.command("/prune")
        report = session.results[1]["result"].removeprefix("jev-prune: ")
        assert provider.tasks[-1] is whole
        session.turn("Go on.")
        pruned = provider.tasks[-1]
        assert markers(pruned)
        assert pruned.tokens < whole.tokens
        assert report not in pruned.text()

        session.command("/prune undo")
        assert provider.tasks[-1] is pruned
        session.turn("Go on.")
        assert provider.tasks[-1].outputs == whole.outputs
        assert not provider.summaries
        assert not provider.refused


DRIVERS = [ClaudeCode]
