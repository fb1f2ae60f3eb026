"""A scripted model provider on loopback, for Messages, Chat Completions and Responses.

    with Provider(window=8000) as provider:
        provider.script(Reply(calls=[Call("read", {"path": "a"})]), Reply("Done."))
        ...  # point a client at provider.url + "/v1"
        assert provider.requests[-1].outputs

Like the real ones, it refuses a request that exceeds the window, that leaves a call or a result
unpaired, or that holds thinking whose prefix has changed.
"""

import gzip
import hashlib
import json
import threading
from collections import deque
from dataclasses import dataclass
from email.message import Message
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from backports import zstd

from tests.hosts.wires import WIRES, Call, Part, Reply

__all__ = ["DONE", "SUMMARY", "Call", "Provider", "Reply", "Request"]

DONE = "The task is finished."
SUMMARY = "SUMMARY: the files were being read in order."
IMAGE_TOKENS = 1500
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
    tokens: int = 0
    kind: str = "task"
    """"task", "summary", or "aside" for titles and the like. Only tasks follow the script."""
    error: str = ""
    """Why it was refused."""
    overflowed: bool = False

    def __repr__(self):
        return f"<{self.kind} {self.model} {self.tokens} tokens {self.error}>"

    @property
    def model(self):
        return self.body.get("model", "")

    @cached_property
    def outputs(self):
        """Each tool result's text, by call id."""
        return {part.id: part.text for part in self.parts if part.kind == "output"}

    def text(self, *kinds):
        return "\n".join(part.text for part in self.parts if not kinds or part.kind in kinds)

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools") or []]

    @property
    def prefix(self):
        """What a provider's cache compares, piece by piece. Cache marks move, and do not count."""
        head = [self.body.get(key) for key in ("tools", "system", "instructions")]
        return [json.dumps(_unmarked(piece)) for piece in (*head, *self.messages)]

    @property
    def asks_for_compaction_item(self):
        return any('"compaction_trigger"' in p.text for p in self.parts if p.kind == "opaque")

    def sign(self, thinking, position=None):
        """A signature binds thinking to the messages before it, and names the thinking before."""
        before = self.parts[:position]
        bound = [p for p in before if p.kind not in ("system", "thinking")]
        earlier = [p.id[:32] for p in before if p.kind == "thinking"]
        digest = hashlib.sha256(ascii((bound, thinking)).encode()).hexdigest()
        return digest[:32] + (earlier[-1] if earlier else "0" * 32)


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
        parts = list(wire.parts(body))
        request = Request(wire.name, path, headers, raw, body, body[wire.history], parts)
        request.tokens = self.count(json.dumps(body.get("tools") or "")) + sum(
            IMAGE_TOKENS if part.kind == "image" else self.count(part.text) + 4 for part in parts
        )
        return request

    def answer(self, wire, request):
        """The status, and the whole response."""
        request.kind = self.classify(request)
        window = self.windows.get(request.model, self.window)
        request.error = _unpaired(request) or _unbound(request)
        if not request.error and request.tokens > window:
            request.error, request.overflowed = wire.overflow(request.tokens, window), True
        with self._lock:
            self.requests.append(request)
            reply = Reply() if request.error else self._reply(request)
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


def _unmarked(value):
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "role" in value and isinstance(value.get("content"), str):
        value = {**value, "content": [{"type": "text", "text": value["content"]}]}
    return {key: _unmarked(item) for key, item in value.items() if key != "cache_control"}


def _unpaired(request):
    if request.body.get("previous_response_id"):
        return ""
    waiting, seen, answering = [], set(), False
    for part in request.parts:
        if part.kind == "output":
            if part.id not in waiting:
                return f"tool result {part.id} has no call waiting for it"
            waiting.remove(part.id)
            answering = bool(waiting)
        elif part.kind != "image" and request.wire != "responses":
            interrupted = answering or part.kind == "user"
            if waiting and interrupted:
                break
        if part.kind == "call":
            if part.id in seen:
                return f"tool call ids must be unique: {part.id}"
            seen.add(part.id)
            waiting.append(part.id)
    return f"tool call {waiting[0]} has no result directly after it" if waiting else ""


def _unbound(request):
    """All thinking may be left out, or a leading or trailing run of it, but nothing else."""
    if request.wire != "messages":
        return ""
    binding = (request.body.get("thinking") or {}).get("block_binding") or {}
    if binding.get("prefix_mismatch_behavior") == "drop_block":
        return ""
    compared = 32
    for position, part in enumerate(request.parts):
        if part.kind == "thinking":
            if part.id[:compared] != request.sign(part.text, position)[:compared]:
                return (
                    f"messages.{part.message}.content.0: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation."
                )
            compared = 64
    return ""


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
        path = self.path.partition("?")[0]
        wire = next((w for w in WIRES if path.removesuffix("/count_tokens").endswith(w.path)), None)
        if wire is None:
            return self.do_GET()
        try:
            request = provider.read(wire, self.path, self.headers, raw)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return self._send(400, wire.error(f"malformed request: {error!r}", None))
        if path.endswith("/count_tokens"):
            return self._send(200, {"input_tokens": request.tokens})
        try:
            status, whole = provider.answer(wire, request)
        except Exception as error:
            provider.crashes.append(error)
            return self._send(400, wire.error(f"the script failed: {error!r}", None))
        if status == 200 and request.body.get("stream"):
            return self._stream(wire.events(whole))
        return self._send(status, whole)

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _send(self, status, value):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            text = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
            if "type" in event:
                text = f"event: {event['type']}\n{text}"
            self.wfile.write(b"%x\r\n%s\r\n" % (len(text), text.encode()))
        self.wfile.write(b"0\r\n\r\n")
