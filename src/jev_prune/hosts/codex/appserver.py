"""A client for `codex app-server`, through which Codex reports on itself."""

import json
import queue
import shutil
import subprocess
import threading
from contextlib import suppress
from typing import Any, Self

from jev_prune.hosts import HostError

Message = dict[str, Any]


class AppServer:
    def __init__(
        self, patience: float = 120, process: subprocess.Popen[bytes] | None = None
    ) -> None:
        self.patience = patience
        """How many seconds of silence mean that Codex is stuck."""
        self.process = process or subprocess.Popen(
            [shutil.which("codex") or "codex", "app-server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._events: list[Message] = []
        self._calls = 0
        threading.Thread(target=self._read, daemon=True).start()
        try:
            self.call("initialize", clientInfo={"name": "jev-prune", "version": "1"})
            self.send({"method": "initialized"})
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, method: str, /, **params: Any) -> Any:
        self._calls += 1
        self.send({"id": self._calls, "method": method, "params": params})
        while "method" in (message := self._receive()) or message.get("id") != self._calls:
            self._events.append(message)
        if "error" in message:
            raise HostError(f"Codex refused {method}: {message['error']['message']}")
        return message["result"]

    def event(self) -> Message:
        """The next notification, or request from Codex."""
        return self._events.pop(0) if self._events else self._receive()

    def send(self, message: Message) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `_receive` reports it.
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()

    def close(self) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        try:
            self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.process.terminate()
            self.process.wait()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"")

    def _receive(self) -> Message:
        try:
            line = self._lines.get(timeout=self.patience)
        except queue.Empty:
            raise HostError(f"`codex app-server` was silent for {self.patience:g} s") from None
        if not line:
            raise HostError("`codex app-server` stopped; `codex doctor` may say why")
        message: Message = json.loads(line)
        return message
