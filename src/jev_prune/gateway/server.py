"""The HTTP side: who may come in, which requests hold a history, and where each one goes."""

import asyncio
import contextlib
import ctypes
import logging
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import aiohttp
from aiohttp import web
from yarl import URL

from jev_prune.gateway import bodies, upstream
from jev_prune.gateway.clients import SESSION_HEADER
from jev_prune.gateway.engine import Answer, Engine, Forward, Handling, ModelRequest, refusal
from jev_prune.gateway.parsing import Reader
from jev_prune.gateway.replies import is_overflow
from jev_prune.gateway.upstream import LOOPBACK, Upstream

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
T = TypeVar("T")

# By the end of the path: the format, and whether the model answers (or only counts or compacts).
_ROUTES = {
    "/responses": ("responses", True),
    "/responses/compact": ("responses", False),
    "/responses/input_tokens": ("responses", False),
    "/messages": ("anthropic", True),
    "/messages/count_tokens": ("anthropic", False),
    "/chat/completions": ("chat", True),
}
_WORKERS = 8


class Gateway:
    def __init__(
        self,
        to: Upstream,
        engine: Engine,
        decide: Callable[[ModelRequest], Handling],
        limit: int = bodies.LIMIT,
    ) -> None:
        self.to, self.engine, self.decide, self.limit = to, engine, decide, limit
        self.own_routes: dict[str, Handler] = {}
        """Paths that the gateway answers itself."""
        self.stopping = asyncio.Event()
        self._open, self._last_request = 0, time.monotonic()
        self._reader = Reader()
        self._workers = ThreadPoolExecutor(_WORKERS)

    async def serve(self, port: int, ready: Callable[[int], object]) -> None:
        """Listen on loopback until `stopping` is set. `ready` is given the port."""
        _share_one_heap()
        # aiohttp's own log quotes malformed requests, credentials and all.
        silent = logging.Logger("gateway", logging.CRITICAL + 1)
        server = web.Server(
            self._handle,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=silent,
            max_field_size=2**16,
        )
        runner = web.ServerRunner(server, shutdown_timeout=2)
        with self._workers:
            async with upstream.client() as self._client:
                await runner.setup()
                try:
                    await web.TCPSite(runner, "127.0.0.1", port, backlog=512).start()
                    ready(runner.addresses[0][1])
                    await self.stopping.wait()
                finally:
                    await runner.cleanup()

    def stop_on_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(number, self.stopping.set)

    def idle_seconds(self) -> float:
        return 0 if self._open else time.monotonic() - self._last_request

    async def in_worker(self, work: Callable[[], T]) -> T:
        """Parsing and pruning stay off the event loop, which other sessions' streams need."""
        return await asyncio.get_running_loop().run_in_executor(self._workers, work)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._open += 1
        try:
            return await self._route(request)
        except web.HTTPRequestEntityTooLarge:
            size = f"{self.limit / 2**20:g} MiB"
            return _respond(refusal(413, f"the request body is larger than {size}"))
        except web.HTTPException:
            raise
        except (aiohttp.ClientError, OSError) as error:
            # The error's own text can quote the URL's query, where some providers take a key.
            cause = getattr(error, "strerror", None) or type(error).__name__
            return self._failed(502, f"no answer from {self.to.url(request).host}: {cause}")
        except Exception as error:
            return self._failed(500, f"the gateway failed with {type(error).__name__}")
        finally:
            self._open, self._last_request = self._open - 1, time.monotonic()

    def _failed(self, status: int, message: str) -> web.Response:
        self.engine.tell(message)
        return _respond(refusal(status, message))

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        if not _is_local_program(request.headers):
            return _respond(refusal(403, "the gateway serves only programs on this machine"))
        if own := self.own_routes.get(request.path):
            return await own(request)
        path = request.path.rstrip("/")
        route = next((route for end, route in _ROUTES.items() if path.endswith(end)), None)
        if request.headers.get("Upgrade", "").lower() == "websocket":
            if route:
                # Over a WebSocket, clients send only what is new. This status makes them use HTTP.
                return _respond(refusal(426, "send the whole history over HTTP, not a WebSocket"))
            return await upstream.tunnel(self._client, request, self.to.url(request))
        raw = await self._body(request)
        if route is None or request.method != "POST":
            return await self._forward(request, raw, Forward())
        return await self._exchange(request, raw, *route)

    async def _body(self, request: web.BaseRequest) -> bytes:
        size, chunks = 0, []
        if (request.content_length or 0) > self.limit:
            raise web.HTTPRequestEntityTooLarge(self.limit, request.content_length or 0)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        async for chunk in request.content.iter_any():
            if (size := size + len(chunk)) > self.limit:
                raise web.HTTPRequestEntityTooLarge(self.limit, size)
            chunks.append(chunk)
        return b"".join(chunks)

    async def _exchange(
        self, request: web.BaseRequest, raw: bytes, name: str, generates: bool
    ) -> web.StreamResponse:
        encoding = request.headers.get("Content-Encoding", "")

        def decide() -> tuple[Handling, bytes]:
            try:
                parsed = self._reader.parse(bodies.decompress(raw, encoding, self.limit), name)
            except (ValueError, RecursionError):
                return Forward(), raw  # The provider's to judge.
            asked = ModelRequest(name, request.headers, parsed.body, generates, parsed.conversation)
            handling = self.decide(asked)
            if isinstance(handling, Answer) or handling.body is None:
                return handling, raw
            # Let go of the parsed body: the reply may stream for minutes.
            edited, handling.body = handling.body, None
            return handling, bodies.serialise(edited, encoding)

        handling, data = await self.in_worker(decide)
        if isinstance(handling, Answer):
            return _respond(handling)
        response = await self._forward(request, data, handling)
        overflowed = handling.watcher and handling.watcher.overflowed
        if response.prepared or not (overflowed and handling.reconsider):
            return response
        # The provider's window is smaller than we believed, and the client has been told nothing.
        handling, again = await self.in_worker(decide)
        if isinstance(handling, Answer):
            return _respond(handling)
        return response if again == data else await self._forward(request, again, handling)

    async def _forward(
        self, request: web.BaseRequest, data: bytes, plan: Forward
    ) -> web.StreamResponse:
        headers, watcher = upstream.end_to_end(request.headers), plan.watcher
        headers.popall(SESSION_HEADER, None)
        if watcher and "Accept-Encoding" in headers:
            headers["Accept-Encoding"] = "identity"  # So that the usage can be read in passing.
        url = self.to.url(request)
        async with upstream.send(self._client, request.method, url, headers, data) as reply:
            extra = {"X-Jev-Prune": plan.warning} if plan.warning else {}
            if watcher is None or reply.headers.get("Content-Encoding", "identity") != "identity":
                return await upstream.relay(request, reply, extra)
            watcher.counts_reasoning = "X-Reasoning-Included" in reply.headers
            if reply.status == 200 and reply.content_type != "application/json":
                return await upstream.relay(request, reply, extra, watcher)
            whole = await reply.read()
            if reply.status == 200:
                watcher.read(whole)
            elif reply.status in (400, 413):
                watcher.overflowed = is_overflow(whole)
            return upstream.copy(reply, whole)


def _share_one_heap() -> None:
    """glibc gives each thread a heap, and each would keep the megabytes that a request needed."""
    m_arena_max = -8
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(m_arena_max, 1)


def _is_local_program(headers: Mapping[str, str]) -> bool:
    """A web page can reach loopback too, directly or by pointing its own name there."""
    try:
        host = URL(f"//{headers.get('Host', '')}").host
    except ValueError:
        return False
    return host in LOOPBACK and "Origin" not in headers and "Sec-Fetch-Site" not in headers


def _respond(answer: Answer) -> web.Response:
    return web.Response(status=answer.status, content_type=answer.content_type, body=answer.data)
