"""The HTTP side: who may come in, which requests hold a history, and where each one goes."""

import asyncio
import contextlib
import ctypes
import logging
import signal
import ssl
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import aiohttp
from aiohttp import web
from yarl import URL

from jev_prune.errors import InputError
from jev_prune.gateway import bodies, routes, upstream
from jev_prune.gateway.clients import SESSION_HEADER
from jev_prune.gateway.exchange import Answer, Decide, Forward, Handling, ModelRequest, refusal
from jev_prune.gateway.parsing import Reader
from jev_prune.gateway.routes import Route
from jev_prune.gateway.upstream import LOOPBACK, Upstream

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
T = TypeVar("T")

_MOST_THREADS = 1000
"""Each request that is being decided has a thread, so none waits behind others' prunes."""
_MOST_TRIES = 5
"""How often a request is sent, each time pruned further, while the provider finds it too large."""


class Gateway:
    def __init__(
        self, to: Upstream, decide: Decide, tell: Callable[[str], None], limit: int = bodies.LIMIT
    ) -> None:
        self.to, self.decide, self.tell, self.limit = to, decide, tell, limit
        self.own_routes: dict[str, Handler] = {}
        """Paths that the gateway answers itself."""
        self.stopping = asyncio.Event()
        self._open, self._last_request = 0, time.monotonic()
        self._reader = Reader()
        self._workers = ThreadPoolExecutor(_MOST_THREADS)

    async def serve(
        self,
        port: int,
        ready: Callable[[int], object],
        grace: float = 2,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """Listen on loopback until `stopping` is set, then give open requests `grace` seconds.

        `ready` is given the port.
        """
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
        runner = web.ServerRunner(server, shutdown_timeout=grace)
        with self._workers:
            async with upstream.client() as self._client:
                await runner.setup()
                try:
                    self._site = web.TCPSite(
                        runner, "127.0.0.1", port, backlog=512, ssl_context=tls
                    )
                    await self._site.start()
                    ready(runner.addresses[0][1])
                    await self.stopping.wait()
                finally:
                    await runner.cleanup()

    async def stop(self) -> None:
        """The port is free once this returns."""
        if not self.stopping.is_set():
            self.stopping.set()
            await self._site.stop()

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
        self.tell(message)
        return _respond(refusal(status, message))

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        if not _is_local_program(request.headers):
            return _respond(refusal(403, "the gateway serves only programs on this machine"))
        if own := self.own_routes.get(request.path):
            return await own(request)
        route = routes.find(request.rel_url.raw_path)
        if request.headers.get("Upgrade", "").lower() == "websocket":
            if route:
                # Over a WebSocket, clients send only what is new. This status makes them use HTTP.
                return _respond(refusal(426, "send the whole history over HTTP, not a WebSocket"))
            return await upstream.tunnel(self._client, request, self.to.url(request))
        raw = await self._body(request)
        if route is None or request.method != "POST":
            return await self._forward(request, raw, Forward())
        return await self._exchange(request, raw, route)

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
        self, request: web.BaseRequest, raw: bytes, route: Route
    ) -> web.StreamResponse:
        refused: web.StreamResponse | None = None
        sent = b""
        for _ in range(_MOST_TRIES):
            decide = partial(self._decide, request.headers, raw, route, refused is not None)
            handling, data = await self.in_worker(decide)
            if isinstance(handling, Answer):
                return _respond(handling)
            if refused is not None and data == sent:
                return refused
            response = await self._forward(request, data, handling, route.streams)
            overflowed = handling.watcher and handling.watcher.overflowed
            if response.prepared or not (overflowed and handling.reconsider):
                break
            # The provider's window is smaller than we believed, and the client has heard nothing.
            refused, sent = response, data
        return response

    def _decide(
        self, headers: Mapping[str, str], raw: bytes, route: Route, was_refused: bool
    ) -> tuple[Handling, bytes]:
        """What is to become of a request, and the bytes to send if it goes on."""
        encoding = headers.get("Content-Encoding", "")
        try:
            parsed = self._reader.parse(bodies.decompress(raw, encoding, self.limit), route)
        except (ValueError, RecursionError):
            return Forward(), raw  # The provider's to judge.
        handling = self.decide(
            ModelRequest(
                parsed.format,
                headers,
                parsed.body,
                route.generates,
                parsed.conversation,
                was_refused,
            )
        )
        if isinstance(handling, Answer) or handling.body is None:
            return handling, raw
        # Let go of the parsed body: the reply may stream for minutes.
        edited, handling.body = handling.body, None
        return handling, bodies.serialise(edited, encoding)

    async def _forward(
        self, request: web.BaseRequest, data: bytes, plan: Forward, streams: bool = False
    ) -> web.StreamResponse:
        headers, watcher = upstream.end_to_end(request.headers), plan.watcher
        headers.popall(SESSION_HEADER, None)
        if watcher and "Accept-Encoding" in headers:
            headers["Accept-Encoding"] = "identity"  # So that the usage can be read in passing.
        url = self.to.url(request)
        async with upstream.send(self._client, request.method, url, headers, data) as reply:
            if watcher is None or reply.headers.get("Content-Encoding", "identity") != "identity":
                return await upstream.relay(request, reply, plan.headers)
            if reply.status == 200 and (streams or reply.content_type != "application/json"):
                watcher.start(reply.content_type)
                held = await upstream.await_start(reply, watcher) if plan.awaits_start else b""
                if watcher.overflowed:
                    return upstream.copy(reply, plan.headers, held + await reply.read())
                return await upstream.relay(request, reply, plan.headers, watcher, held)
            whole = await reply.read()
            if reply.status == 200:
                watcher.read(whole)
            else:
                watcher.read_refusal(reply.status, whole, len(data))
            return upstream.copy(reply, plan.headers, whole)


def tls_context(certificate: str) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate)
    except ssl.SSLError:
        raise InputError(f"{certificate} must hold a certificate and its key, in PEM") from None
    except OSError as error:
        raise InputError(f"{certificate}: {error.strerror}") from None
    return context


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
