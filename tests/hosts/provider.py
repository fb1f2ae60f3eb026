"""A scripted model provider on loopback, for every API that the product reads.

    with Provider(window=8000) as provider:
        provider.script(Reply(calls=[Call("read", {"path": "a"})]), Reply("Done."))
        ...  # point a client at provider.url + "/v1"
        assert provider.requests[-1].outputs

Like the real ones, it refuses a request that exceeds the window, or that breaks one of its
maker's rules (rules.py).
"""

import gzip
import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from backports import zstd

from tests.hosts import rules
from tests.hosts.cloud_wires import Converse, Gemini, Invoke, Ollama, RawPredict
from tests.hosts.wires import Call, Chat, Messages, Part, Reply, Responses

__all__ = ["DONE", "SUMMARY", "Call", "Provider", "Reply", "Request"]

DONE = "The task is finished."
SUMMARY = "SUMMARY: the files were being read in order."
IMAGE_TOKENS = 1500
WIRES = (Messages(), Chat(), Responses(), Gemini(), Converse(), Invoke(), RawPredict(), Ollama())
DECODERS = {
    "identity": bytes,
    "gzip": gzip.decompress,
    "zstd": zstd.decompress,
}


@dataclass(repr=False, eq=False)
class Request:
    wire: str
    path: str
    headers: Message
    raw: bytes
    body: dict
    messages: list
    parts: list[Part]
    model: str = ""
    tools: list[str] = field(default_factory=list)
    streams: bool = False
    tokens: int = 0
    kind: str = "task"
    """"task", "summary", or "aside" for titles and the like. Only tasks follow the script."""
    error: str = ""
    """Why it was refused."""
    overflowed: bool = False

    def __repr__(self):
        return f"<{self.kind} {self.model} {self.tokens} tokens {self.error}>"

    @cached_property
    def outputs(self):
        """Each tool result's text, by call id."""
        return {part.id: part.text for part in self.parts if part.kind == "output"}

    def text(self, *kinds):
        return "\n".join(part.text for part in self.parts if not kinds or part.kind in kinds)

    @property
    def prefix(self):
        """What a provider's cache compares, piece by piece. Cache marks move, and do not count."""
        head = [self.body.get(key) for key in ("tools", "system", "instructions")]
        return [json.dumps(_unmarked(piece)) for piece in (*head, *self.messages)]

    @property
    def asks_for_compaction_item(self):
        return any('"compaction_trigger"' in p.text for p in self.parts if p.kind == "opaque")

    def sign(self, thinking):
        return rules.Signer(self.parts).sign(thinking)


