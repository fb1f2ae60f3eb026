"""OpenClaw: a real gateway, driven over the WebSocket protocol that its own clients use."""

import atexit
import contextlib
import functools
import json
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

from jev_prune.hosts import json5text
from tests.hosts.driver import Driver, Session
from tests.hosts.provider import Call
from tests.hosts.sandbox import JsonLines, Sandbox, kill, until

TOKEN = "dummy"
COMMENT = "// The user's own comment.\n"
ENV = dict.fromkeys(["NO_COLOR", "OPENCLAW_NO_RESPAWN", "OPENCLAW_NO_AUTO_UPDATE"], "1")
RELAY = """
const socket = new WebSocket(process.argv[1]);
socket.onmessage = ({ data }) => console.log(data);
socket.onclose = () => process.exit();
require("readline").createInterface({ input: process.stdin }).on("line", (l) => socket.send(l));
"""


class Client:
    def __init__(self, sandbox, port):
        self.events = []
        self._lines = JsonLines(sandbox, "node", "-e", RELAY, f"ws://127.0.0.1:{port}")
        self._lines.receive()
        client = {"id": "gateway-client", "mode": "backend", "version": "1", "platform": "test"}
        hello = {"minProtocol": 3, "maxProtocol": 9, "client": client, "role": "operator"}
        self.call("connect", **hello, scopes=["operator.admin"], auth={"token": TOKEN})

    def call(self, method, **params):
        request = uuid.uuid4().hex
        self._lines.send({"type": "req", "id": request, "method": method, "params": params})
        while (frame := self.receive()).get("id") != request:
            pass
        assert frame["ok"], f"{method}: {frame}"
        return frame["payload"]

    def close(self):
        self._lines.kill()

    def receive(self):
        frame = self._lines.receive()
        if frame["type"] == "event":
            self.events.append(frame)
        return frame


class Gateway:
    """One gateway serves a process's tests in turn, since starting it takes longer than they do.

    It is given each test's openclaw.json, as `jev-prune install` left it, and so loads that test's
    copy of the plugin, with its own Python, archive and provider.
    """

    def __init__(self):
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.sandbox = Sandbox(Path(folder.name), OpenClaw.programs())
        self.sandbox.env |= ENV
        self.port = reserve_port(self.sandbox)
        self._process = self._config = None
        atexit.register(folder.cleanup)
        atexit.register(self.sandbox.close)

    def serve(self, config):
        config = config | {"gateway": config["gateway"] | {"port": self.port}}
        config["logging"] = {"file": str(self.sandbox.root / "openclaw.log")}
        if self._process and config == self._config:
            return
        self._config = config
        before = self._process and self.client.call("config.get")["configRevisionHash"]
        staged = self.sandbox.write(self.sandbox.home / ".openclaw/next.json", config)
        staged.replace(staged.with_name("openclaw.json"))
        if self._process:
            until(lambda: self._has_moved_on(before), self.log)
        else:
            self._start()

    def _has_moved_on(self, before):
        now = self.client.call("config.get")
        return before != now["configRevisionHash"] == now["appliedConfigHash"]

    def _start(self):
        with (self.sandbox.root / "gateway.log").open("w") as log:
            output = {"stdout": log, "stderr": subprocess.STDOUT}
            self._process = self.sandbox.spawn("openclaw", "gateway", "run", **output)
        until(lambda: "] ready" in self.log() or self._process.poll() is not None, self.log)
        assert self._process.poll() is None, self.log()
        self.client = Client(self.sandbox, self.port)

    def rest(self):
        """A reply is shown before its run ends, and a run that is left over costs a restart."""
        until(lambda: not any(row.get("hasActiveRun") for row in self._rows()), self.log)

    def _rows(self):
        return self.client.call("sessions.list")["sessions"]

    def clear(self):
        """Leave nothing that could run on into the next test."""
        idle = False
        with contextlib.suppress(AssertionError, OSError):
            rows = self._rows() if self._process else []
            # A sub-agent's end starts another turn of its parent, a little later.
            idle = not any(row.get("hasActiveRun") or ":subagent:" in row["key"] for row in rows)
        if not idle:
            self.kill()
            shutil.rmtree(self.sandbox.home / ".openclaw")

    def kill(self):
        kill(self._process)
        self._process = None

    def log(self):
        return (self.sandbox.root / "gateway.log").read_text()


