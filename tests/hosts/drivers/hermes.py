"""Hermes Agent, driven through the JSON-RPC server behind its TUI and desktop app."""

import itertools
import json
import textwrap
import time
from pathlib import Path

import yaml

from tests.hosts.driver import Driver, Session
from tests.hosts.provider import Call
from tests.hosts.sandbox import CACHE, JsonLines, until

PYTHON = CACHE / "hermes/bin/python"


class Rpc(Session):
    def __init__(self, host, resume=None, fork=False, model=None):
        self._host = host
        self._hermes = JsonLines(host.sandbox, PYTHON, "-m", "tui_gateway.entry")
        self._ids = itertools.count()
        self._stops, self._question, self._shown = [], None, []
        self.live = None
        if resume:
            self._enter(self.request("session.resume", session_id=resume))
        else:
            self._enter(self.request("session.create", cwd=str(host.sandbox.project)))
        if fork:
            self._enter(self.request("session.branch"))
        if model:
            self.switch_model(model)

    def _enter(self, opened):
        self.live = opened["session_id"]

    @property
    def id(self):
        listed = self.request("session.active_list")["sessions"]
        return next(session["session_key"] for session in listed if session["id"] == self.live)

    def _receive(self):
        message = self._hermes.receive()
        event = message.get("params", {})
        kind, payload = event.get("type"), event.get("payload") or {}
        has_failed = payload.get("status") in ("interrupted", "error")
        if kind in ("status.update", "review.summary") or has_failed:
            self._shown.append(payload.get("text") or "")
        assert kind != "error", payload
        if kind in ("clarify.request", "message.complete") and event["session_id"] == self.live:
            self._stops.append(payload)
        return message

    def request(self, method, **params):
        number = next(self._ids)
        params = {"session_id": self.live, **params}
        self._hermes.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        while (message := self._receive()).get("id") != number:
            pass
        assert "error" not in message, message
        return message["result"]

    def _settle(self):
        """A turn is reported complete a moment before the session is free."""
        until(lambda: "Agent Running: No" in self.request("session.status")["output"], "rest")

    def send(self, text):
        self.request("prompt.submit", text=text)

    def wait(self):
        while not self._stops:
            self._receive()
        self._question = self._stops.pop(0)
        return self._question.get("choices")

    def answer(self, label):
        self.request("clarify.respond", request_id=self._question["request_id"], answer=label or "")

    def queue(self, text):
        assert self.request("prompt.submit", text=text)["status"] == "queued"

    def command(self, text):
        self._settle()
        if text == "/compact":
            self.request("session.compress")
        else:
            self._shown.append(self.request("slash.exec", command=text)["output"])

    def rewind(self):
        self._settle()
        assert self.request("session.undo")["removed"]

    def switch_model(self, model):
        self._settle()
        self.request("config.set", key="model", value=f"{model} --session")

    def notices(self):
        return "\n".join(self._shown)

    def close(self):
        self._settle()
        self._hermes.close()

    def kill(self):
        self._hermes.kill()


class Hermes(Driver):
    name = "hermes"
    pip = ("hermes-agent[anthropic,acp]==0.19.0",)
    window, limit = 64_000, 54_400
    api, route = "chat_completions", "/v1"

    def configure(self):
        self.home = self.sandbox.home / ".hermes"
        self.config = self.home / "config.yaml"
        self.sandbox.write(self.home / ".update_check", {"ts": time.time(), "behind": 0})
        # Hermes would load every root certificate for each request, which takes half of its time.
        self.sandbox.env["SSL_CERT_DIR"] = str(self.sandbox.root / "tmp")
        self.set()

    def set(self, **sections):
        """Write config.yaml afresh. Call it before `install`."""
        windows = {self.model: self.window, self.large_model: self.large_window}
        provider = {
            "name": "scripted",
            "base_url": self.provider.url + self.route,
            "api_key": "dummy",
            "api_mode": self.api,
            "models": {model: {"context_length": size} for model, size in windows.items()},
        }
        tools = ["file", "delegation"]
        config = {
            "model": {"provider": "custom:scripted", "default": self.model, "max_tokens": None},
            "custom_providers": [provider],
            "model_catalog": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            "auxiliary": {"title_generation": {"enabled": False}},
            "agent": {"max_turns": 1000, "environment_probe": False},
            # By default a summary also keeps the first output, which a scenario must search for.
            "compression": {"protect_first_n": 1},
            "display": {"busy_input_mode": "queue"},
            "platform_toolsets": {"cli": tools, "irc": list(tools)},
        }
        for name, values in sections.items():
            config[name] = config.get(name, {}) | values
        self.sandbox.write(self.config, "# My settings\n" + yaml.safe_dump(config))

    def settings(self):
        return self.config.read_bytes(), list(self.home.glob("plugins/*"))

    def classify(self, request):
        return "summary" if "You are a summarization agent" in request.text() else "task"

    def open(self, resume=None, fork=False, model=None):
        return Rpc(self, resume, fork, model)

    def headless(self, prompt, *options):
        return self.sandbox.run("hermes", "chat", "-Q", *options, "-q", prompt, check=False)

    def read(self, path):
        return Call("read_file", {"path": str(path), "limit": 2000})

    def recall(self, arguments):
        """Hermes wraps a file in one line of JSON, so its markers give characters."""
        if "lines" in arguments:
            first, last = (int(line) * 74 for line in arguments["lines"].split("-"))
            arguments = {"id": arguments["id"], "chars": f"{max(1, first - 2000)}-{last + 2000}"}
        return Call("recall", arguments)

    def write(self, path, content):
        return Call("write_file", {"path": str(path), "content": content})

    def rewind(self, session, text):
        session.rewind()
        return session

    def plugin(self, name, source):
        """Before `install`: a plugin of the user's own."""
        self.sandbox.write(self.home / f"plugins/{name}/plugin.yaml", f"name: {name}\n")
        self.sandbox.write(self.home / f"plugins/{name}/__init__.py", textwrap.dedent(source))
        config = yaml.safe_load(self.config.read_text())
        config.setdefault("plugins", {}).setdefault("enabled", []).append(name)
        self.config.write_text(yaml.safe_dump(config))

    def forbidden(self, path):
        refusal = json.dumps({"action": "block", "message": "Blocked by user"})
        hook = f"lambda tool_name, **_: {refusal} if tool_name == 'write_file' else None"
        self.plugin("guard", f"def register(ctx): ctx.register_hook('pre_tool_call', {hook})")
        return Call("write_file", {"path": str(path), "content": "changed"})

    def delegate(self, prompt):
        return Call("delegate_task", {"goal": prompt})


class LaterHermes(Hermes):
    """0.19.0 behind a fake of the interface that Hermes has in its repository."""

    def set(self, **sections):
        super().set(**sections)
        self.plugin("later", Path(__file__).with_name("_later_hermes.py").read_text())

    def events(self):
        """What the fake has seen the engine do."""
        return set((self.home / "plugins/later/events").read_text().splitlines())


DRIVERS = [Hermes]
