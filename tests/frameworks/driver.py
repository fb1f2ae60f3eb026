"""What a test needs of a framework. Each module in drivers/ has a subclass named `Driver`."""

import asyncio
import base64
import importlib
import struct
import zlib

from tests.hosts.task import log

LOG_BYTES = 6_000
MODELS = {
    "chat": "gpt-4.1",
    "responses": "gpt-5.5",
    "messages": "claude-opus-5-5",
    "converse": "anthropic.claude-opus-5-5",
}
SYSTEM = "You read logs."


def _black_png(side):
    header = b"IHDR" + struct.pack(">2I5B", side, side, 8, 0, 0, 0, 0)
    chunks = header, b"IDAT" + zlib.compress(bytes(side * (side + 1))), b"IEND"
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


PICTURE = base64.b64encode(_black_png(1000)).decode()
"""What the tool `look` returns, as base64."""


def read(number: int) -> str:
    """Read a log."""
    return log(number, LOG_BYTES)


def write(text: str) -> str:
    """Write a note."""
    return "written"


def load(framework):
    return importlib.import_module(f"tests.frameworks.drivers.{framework}").Driver


class Base:
    """One agent with the adapter, which serves any number of conversations."""

    def __init__(self, provider, wire, limit, mode="sync"):
        """`mode` is "sync", "async" or "stream"."""
        self.url, self.wire, self.model = provider.url, wire, MODELS[wire]
        self.limit, self.mode = limit, mode
        self._loop = asyncio.Runner()

    def close(self):
        self._loop.close()

    def say(self, prompt, conversation):
        """Run one turn, and return the agent's last words. With None, give no id."""
        if self.mode == "sync":
            return self.run(prompt, conversation)
        how = self.arun if self.mode == "async" else self.stream
        return self._loop.run(how(prompt, conversation))

    def say_at_once(self, prompts):
        """`prompts` is by conversation."""

        async def together():
            return await asyncio.gather(*(self.arun(p, name) for name, p in prompts.items()))

        return self._loop.run(together())

    def restart(self):
        """A new adapter and agent, over the same stored histories."""
        raise NotImplementedError

    def stored(self, conversation):
        """The `repr` of the history that the framework keeps."""
        raise NotImplementedError