shared_gateway = functools.cache(Gateway)


def reserve_port(sandbox):
    """Bound but not listening: a gateway can share the port, and nobody else is given it."""
    held = sandbox.cleanup.enter_context(socket.socket())
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    return held.getsockname()[1]


class Chat(Session):
    """One conversation, as the Control UI would hold it."""

    def __init__(self, gateway, key):
        self.gateway, self.id = gateway, key
        self.client = Client(gateway.sandbox, gateway.port)
        self._runs = []
        self._question = self._queued = None

    def send(self, text):
        run = uuid.uuid4().hex
        self.client.call("chat.send", sessionKey=self.id, message=text, idempotencyKey=run)
        self._runs.append(run)

    def wait(self):
        def outcome():
            seen = len(self.client.events)
            for question in self.client.call("question.list")["questions"]:
                if question["sessionKey"] == self.id:
                    self._question = question["id"]
                    return [[option["label"] for option in question["questions"][0]["options"]]]
            if self._runs_have_ended():
                return self._answered() and not self.row().get("hasActiveRun") and [None]
            # Asking again and again would take the gateway's time from the turn.
            while not any(map(_is_news, self.client.events[seen:])):
                self.client.receive()
            return None

        return until(outcome, self.gateway.log)[0]

    def _runs_have_ended(self):
        chats = [event["payload"] for event in self.client.events if event["event"] == "chat"]
        ended = {chat["runId"] for chat in chats if chat["state"] in ("final", "error", "aborted")}
        return ended >= set(self._runs)

    def _answered(self):
        """A queued message's own run ends at once; the turn that takes it up comes later."""
        if not self._queued:
            return True
        after = json.dumps(self.history()).partition(self._queued)[2]
        return '"role": "assistant"' in after

    def row(self):
        """What OpenClaw's list of sessions says about this one."""
        rows = self.client.call("sessions.list")["sessions"]
        return next((row for row in rows if row["key"] == self.id), {})

    def answer(self, label):
        how = {"answers": {"answers": {"full": [label]}}} if label else {"cancel": True}
        self.client.call("question.resolve", id=self._question, **how)

    def queue(self, text):
        self._queued = text
        self.send(text)

    def command(self, text):
        self.turn(text)

    def switch_model(self, model):
        self.client.call("sessions.patch", key=self.id, model=f"mock/{model}")

    def history(self):
        return self.client.call("chat.history", sessionKey=self.id, limit=1000)["messages"]

    def notices(self):
        shown = [m for m in self.history() if m.get("provider") == "openclaw"]
        return "\n".join(block["text"] for message in shown for block in message["content"])

    def close(self):
        self.client.close()

    def kill(self):
        """The gateway outlives its clients. test_openclaw.py kills the gateway itself."""
        self.client.close()


def _is_news(event):
    """The gateway ticks every few seconds, so a wait for news always ends."""
    return event["event"] in ("question.requested", "chat", "tick")


