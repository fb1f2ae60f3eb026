"""A throwaway world for one test: its own home, project and Python, and no way off the machine."""

import contextlib
import json
import os
import queue
import shlex
import signal
import socket
import subprocess
import sysconfig
import threading
import time
import venv
from pathlib import Path

LATEST = bool(os.environ.get("HOSTS_LATEST"))
"""Whether to test each host's newest release. Those are kept apart from the pinned ones."""
_CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = _CACHES / ("jev-prune-hosts-latest" if LATEST else "jev-prune-hosts")
DEADLINE = float(os.environ.get("HOSTS_DEADLINE", 180))
"""Seconds to wait for anything. Only a failing test waits this long."""


def until(condition, what="a condition"):
    """Wait for `condition()` to be true, and return it. `what` may be a function."""
    deadline = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up on {what() if callable(what) else what}"
        time.sleep(0.05)
    return result


class Sandbox:
    def __init__(self, root, programs=()):
        """`programs` are folders for the PATH."""
        self.root = root
        self.home, self.project, self.state = root / "home", root / "project", root / "state"
        for folder in (self.home, self.project, root / "tmp"):
            folder.mkdir()
        self.python = root / "python/bin/python"
        self._make_python()
        # A port that is bound but not listening refuses every connection.
        self._proxy = socket.socket()
        self._proxy.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{self._proxy.getsockname()[1]}"
        proxies = dict.fromkeys(["http_proxy", "https_proxy", "all_proxy"], proxy)
        proxies["no_proxy"] = "127.0.0.1,localhost"
        path = [self.python.parent, *programs, CACHE / "node/bin", "/usr/bin", "/bin"]
        self.env = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": str(self.home),
            "TMPDIR": str(root / "tmp"),
            "JEV_PRUNE_HOME": str(self.state),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/bash",
            "DO_NOT_TRACK": "1",
            "GIT_ALLOW_PROTOCOL": "file",  # Git over SSH would go round the proxy.
            "NODE_USE_ENV_PROXY": "1",
            "NODE_NO_WARNINGS": "1",
            "NODE_COMPILE_CACHE": str(CACHE / "compiled"),
            "npm_config_offline": "true",
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
        }
        self.cleanup = contextlib.ExitStack()
        self.cleanup.callback(self._proxy.close)

    def _make_python(self):
        """The installer records this interpreter, so a test can break it and harm no other."""
        folder = self.python.parent.parent
        venv.create(folder, symlinks=True)
        [packages] = folder.glob("lib/python*/site-packages")
        (packages / "faults.py").symlink_to(Path(__file__).with_name("faults.py"))
        shared = sysconfig.get_path("purelib")
        (packages / "shared.pth").write_text(f"import site; site.addsitedir({shared!r})\n")
        (packages / "zz.pth").write_text("import faults\n")
        command = self.python.with_name("jev-prune")
        command.write_text(f'#!/bin/sh\nexec {shlex.quote(str(self.python))} -m jev_prune "$@"\n')
        command.chmod(0o755)

    def close(self):
        self.cleanup.close()

    def write(self, path, content):
        """Write text, or anything else as JSON. A relative path is in the project."""
        path = self.project / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def spawn(self, *command, env=None, **options):
        """Start a process. It and its children are ended with the sandbox."""
        options = {"cwd": self.project, "stdin": subprocess.DEVNULL, **options}
        process = subprocess.Popen(
            list(map(str, command)), env=self.env | (env or {}), start_new_session=True, **options
        )
        self.cleanup.callback(kill, process)
        return process

    def run(self, *command, check=True, env=None, stdin=""):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = self.spawn(*command, env=env, encoding="utf-8", errors="replace", **pipes)
        out, errors = process.communicate(stdin, timeout=DEADLINE)
        assert not (check and process.returncode), f"{command} failed:\n{out}\n{errors}"
        return subprocess.CompletedProcess(command, process.returncode, out, errors)

    def cli(self, *args, **options):
        return self.run("jev-prune", *args, **options)

    @contextlib.contextmanager
    def fault(self, kind):
        """Make each Python that starts meanwhile go "missing", or fail as faults.py describes."""
        marker, hidden = self.python.parent.parent / "fault", self.python.with_name("hidden")
        marker.write_text(kind)
        if kind == "missing":
            self.python.rename(hidden)
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)
            if kind == "missing":
                hidden.rename(self.python)

    def happened(self, event):
        """Whether faults.py has seen a "scorer" run, or has "killed" its process."""
        return (self.python.parent.parent / event).exists()


def kill(process):
    """End a process that `Sandbox.spawn` started, with its group."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class JsonLines:
    """A program that is driven by one JSON object per line, in and out."""

    def __init__(self, sandbox, *command, env=None):
        self.log = sandbox.root / f"stderr-{time.monotonic_ns()}.log"
        with self.log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = sandbox.spawn(*command, env=env, **pipes)
        self._lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(None)

    def send(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        try:
            line = self._lines.get(timeout=DEADLINE)
        except queue.Empty:
            raise AssertionError(f"no more output:\n{self.log.read_text()[-3000:]}") from None
        assert line is not None, f"the program ended:\n{self.log.read_text()[-3000:]}"
        return json.loads(line)

    def close(self):
        self.process.stdin.close()
        self.process.wait(DEADLINE)

    def kill(self):
        kill(self.process)
