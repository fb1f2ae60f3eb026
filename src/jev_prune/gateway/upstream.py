"""Relaying to the one configured provider."""

import asyncio
import contextlib
import functools
import urllib.request
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from jev_prune.errors import InputError
from jev_prune.gateway.replies import Watcher

LOOPBACK = ("127.0.0.1", "localhost", "::1")

_LONGEST_HOLD = 3
"""Seconds."""

_HOP_BY_HOP = {
    *("connection", "content-length", "expect", "host", "keep-alive", "proxy-authenticate"),
    *("proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"),
}


@dataclass(frozen=True)
class Upstream:
    base: URL

    def url(self, request: web.BaseRequest) -> URL:
        return under(self.base, request.rel_url, [self.base])


def under(base: URL, asked: URL, prefixes: Iterable[URL]) -> URL:
    """`asked` under the base. Its path may start with that of one of `prefixes`, or not."""
    path = asked.raw_path
    for known in prefixes:
        if path.startswith(prefix := known.raw_path.rstrip("/") + "/"):
            path = path[len(prefix) - 1 :]
            break
    return URL.build(
        scheme=base.scheme,
        authority=base.raw_authority,
        path=base.raw_path.rstrip("/") + path,
        query_string=asked.raw_query_string,
        encoded=True,
    )


def base_url(text: str) -> URL:
    # The text is never repeated: it may hold a key.
    try:
        url = URL(text.strip())
    except ValueError:
        raise InputError("the upstream is not a valid URL") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("the upstream must be an http:// or https:// URL")
    if url.user or url.password or url.query or url.fragment:
        raise InputError("the upstream must have no user name, password or query")
    return url


def client() -> aiohttp.ClientSession:
    """A client that adds nothing, keeps nothing, and waits as long as the caller does."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        max_field_size=2**16,
        middlewares=[_refuse_redirected_sockets],
    )


def end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    named = {name.strip() for name in headers.get("Connection", "").lower().split(",")}
    dropped = _HOP_BY_HOP | named
    return CIMultiDict((k, v) for k, v in headers.items() if k.lower() not in dropped)


@contextlib.asynccontextmanager
async def send(
    session: aiohttp.ClientSession, method: str, url: URL, headers: CIMultiDict[str], data: bytes
) -> AsyncIterator[aiohttp.ClientResponse]:
    """Leaving early, as when the client hangs up, closes the connection to the provider."""
    async with session.request(
        method,
        url,
        headers=headers,
        data=data or None,
        allow_redirects=False,
        proxy=_proxy(url.origin()),
    ) as reply:
        yield reply


async def await_start(reply: aiohttp.ClientResponse, watcher: Watcher) -> bytes:
    """What comes of a stream until the model begins to answer, or refuses."""
    held = b""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LONGEST_HOLD):
            while not watcher.has_begun and (chunk := await reply.content.readany()):
                held += watcher.feed(chunk)
    return held


async def relay(
    request: web.BaseRequest,
    reply: aiohttp.ClientResponse,
    extra_headers: Mapping[str, str],
    watcher: Watcher | None = None,
    held: bytes = b"",
) -> web.StreamResponse:
    """Pass the reply on as it arrives, after the part that was `held` back."""
    headers = _reply_headers(reply, extra_headers)
    response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
    if watcher is None:
        response.content_length = reply.content_length
    try:
        await response.prepare(request)
        await response.write(held)
        async for chunk in reply.content.iter_any():
            await response.write(watcher.feed(chunk) if watcher else chunk)
        await response.write_eof(watcher.feed(b"") if watcher else b"")
    except (aiohttp.ClientError, ConnectionError):
        # A reply that broke off must not look complete.
        if request.transport:
            request.transport.close()
    return response


def copy(
    reply: aiohttp.ClientResponse, extra_headers: Mapping[str, str], data: bytes
) -> web.Response:
    """A reply that has been read whole."""
    headers = _reply_headers(reply, extra_headers)
    return web.Response(status=reply.status, reason=reply.reason, headers=headers, body=data)


def _reply_headers(reply: aiohttp.ClientResponse, extra: Mapping[str, str]) -> CIMultiDict[str]:
    headers = end_to_end(reply.headers)
    headers.update(extra)
    return headers


async def tunnel(
    session: aiohttp.ClientSession, request: web.BaseRequest, url: URL
) -> web.StreamResponse:
    """Join a WebSocket that carries no history, such as a voice call, to the provider's."""
    headers = end_to_end(request.headers)
    offered = headers.get("Sec-WebSocket-Protocol", "").replace(",", " ").split()
    for name in {name for name in headers if name.lower().startswith("sec-websocket-")}:
        headers.popall(name, None)
    try:
        far = await session.ws_connect(
            url, headers=headers, protocols=offered, proxy=_proxy(url.origin()), max_msg_size=0
        )
    except aiohttp.WSServerHandshakeError as refusal:
        return web.Response(status=refusal.status if refusal.status >= 400 else 502)
    async with far:
        near = web.WebSocketResponse(protocols=[far.protocol] if far.protocol else [])
        await near.prepare(request)
        await asyncio.gather(_pump(near, far), _pump(far, near))
    return near


_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def _pump(source: _Socket, sink: _Socket) -> None:
    async for message in source:
        if message.type is aiohttp.WSMsgType.TEXT:
            await sink.send_str(message.data)
        elif message.type is aiohttp.WSMsgType.BINARY:
            await sink.send_bytes(message.data)
    await sink.close()


async def _refuse_redirected_sockets(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    # `ws_connect` has no `allow_redirects`.
    reply = await handler(request)
    if "Upgrade" in request.headers and 300 <= reply.status < 400:
        reply.close()
        raise aiohttp.WSServerHandshakeError(reply.request_info, (), status=reply.status)
    return reply


@functools.cache
def _proxy(origin: URL) -> str | None:
    """The user's HTTP proxy. aiohttp's own `trust_env` would also add passwords from .netrc."""
    if origin.host in LOOPBACK or urllib.request.proxy_bypass(origin.host or ""):
        return None
    proxies = urllib.request.getproxies()
    return proxies.get(origin.scheme) or proxies.get("all")
