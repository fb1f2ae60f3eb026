"""The client of jev-prune's bridge, which runs in jev-prune's own Python."""

import contextlib
import json
import os
import subprocess
import tempfile
import threading
from collections import deque
from pathlib import Path
from typing import Any

Json = dict[str, Any]

FOLDER = Path(__file__).parent
INSTALLED: Json = json.loads((FOLDER / "installed.json").read_text("utf-8"))
MOST_IDLE = 2


class BridgeError(Exception):
    """The bridge is missing, has crashed or hung, or has refused a request."""


def failure_notice(error: Exception, full: bool = False) -> str:
    cause = str(error).rstrip(".") if isinstance(error, BridgeError) else repr(error)
    state = " The context is full, so the task is paused; /compress still works." * full
    return f"jev-prune failed: {cause}.{state} Run `jev-prune doctor`."


class _Process:
    def __init__(self) -> None:
        command, env = INSTALLED["command"], os.environ | INSTALLED["env"]
        try:
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115
            # A session of its own, because Ctrl-C in the terminal is meant for Hermes.
            self._child: Any = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,
            )
        except OSError as error:
            raise BridgeError(f"{command[0]} could not be started: {error.strerror}") from None

    def exchange(self, line: bytes) -> Json:
        seconds = float(os.environ.get("JEV_PRUNE_BRIDGE_TIMEOUT") or 60)
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self._child.kill()

        deadline = threading.Timer(seconds, give_up)
        deadline.daemon = True
        deadline.start()
        try:
            self._child.stdin.write(line)
            self._child.stdin.flush()
            return dict(json.loads(self._child.stdout.readline()))
        except (OSError, ValueError):
            self._errors.seek(0)
            said = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            why = f"did not answer in {seconds:g} seconds" if late.is_set() else "stopped"
            raise BridgeError(f"its Python {why}{': ' * bool(said)}{said[:300]}") from None
        finally:
            deadline.cancel()

    def is_alive(self) -> bool:
        return self._child.poll() is None

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        for stream in (self._child.stdin, self._child.stdout, self._errors):
            with contextlib.suppress(OSError):
                stream.close()


_idle: deque[_Process] = deque()


def warm() -> None:
    """Let Python start while Hermes does. A failure shows at the first call."""
    if not _idle:
        with contextlib.suppress(BridgeError):
            _idle.append(_Process())


def call(request: Json) -> Json:
    """Each call has a process to itself, so one user's prune never holds up another's step."""
    line = json.dumps({"host": "hermes", **request}, default=str).encode() + b"\n"
    process = _take()
    try:
        reply = process.exchange(line)
    except BaseException:
        process.close()
        raise
    if len(_idle) < MOST_IDLE:
        _idle.append(process)
    else:
        process.close()
    if "error" in reply:
        raise BridgeError(reply["error"])
    return reply


def _take() -> _Process:
    with contextlib.suppress(IndexError):
        while not (process := _idle.pop()).is_alive():
            process.close()
        return process
    return _Process()
