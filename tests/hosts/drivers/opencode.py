"""OpenCode, driven through `opencode serve`. The driver stands in for the terminal plugin."""

import http.client
import json
import queue
import re
import subprocess
import threading

from tests.hosts.driver import Driver, Session
from tests.hosts.provider import Call
from tests.hosts.sandbox import DEADLINE, kill, until

PREFIX = "jev-prune "
ABORTED = "MessageAbortedError"


class Server(Session):
    def __init__(self, host, resume=None, fork=False, model=None, terminal=True, options=()):
        self.model, self.agent = model or host.model, "build"
        self.terminal = terminal
        """Whether to tell the plugin that someone is there."""
        self.events = []
        self._stops, self._asked = queue.Queue(), set()
        self._follows = False
        self.log = host.sandbox.root / f"serve{len(list(host.sandbox.root.glob('serve*')))}.log"
        with self.log.open("w") as log:
            command = ["opencode", "serve", "--hostname", "127.0.0.1", "--port", "0", *options]
            self.process = host.sandbox.spawn(*command, stdout=log, stderr=subprocess.STDOUT)
        listening = until(
            lambda: re.search(r"listening on http://127.0.0.1:(\d+)\n", self.log.read_text()),
            self.log.read_text,
        )
        self.port = int(listening[1])
        self.id = resume
        if fork or not resume:
            self.id = self.request("POST", f"/session/{resume}/fork" if fork else "/session")["id"]
        stream = self._call("GET", "/event")
        threading.Thread(target=self._listen, args=(stream,), daemon=True).start()
        until(lambda: self.events, "the event stream")
        if terminal:
            self.tell(kind="here")

    def _call(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        data = None if method == "GET" else json.dumps(body or {})
        headers = {"Content-Type": "application/json", "Connection": "close"}
        connection.request(method, path, data, headers)
        return connection.getresponse()

    def request(self, method, path, body=None, check=True):
        with self._call(method, path, body) as response:
            data = response.read()
        assert response.status < 300 or not check, (path, data, self.log.read_text())
        return json.loads(data or "null")

    def post(self, action, body=None, **options):
        return self.request("POST", f"/session/{self.id}/{action}", body, **options)

    def tell(self, **message):
        properties = {"command": PREFIX + json.dumps(message)}
        self.request(
            "POST", "/tui/publish", {"type": "tui.command.execute", "properties": properties}
        )

    def _listen(self, stream):
        try:
            with stream:
                for line in stream:
                    if line.startswith(b"data:"):
                        self._receive(json.loads(line[5:]))
        except (OSError, ValueError, http.client.HTTPException):
            pass  # The server was ended.
        self._stops.put("gone")

    def _receive(self, event):
        self.events.append(event)
        kind, about = event["type"], event["properties"]
        if kind == "tui.command.execute" and self.terminal:
            message = json.loads(about["command"].removeprefix(PREFIX))
            if message["kind"] == "ask":
                self.tell(kind="heard", id=message["id"])
                if message["id"] not in self._asked:
                    self._asked.add(message["id"])
                    self._stops.put(message)
        elif about.get("sessionID") != self.id:
            return
        elif kind == "session.idle":
            self._stops.put(None)

    def messages(self):
        return self.request("GET", f"/session/{self.id}/message")

    def _prompt(self, text):
        model = {"providerID": "scripted", "modelID": self.model}
        return {"model": model, "agent": self.agent, "parts": [{"type": "text", "text": text}]}

    def send(self, text):
        self.queue(text)

    def _has_ended(self):
        """The session is also idle for a moment after an overflow, and before a compaction."""
        before = self.messages()[-1]["info"]
        if self.id in self.request("GET", "/session/status"):
            return False
        error = before.get("error", {}).get("name")
        passing = error == "ContextOverflowError" or (self._follows and error == ABORTED)
        ended = before["time"].get("completed") and before.get("finish") != "tool-calls"
        return bool(ended) and not passing and self.messages()[-1]["info"] == before

    def wait(self):
        while True:
            self._question = self._stops.get(timeout=DEADLINE)
            assert self._question != "gone", self.log.read_text()
            if self._question:
                return self._question["choices"]
            if self._has_ended():
                return None

    def answer(self, label):
        self._follows = label == "Compact"
        self.tell(kind="answer", id=self._question["id"], label=label)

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
        shown = ("tui.toast.show", "session.error")
        return "\n".join(str(e["properties"]) for e in self.events if e["type"] in shown)

    def close(self):
        self.process.terminate()
        self.process.wait(DEADLINE)

    def kill(self):
        kill(self.process)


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

    def forbidden(self, path):
        self.set(permission={"bash": {"touch *": "deny"}})
        return Call("bash", {"command": f"touch {path}"})

    def delegate(self, prompt, agent="general"):
        return Call("task", {"description": "Read logs", "prompt": prompt, "subagent_type": agent})


DRIVERS = [OpenCode]