class OpenClaw(Driver):
    name = "openclaw"
    npm = ("openclaw@2026.9.6",)
    window, limit = 40_000, 30_000
    chunk = 15_000

    def configure(self):
        self.file = self.sandbox.home / ".openclaw/openclaw.json"
        self.sandbox.env |= ENV | {"OPENCLAW_CONFIG_PATH": str(self.file)}
        sizes = {self.model: self.window, self.large_model: self.large_window}
        models = [
            {"id": name, "name": name, "contextWindow": size, "maxTokens": 4000}
            | {"input": ["text", "image"], "compat": {"supportsUsageInStreaming": True}}
            for name, size in sizes.items()
        ]
        mock = {
            "baseUrl": f"{self.provider.url}/v1",
            "apiKey": "dummy",
            "api": "openai-completions",
        }
        config = {
            "update": {"checkOnStart": False},
            "telemetry": {"enabled": False},
            "discovery": {"mdns": {"mode": "off"}},
            "logging": {"file": str(self.sandbox.root / "openclaw.log")},
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": reserve_port(self.sandbox),
                "auth": {"mode": "token", "token": TOKEN},
                "controlUi": {"enabled": False},
            },
            "models": {
                "mode": "replace",
                "catalogRefresh": {"enabled": False},
                "providers": {"mock": mock | {"models": models}},
            },
            "agents": {
                "defaults": {
                    "workspace": str(self.sandbox.project),
                    "skipBootstrap": True,
                    "model": {"primary": f"mock/{self.model}"},
                    "heartbeat": {"every": "0m"},
                    "compaction": {
                        # By default it spares 20,000 tokens and three turns: all that a test has.
                        "keepRecentTokens": 2000,
                        "recentTurnsPreserve": 0,
                        # The scripted summary lacks the headings that this asks for.
                        "qualityGuard": {"enabled": False},
                    },
                }
            },
            "skills": {"allowBundled": ["none"], "workshop": {"autonomous": {"mode": "off"}}},
            "cron": {"enabled": False},
            "tools": {"profile": "coding"},
            "plugins": {"allow": ["llm-task"], "slots": {"memory": "none"}},
        }
        self.sandbox.write(self.file, COMMENT + json.dumps(config, indent=2))

    def settings(self):
        return self.file.read_text()

    def gateway(self):
        gateway = shared_gateway()
        if seconds := self.sandbox.env.get("JEV_PRUNE_BRIDGE_TIMEOUT"):
            # To give the gateway another environment, and take it back, would cost two starts.
            self.edit_plugin("bridge.mjs", "process.env.JEV_PRUNE_BRIDGE_TIMEOUT", seconds)
        gateway.serve(self.config())
        self.sandbox.cleanup.callback(gateway.clear)
        return gateway

    def edit_plugin(self, name, old, new):
        file = self.sandbox.state / "plugins/openclaw" / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def config(self):
        return json.loads(self.settings().removeprefix(COMMENT))

    def reconfigure(self, *keys, to):
        """Change a setting, as the user would."""
        self.file.write_text(json5text.put(self.settings(), keys, to))

    def use_messages_api(self):
        """Speak Anthropic's format, with a model that thinks before each call."""
        self.thinking = True
        mock = ("models", "providers", "mock")
        self.reconfigure(*mock, "api", to="anthropic-messages")
        self.reconfigure(*mock, "baseUrl", to=self.provider.url)
        # OpenClaw keeps the prefix stable only for models that it knows to need that.
        self.reconfigure(*mock, "models", 0, "id", to="claude-opus-5-5")
        self.reconfigure("agents", "defaults", "model", "primary", to="mock/claude-opus-5-5")
        self.reconfigure(*mock, "models", 0, "reasoning", to=True)
        self.reconfigure("agents", "defaults", "thinkingDefault", to="low")

    def classify(self, request):
        if request.tools:
            return "task"
        return "summary" if "summar" in request.text("system").lower() else "aside"

    def open(self, resume=None, fork=False, model=None):
        gateway, key = self.gateway(), resume or f"agent:main:{uuid.uuid4().hex}"
        if fork:
            key = gateway.client.call("sessions.create", parentSessionKey=key, fork=True)["key"]
        session = Chat(gateway, key)
        self.sandbox.cleanup.callback(session.close)
        if model:
            session.switch_model(model)
        return session

    def headless(self, prompt):
        turn = ["--session-key", f"agent:main:{uuid.uuid4().hex}", "--message", prompt]
        return self.sandbox.run("openclaw", "agent", "--local", *turn, check=False)

    def prefix(self, request):
        """OpenClaw itself ends each request with a note on running processes, and then drops it."""
        *earlier, last = request.prefix
        return earlier if "BEGIN_OPENCLAW_INTERNAL_CONTEXT" in last else request.prefix

    def read(self, path):
        return Call("read", {"path": str(path)})

    def recall(self, arguments):
        return Call("recall", arguments)

    def write(self, path, content):
        return Call("write", {"path": str(path), "content": content})

    def rewind(self, session, text):
        said = [m for m in session.history() if m["role"] == "user" and text in json.dumps(m)]
        entry = said[-1]["__openclaw"]["id"]
        session.client.call("sessions.rewind", sessionKey=session.id, entryId=entry)
        return session

    def forbidden(self, path):
        self.reconfigure("tools", "exec", to={"mode": "deny"})
        return Call("exec", {"command": f"touch {path}"})

    def delegate(self, prompt):
        return Call("tool_call", {"id": "sessions_spawn", "args": {"task": prompt}})


DRIVERS = [OpenClaw]