class Provider:
    def __init__(self, window=1_000_000, bytes_per_token=3.3):
        self.window = window
        self.windows = {}
        """By model, where that differs from `window`."""
        self.bytes_per_token = bytes_per_token
        self.classify = lambda request: "summary" if request.asks_for_compaction_item else "task"
        self.summary = SUMMARY
        self.requests = []
        """Every model request in order, refused ones included."""
        self.crashes = []
        self.unique_ids = True
        """False for a local server, whose call ids may be empty or recur."""
        self._reasoned = set()
        self._scripts = {}
        self._lock = threading.RLock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self.crashes:
            raise self.crashes[0]

    def script(self, *steps, when=""):
        """Set what the model does next; after that it says DONE.

        A step is a Reply, a Call, or a function of the Request. A function is asked again and
        again until it returns None. With `when`, the script serves only requests with those
        words in a user message: a sub-agent's, or a second session's.
        """
        with self._lock:
            self._scripts[when] = deque(steps)

    @property
    def tasks(self):
        """The task requests that were accepted."""
        return [r for r in self.requests if r.kind == "task" and not r.error]

    @property
    def summaries(self):
        return [r for r in self.requests if r.kind == "summary"]

    @property
    def refused(self):
        return [r for r in self.requests if r.error]

    def count(self, text):
        return round(len(text.encode("utf-8", "surrogatepass")) / self.bytes_per_token)

    def read(self, wire, path, headers, raw):
        body = json.loads(DECODERS[headers.get("Content-Encoding", "identity")](raw))
        parts, tools = list(wire.parts(body)), wire.tools(body)
        route = re.search(wire.route, _route(path)).groupdict()
        request = Request(wire.name, path, headers, raw, body, body[wire.history], parts)
        request.model = route.get("model") or body.get("model", "")
        request.tools = [tool.get("name") for tool in tools]
        request.streams = bool(route.get("stream") or body.get("stream", wire.streams_by_default))
        request.tokens = self.count(json.dumps(body.get("tools") or tools or "")) + sum(
            IMAGE_TOKENS if part.kind == "image" else self.count(part.text) + 4 for part in parts
        )
        return request

    def answer(self, wire, request):
        """The status, and the whole response."""
        request.kind = self.classify(request)
        window = self.windows.get(request.model, self.window)
        request.error = rules.first_complaint(
            rules.History(
                wire.name,
                request.model,
                request.body,
                request.messages,
                request.parts,
                self._reasoned,
                self.unique_ids,
            )
        )
        if not request.error and request.tokens > window:
            request.error, request.overflowed = wire.overflow(request.tokens, window), True
        with self._lock:
            self.requests.append(request)
            reply = Reply() if request.error else self._reply(request)
            for call in reply.calls if reply.thinking else ():
                self._reasoned.add(call.id)
        said = reply.text + reply.thinking + "".join(json.dumps(c.arguments) for c in reply.calls)
        whole = wire.whole(request, reply, self.count(said) + 4)
        if not request.error:
            return 200, whole
        error = wire.error(request.error, "context_length_exceeded" if request.overflowed else None)
        if request.overflowed and wire.name == "responses" and request.body.get("stream"):
            return 200, {**whole, **error, "status": "failed", "output": [], "usage": None}
        return 400, error

    def _reply(self, request):
        if request.kind != "task":
            return Reply(self.summary if request.kind == "summary" else "Reading files")
        said = request.text("user")
        steps = self._scripts.get(next((w for w in self._scripts if w and w in said), ""))
        while steps:
            reply = steps[0](request) if callable(steps[0]) else steps.popleft()
            if reply is not None:
                return Reply(calls=[reply]) if isinstance(reply, Call) else reply
            steps.popleft()
        return Reply(DONE)


def _route(path):
    return unquote(path.partition("?")[0]).removesuffix("/count_tokens")


def _unmarked(value):
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "role" in value and isinstance(value.get("content"), str):
        value = {**value, "content": [{"type": "text", "text": value["content"]}]}
    return {key: _unmarked(item) for key, item in value.items() if key != "cache_control"}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False

    def handle_error(self, request, client_address):
        """Clients may hang up whenever they like."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(426 if self.headers.get("Upgrade") else 404, {"error": {"message": "not here"}})

    def do_POST(self):
        provider, raw = self.server.provider, self._body()
        wire = next((w for w in WIRES if re.search(w.route, _route(self.path))), None)
        if wire is None:
            return self.do_GET()
        try:
            request = provider.read(wire, self.path, self.headers, raw)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return self._send(400, wire.error(f"malformed request: {error!r}", None))
        if self.path.partition("?")[0].endswith("/count_tokens"):
            return self._send(200, {"input_tokens": request.tokens})
        try:
            status, whole = provider.answer(wire, request)
        except Exception as error:
            provider.crashes.append(error)
            return self._send(400, wire.error(f"the script failed: {error!r}", None))
        if status == 200 and request.streams:
            return self._stream(wire, wire.events(whole))
        return self._send(status, whole, () if status == 200 else wire.error_headers)

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _send(self, status, value, headers=()):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        for header in headers:
            self.send_header(*header)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, wire, events):
        self.send_response(200)
        self.send_header("Content-Type", wire.stream_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            data = wire.framed(event)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")
