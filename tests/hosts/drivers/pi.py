"""Pi, driven through its RPC mode."""

import itertools
import shutil

from tests.hosts.driver import Driver, Session
from tests.hosts.provider import Call
from tests.hosts.sandbox import CACHE, JsonLines

PACKAGE = "@earendil-works/pi-coding-agent"
PERMISSIONS = """export default (pi) => pi.on("tool_call", ({ toolName }) =>
  toolName === "write" ? { block: true, reason: "Blocked by user" } : undefined);
"""


class Rpc(Session):
    def __init__(self, sandbox, *args):
        self._pi = JsonLines(sandbox, "pi", "--mode", "rpc", *args)
        self._ids = itertools.count()
        self._stops, self._question = [], None
        self.events = []
        self.file = self.request("get_state")["sessionFile"]
        self.id = self.file

    def _receive(self):
        event = self._pi.receive()
        self.events.append(event)
        assert event["type"] != "extension_error", event
        if event["type"] == "agent_settled" or event.get("method") == "select":
            self._stops.append(event)
        return event

    def request(self, kind, **fields):
        number = str(next(self._ids))
        self._pi.send({"id": number, "type": kind, **fields})
        while (event := self._receive())["type"] != "response" or event.get("id") != number:
            pass
        assert event["success"], event
        return event.get("data")

    def send(self, text):
        self._pi.send({"type": "prompt", "message": text})

    def wait(self):
        while not self._stops:
            event = self._receive()
            assert event.get("success", True) or event["type"] != "response", event
        self._question = self._stops.pop(0)
        return self._question.get("options")

    def answer(self, label):
        answer = {"cancelled": True} if label is None else {"value": label}
        self._pi.send({"type": "extension_ui_response", "id": self._question["id"], **answer})

    def queue(self, text):
        self.request("steer", message=text)

    def command(self, text):
        if text == "/compact":
            self.request("compact")
        else:
            self.request("prompt", message=text)

    def switch_model(self, model):
        self.request("set_model", provider="scripted", modelId=model)

    def notices(self):
        return "\n".join(e["message"] for e in self.events if e.get("method") == "notify")

    def close(self):
        self._pi.close()

    def kill(self):
        self._pi.kill()


class Pi(Driver):
    name = "pi"
    npm = (f"{PACKAGE}@1.11.0",)
    limit = Driver.window - 16_384
    api, route = "openai-completions", "/v1"

    def configure(self):
        self.agent = self.sandbox.home / ".pi/agent"
        self.sandbox.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
        windows = {self.model: self.window, self.large_model: self.large_window}
        common = {"maxTokens": 4000, "reasoning": self.thinking, "input": ["text", "image"]}
        common["cost"] = {"input": 1, "output": 0, "cacheRead": 0, "cacheWrite": 0}
        models = [
            {"id": model, "contextWindow": window, **common} for model, window in windows.items()
        ]
        url = self.provider.url + self.route
        scripted = {"baseUrl": url, "api": self.api, "apiKey": "dummy", "models": models}
        self.sandbox.write(self.agent / "models.json", {"providers": {"scripted": scripted}})
        self.set()

    def set(self, **settings):
        defaults = {"defaultProvider": "scripted", "defaultModel": self.model}
        self.sandbox.write(self.agent / "settings.json", defaults | settings)

    def settings(self):
        return (self.agent / "settings.json").read_bytes(), list(self.agent.glob("extensions/*"))

    def classify(self, request):
        return "summary" if "context summarization assistant" in request.text("system") else "task"

    def open(self, resume=None, fork=False, model=None, options=()):
        session = ["--fork" if fork else "--session", resume] if resume else []
        return Rpc(self.sandbox, "--model", f"scripted/{model or self.model}", *session, *options)

    def headless(self, prompt, *options):
        return self.sandbox.run("pi", *options, "-p", prompt, check=False)

    def read(self, path):
        return Call("read", {"path": str(path)})

    def recall(self, arguments):
        return Call("recall", arguments)

    def write(self, path, content):
        return Call("write", {"path": str(path), "content": content})

    def rewind(self, session, text):
        """RPC has no /tree, but its fork goes back to a message in the same way."""
        messages = session.request("get_fork_messages")["messages"]
        [*_, entry] = (message["entryId"] for message in messages if message["text"] == text)
        session.request("fork", entryId=entry)
        return session

    def forbidden(self, path):
        """Pi leaves permissions to extensions."""
        self.sandbox.write(self.agent / "extensions/permissions.js", PERMISSIONS)
        return Call("write", {"path": str(path), "content": "changed"})

    def delegate(self, prompt):
        """Pi leaves sub-agents to extensions too. This is the one that it ships as an example."""
        example = CACHE / "pi/node_modules" / PACKAGE / "examples/extensions/subagent"
        shutil.copytree(example, self.agent / "extensions/subagent")
        worker = "---\nname: worker\ndescription: Reads logs\n---\nYou read logs.\n"
        self.sandbox.write(self.agent / "agents/worker.md", worker)
        return Call("subagent", {"agent": "worker", "task": prompt})


DRIVERS = [Pi]
