"""Codex, through its app-server: the same core that its terminal interface drives."""

import json

from jev_prune.hosts.codex import control
from jev_prune.hosts.codex.appserver import AppServer
from jev_prune.hosts.codex.config import Route
from tests.hosts.driver import Driver, Session
from tests.hosts.provider import Call
from tests.hosts.sandbox import DEADLINE, kill
from tests.hosts.task import PROMPT, markers

BUNDLED = {}
"""Codex's own descriptions of its models, once asked for."""

SETTINGS = """\
# The user's own settings.
model = "{model}"
openai_base_url = "{url}/v1" # A company proxy.
model_catalog_json = "{catalog}"
approval_policy = "on-request"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
disable_paste_burst = true

[analytics]
enabled = false

[features]
daemon_auto_start = false
remote_plugin = false
shell_snapshot = false

[projects."{project}"]
trust_level = "trusted"
"""


class Thread(Session):
    def __init__(self, host, resume, fork, model):
        self.codex = host.app_server()
        self.model, self.shown, self.running, self.asked = None, [], None, None
        options = {"cwd": str(host.sandbox.project), "model": model}
        if resume:
            started = self.codex.call(f"thread/{'fork' if fork else 'resume'}", threadId=resume)
        else:
            started = self.codex.call("thread/start", **options)
        self.id = started["thread"]["id"]

    def send(self, text):
        started = self.codex.call("turn/start", **self._input(text), model=self.model)
        self.running = started["turn"]["id"]

    def wait(self):
        while True:
            event = self.codex.event()
            method, params = event.get("method"), event.get("params", {})
            if method == "mcpServer/elicitation/request":
                self.asked = event
                return params["requestedSchema"]["properties"]["choice"]["enum"]
            if "id" in event:  # An approval.
                self.codex.send({"id": event["id"], "result": {"decision": "decline"}})
            elif method == "hook/completed" and params["run"]["entries"]:
                self.shown.append(params["run"]["statusMessage"] or "")
                self.shown += [entry["text"] for entry in params["run"]["entries"]]
            elif method == "error":
                self.shown.append(params["error"]["message"])
            elif method == "thread/tokenUsage/updated":
                self.usage = params["tokenUsage"]["total"]
            elif method == "turn/completed" and params["threadId"] == self.id:
                return None

    def answer(self, label):
        result = (
            {"action": "accept", "content": {"choice": label}} if label else {"action": "cancel"}
        )
        self.codex.send({"id": self.asked["id"], "result": result})

    def queue(self, text):
        self.codex.call("turn/steer", **self._input(text), expectedTurnId=self.running)

    def command(self, text):
        if text == "/compact":
            self.codex.call("thread/compact/start", threadId=self.id)
            self.finish()
        else:
            self.turn(text.replace("/", "$", 1))

    def switch_model(self, model):
        self.model = model

    def notices(self):
        return "\n".join(self.shown)

    def close(self):
        self.codex.close()

    def kill(self):
        kill(self.codex.process)

    def _input(self, text):
        return {"threadId": self.id, "input": [{"type": "text", "text": text}]}


