"""OpenCode 1 and 2, through `opencode serve`. The driver stands in for the terminal plugin."""

import base64
import http.client
import json
import os
import queue
import re
import signal
import subprocess
import threading
from pathlib import Path

from tests.hosts.driver import Driver, Session
from tests.hosts.provider import SUMMARY, Call
from tests.hosts.sandbox import CACHE, DEADLINE, kill, until

PREFIX = "jev-prune "
ABORTED = "MessageAbortedError"
PASSWORD = "dummy"


class Served(Session):
    """What the two versions' servers have in common."""

    def __init__(self, host, terminal, options):
        self.terminal = terminal
        """Whether to tell the plugin that someone is there."""
        self.events = []
        self._provider = host.provider
        self._stops, self._asked = queue.Queue(), set()
        self._follows = False
        self.log = host.sandbox.root / f"serve{len(list(host.sandbox.root.glob('serve*')))}.log"
        with self.log.open("w") as log:
            command = ["opencode", "serve", "--hostname", "127.0.0.1", "--port", "0", *options]
            output = {"stdout": log, "stderr": subprocess.STDOUT}
            env = {"OPENCODE_SERVER_PASSWORD": PASSWORD}
            self.process = host.sandbox.spawn(*command, env=env, **output)
        listening = until(
            lambda: re.search(r"listening on http://127.0.0.1:(\d+)\n", self.log.read_text()),
            self.log.read_text,
        )
        self.port = int(listening[1])

    def _subscribe(self, path):
        stream = self._call("GET", path)
        threading.Thread(target=self._listen, args=(stream,), daemon=True).start()
        until(lambda: self.events, "the event stream")
        if self.terminal:
            self.tell(kind="here")

    def _call(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        data = None if method == "GET" else json.dumps(body or {})
        login = base64.b64encode(f"opencode:{PASSWORD}".encode()).decode()
        headers = {"Content-Type": "application/json", "Connection": "close"}
        connection.request(method, path, data, headers | {"Authorization": f"Basic {login}"})
        return connection.getresponse()

    def request(self, method, path, body=None, check=True):
        with self._call(method, path, body) as response:
            data = response.read()
        assert response.status < 300 or not check, (path, data, self.log.read_text())
        return json.loads(data or "null")

    def post(self, action, body=None, **options):
        return self.request("POST", f"/session/{self.id}/{action}", body, **options)

    def _listen(self, stream):
        try:
            with stream:
                for line in stream:
                    if line.startswith(b"data:"):
                        self._receive(json.loads(line[5:]))
        except (OSError, ValueError, http.client.HTTPException):
            pass  # The server was ended.
        self._stops.put("gone")

    def _hear(self, message):
        if message["kind"] == "ask":
            self.tell(kind="heard", id=message["id"])
            if message["id"] not in self._asked:
                self._asked.add(message["id"])
                self._stops.put(message)

    def send(self, text):
        self.queue(text)

    def _next_stop(self):
        """A long turn is not stuck as long as it sends requests."""
        while True:
            sent = len(self._provider.requests)
            try:
                return self._stops.get(timeout=DEADLINE)
            except queue.Empty:
                assert len(self._provider.requests) > sent, self.log.read_text()

    def wait(self):
        while True:
            self._question = self._next_stop()
            assert self._question != "gone", self.log.read_text()
            if self._question:
                return self._question["choices"]
            if self._has_ended():
                return None

    def answer(self, label):
        self._follows = label == "Compact"
        self.tell(kind="answer", id=self._question["id"], label=label)

    def kill_bridge(self):
        """End the Python that this server started, which is its only child."""
        tasks = Path(f"/proc/{self.process.pid}/task")
        [child] = [pid for file in tasks.glob("*/children") for pid in file.read_text().split()]
        os.kill(int(child), signal.SIGKILL)

    def close(self):
        self.process.terminate()
        self.process.wait(DEADLINE)

    def kill(self):
        kill(self.process)


class Server(Served):
    def __init__(self, host, resume=None, fork=False, model=None, terminal=True, options=()):
        super().__init__(host, terminal, options)
        self.model, self.agent = model or host.model, "build"
        self.id = resume
        if fork or not resume:
            self.id = self.request("POST", f"/session/{resume}/fork" if fork else "/session")["id"]
        self._subscribe("/event")

    def tell(self, **message):
        properties = {"command": PREFIX + json.dumps(message)}
        self.request(
            "POST", "/tui/publish", {"type": "tui.command.execute", "properties": properties}
        )

    def _receive(self, event):
        self.events.append(event)
        kind, about = event["type"], event["properties"]
        if kind == "tui.command.execute" and self.terminal:
            self._hear(json.loads(about["command"].removeprefix(PREFIX)))
        elif about.get("sessionID") != self.id:
            return
        elif kind == "session.idle":
            self._stops.put(None)

    def messages(self):
        return self.request("GET", f"/session/{self.id}/message")

    def _prompt(self, text):
        model = {"providerID": "scripted", "modelID": self.model}
        return {"model": model, "agent": self.agent, "parts": [{"type": "text", "text": text}]}

    def _has_ended(self):
        """The session is also idle for a moment after an overflow, and before a compaction."""
        before = self.messages()[-1]["info"]
        if self.id in self.request("GET", "/session/status"):
            return False
        error = before.get("error", {}).get("name")
        passing = error == "ContextOverflowError" or (self._follows and error == ABORTED)
        ended = before["time"].get("completed") and before.get("finish") != "tool-calls"
        return bool(ended) and not passing and self.messages()[-1]["info"] == before

    def queue(self, text):
        seen = len(self.events)
        self.post("prompt_async", self._prompt(text))
        until(
            lambda: any(
                event["properties"].get("part", {}).get("text") == text
                for event in self.events[seen:]
            ),
            "the message to be stored",
        )

    def command(self, text):
        name, _, arguments = text.removeprefix("/").partition(" ")
        if name == "compact":
            self.post("summarize", {"providerID": "scripted", "modelID": self.model})
        else:
            self.post("command", {"command": name, "arguments": arguments}, check=False)

    def switch_model(self, model):
        self.model = model

    def notices(self):
        mark = f"mark {len(self.events)}"
        self.request("POST", "/tui/show-toast", {"message": mark, "variant": "info"})
        until(lambda: any(e["properties"].get("message") == mark for e in self.events[:]))
        return "\n".join(
            str(event["properties"])
            for event in self.events[:]
            if event["type"] in ("tui.toast.show", "session.error")
            or '"kind":"report"' in event["properties"].get("command", "")
        )

    def revert(self, text):
        said = [m for m in self.messages() if any(p.get("text") == text for p in m["parts"])]
        self.post("revert", {"messageID": said[-1]["info"]["id"]})


class Server2(Served):
    def __init__(self, host, resume=None, fork=False, model=None, terminal=True, options=()):
        super().__init__(host, terminal, options)
        self.id = resume
        if fork or not resume:
            self.id = self.request("POST", f"/session/{resume}/fork" if fork else "/session")["id"]
        self._subscribe("/event")
        self.switch_model(model or host.model)

    def _call(self, method, path, body=None):
        return super()._call(method, f"/api{path}", body)

    def request(self, method, path, body=None, check=True):
        reply = super().request(method, path, body, check)
        return reply and reply.get("data", reply)

    def tell(self, **message):
        # Without the plugin there is nobody to hear it.
        self.request("POST", "/rpc/jev-prune/tell", {"input": message}, check=False)

    def _receive(self, event):
        self.events.append(event)
        kind, about = event["type"], event["data"]
        if kind == "rpc.jev-prune.told" and self.terminal:
            if about["kind"] == "who" and about["session"] == self.id:
                self.tell(kind="here", session=self.id)
            self._hear(about)
        elif about.get("sessionID") == self.id and kind.startswith("session.execution."):
            self._stops.put(None)

    def messages(self):
        return self.request("GET", f"/session/{self.id}/context")

    def _has_ended(self):
        """The session is also idle for a moment after an overflow, and before a compaction."""
        if self.request("GET", f"/session/{self.id}/inbox"):
            return False
        last = self.messages()[-1]
        if last["type"] != "idle" or self.id in self.request("GET", "/session/active"):
            return False
        if "context" in last.get("error", {}).get("message", "").partition("jev-prune")[0]:
            return False
        return not (self._follows and last["outcome"] == "interrupted")

    def queue(self, text):
        self.post("prompt", {"text": text})

    def command(self, text):
        name, _, arguments = text.removeprefix("/").partition(" ")
        if name == "compact":
            self.post("compact")
            self.finish()
        else:
            self.post("command", {"name": name, "text": arguments})

    def switch_model(self, model):
        self.post("model", {"model": {"providerID": "scripted", "id": model}})

    def notices(self):
        mark = f"mark {len(self.events)}"
        self.request("PATCH", f"/session/{self.id}", {"title": mark})
        until(lambda: any(event["data"].get("title") == mark for event in self.events[:]))
        shown = [event["data"] for event in self.events[:]]
        reports = [about["text"] for about in shown if about.get("kind") == "report"]
        errors = [about["error"]["message"] for about in shown if "error" in about]
        return "\n".join(reports + errors)

    def revert(self, text):
        said = [m for m in self.messages() if m["type"] == "user" and m["text"] == text]
        self.post("revert/stage", {"messageID": said[-1]["id"]})


class OpenCode(Driver):
    name = "opencode"
    npm = ("opencode-ai@1.19.5",)
    chunk = 30_000
    package = "@ai-sdk/openai-compatible"

    def configure(self):
        self.config = self.sandbox.home / ".config/opencode"
        off = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"]
        self.sandbox.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in off}
        # Reading the built-in catalogue of models would take a good part of each start.
        catalogue = self.sandbox.write(self.sandbox.root / "models.json", {})
        self.sandbox.env["OPENCODE_MODELS_PATH"] = str(catalogue)
        # No process here lives long enough for Bun's optimising compilers to pay.
        self.sandbox.env["BUN_JSC_useDFGJIT"] = "0"
        self.sandbox.write(self.config / "tui.json", '{\n  // Mine.\n  "scroll_speed": 2\n}\n')
        self.set()

    def set(self, **settings):
        windows = {self.model: self.window, self.large_model: self.large_window}
        models = {
            model: {
                "limit": {"context": window, "output": self.window - self.limit},
                "modalities": {"input": ["text", "image"], "output": ["text"]},
            }
            for model, window in windows.items()
        }
        options = {"baseURL": f"{self.provider.url}/v1", "apiKey": "dummy"}
        defaults = {
            "$schema": "https://opencode.ai/config.json",
            "model": f"scripted/{self.model}",
            "enabled_providers": ["scripted"],
            "share": "disabled",
            "provider": {"scripted": {"npm": self.package, "options": options, "models": models}},
        }
        self.sandbox.write(self.config / "opencode.json", defaults | settings)

    def settings(self):
        files = [*self.config.glob("opencode.json*"), *self.config.glob("tui.json*")]
        plugins = [*self.config.glob("plugins"), *self.config.glob("jev-prune")]
        return {file.name: file.read_bytes() for file in files}, plugins

    def classify(self, request):
        if request.tools:
            return "task"
        return "aside" if "title generator" in request.text("system") else "summary"

    def open(self, resume=None, fork=False, model=None, **options):
        return Server(self, resume, fork, model, **options)

    def headless(self, prompt, *options):
        # Each word is an argument, since OpenCode puts quotes around one that has spaces.
        return self.sandbox.run("opencode", "run", *options, *prompt.split(), check=False)

    def read(self, path):
        return Call("read", {"filePath": str(path)})

    def recall(self, arguments):
        return Call("recall", arguments)

    def write(self, path, content):
        return Call("write", {"filePath": str(path), "content": content})

    def rewind(self, session, text):
        session.revert(text)
        return session

    def forbidden(self, path):
        self.set(permission={"bash": {"touch *": "deny"}})
        return Call("bash", {"command": f"touch {path}"})

    def delegate(self, prompt, agent="general"):
        return Call("task", {"description": "Read logs", "prompt": prompt, "subagent_type": agent})


class OpenCode2(OpenCode):
    npm = ("@opencode/cli@2.2.5",)
    chunk = 32_000

    @classmethod
    def cache(cls):
        return CACHE / "opencode-2"

    def configure(self):
        super().configure()
        self.provider.summary = f"## Objective\n{SUMMARY}"  # It refuses one without its headings.

    def classify(self, request):
        if "structured summary" in request.parts[-1].text:
            return "summary"
        return "task" if request.tools else "aside"

    def open(self, resume=None, fork=False, model=None, **options):
        return Server2(self, resume, fork, model, **options)

    def headless(self, prompt, *options):
        return super().headless(prompt, "--standalone", *options)

    def read(self, path):
        return Call("read", {"path": str(path)})

    def write(self, path, content):
        return Call("write", {"path": str(path), "content": content})

    def forbidden(self, path):
        self.set(permission={"bash": {"touch *": "deny"}})
        return Call("shell", {"command": f"touch {path}"})

    def delegate(self, prompt, agent="general"):
        return Call("subagent", {"description": "Read logs", "prompt": prompt, "agent": agent})


DRIVERS = [OpenCode, OpenCode2]