class Codex(Driver):
    """A model that calls function tools."""

    name = "codex"
    npm = ("@openai/codex@0.177.4",)
    bundled = "gpt-5.5"
    """The real model whose description both of ours copy."""
    model, large_model, other_model = "gpt-small", "gpt-large", "gpt-other"
    window, limit = 80_000, 58_000
    bytes_per_token = 4
    chunk = 30_000
    thinking = True

    def configure(self):
        self.home = self.sandbox.home / ".codex"
        self.config = self.home / "config.toml"
        self.sandbox.write(self.home / "auth.json", {"OPENAI_API_KEY": "dummy"})
        if not BUNDLED:
            listed = json.loads(self.sandbox.run("codex", "debug", "models", "--bundled").stdout)
            BUNDLED.update({model["slug"]: model for model in listed["models"]})
        real = BUNDLED[self.bundled]

        def model(slug, window, **more):
            sizes = {"context_window": window, "max_context_window": window}
            return (
                real | {"slug": slug, "multi_agent_version": "v2", "upgrade": None} | sizes | more
            )

        models = [model(self.model, self.window), model(self.large_model, self.large_window)]
        models.append(model(self.other_model, self.window, comp_hash="other"))
        catalog = self.sandbox.write(self.home / "catalog.json", {"models": models})
        fields = {"url": self.provider.url, "catalog": catalog, "project": self.sandbox.project}
        self.config.write_text(SETTINGS.format(model=self.model, **fields))
        self.sandbox.cleanup.callback(self.stop_gateway, for_good=True)

    def route(self):
        file = self.sandbox.state / "codex-gateway.json"
        return Route(**json.loads(file.read_text())) if file.exists() else None

    def stop_gateway(self, for_good=False):
        if route := self.route():
            if for_good:
                (self.sandbox.state / "codex-gateway.json").unlink()
            control.stop(route)

    def app_server(self):
        pipes = {"stdin": -1, "stdout": -1, "stderr": -3}
        return AppServer(DEADLINE, self.sandbox.spawn("codex", "app-server", **pipes))

    def settings(self):
        return self.config.read_text()

    def classify(self, request):
        about = json.loads(request.headers["X-Codex-Turn-Metadata"])
        if about["request_kind"] == "compaction":
            return "summary"
        return "aside" if about.get("thread_source") == "thread_title" else "task"

    def open(self, resume=None, fork=False, model=None):
        return Thread(self, resume, fork, model)

    def headless(self, *args, env=None):
        return self.sandbox.run(
            "codex", "exec", "--skip-git-repo-check", *args, check=False, env=env
        )

    def call(self, name, arguments, namespace=None):
        return Call(name, arguments, extra={"namespace": namespace} if namespace else {})

    def shell(self, command, **more):
        return self.call("exec_command", {"cmd": command, "login": False, **more})

    def read(self, path):
        return self.shell(f"cat {path}")

    def write(self, path, content):
        return self.shell(f"cat >{path} <<'END'\n{content}END")

    def rewind(self, session, text):
        session.codex.call("thread/revert", threadId=session.id, beforeTurnId=session.running)
        return session

    def recall(self, arguments):
        return self.call("recall", arguments, "mcp__jev_prune")

    def forbidden(self, path):
        rule = 'prefix_rule(pattern=["touch"], decision="prompt")'
        self.sandbox.write(self.home / "rules/default.rules", rule)
        return self.shell(f"touch {path}")

    def delegate(self, prompt):
        arguments = {"task_name": "errand", "message": prompt, "fork_turns": "none"}
        return Call("spawn_agent", arguments, extra={"namespace": "collaboration"})

    def instead_of_failure(self, task, provider, fault):
        """With no Python there is no gateway, and so no way to the model, even for /compact.

        The prompt is held back with a message, which names a script that takes the gateway out.
        """
        session = self.open()
        session.turn("Hello.")
        session.close()
        if fault == "hang":
            self.sandbox.env["JEV_PRUNE_BRIDGE_TIMEOUT"] = "1"
            self.install()
        self.stop_gateway()
        script, sent = self.sandbox.state / "plugins/codex/unplug.sh", len(provider.requests)
        with self.sandbox.fault(fault):
            session = self.open(resume=session.id)
            session.turn(PROMPT)
            assert len(provider.requests) == sent
            assert f"sh {script}" in session.notices()
            session.kill()
            self.sandbox.run("sh", script)
            self.open(resume=session.id).command("/compact")
            assert provider.summaries

    def instead_of_smaller_model(self, task, provider):
        """Codex compacts before the gateway sees a request, and only that can be refused.

        The way to prune instead is to do it on the larger model, and let one reply count it.
        """
        provider.script(task.read_to(self.window))
        session = self.open(model=self.large_model)
        session.turn(PROMPT)
        session.switch_model(self.model)
        session.send("Go on.")
        assert session.wait() == ["Compact", "Pause"]
        session.answer("Pause")
        session.finish()
        assert "switch back" in session.notices()

        session.switch_model(self.large_model)
        session.command("/prune")
        session.turn("Go on.")
        session.switch_model(self.model)
        session.turn("Go on.")
        assert provider.tasks[-1].model == self.model
        assert markers(provider.tasks[-1])
        assert not provider.summaries
        assert not provider.refused


class CodexCodeMode(Codex):
    """A model that calls its tools from JavaScript."""

    bundled = "gpt-6.3-astra"

    def call(self, name, arguments, namespace=None):
        if not namespace:
            return Call("exec", f"text((await tools.{name}({json.dumps(arguments)})).output);")
        result = f"await tools.{namespace}__{name}({json.dumps(arguments)})"
        show = 'part.type === "image" ? image(part) : text(part.text)'
        return Call("exec", f"for (const part of ({result}).content) {show};")

    def as_argument(self, content):
        return json.dumps(content)[1:-1]


DRIVERS = [Codex, CodexCodeMode]
