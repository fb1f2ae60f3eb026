"""The gateway as the Codex plugin starts it: in the background, with routes for its hooks."""

import asyncio
import hmac
import json
import sys
import time
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from yarl import URL

from jev_prune.errors import PruneError
from jev_prune.gateway.engine import Engine
from jev_prune.gateway.server import Gateway
from jev_prune.gateway.upstream import Upstream, base_url, under
from jev_prune.hosts.codex import INSTALLER, config, control, hooks
from jev_prune.hosts.codex.config import Route
from jev_prune.hosts.codex.rules import Codex

IDLE_SECONDS = 600
"""Every running Codex says hello more often than this, so the gateway leaves after the last."""
_GRACE_SECONDS = 900
"""How long a reply that is under way may run on, once another gateway has taken the port."""


@dataclass(frozen=True)
class ByLogin(Upstream):
    """Codex's default provider depends on its login, which can change while we run."""

    chatgpt: URL

    def url(self, request: web.BaseRequest) -> URL:
        base = self.chatgpt if "ChatGPT-Account-ID" in request.headers else self.base
        return under(base, request.rel_url, [self.chatgpt, self.base])


async def serve(route: Route) -> bool:
    """Says whether it ended because no Codex is left."""
    if route.upstream:
        to = Upstream(base_url(route.upstream))
    else:
        to = ByLogin(base_url(config.OPENAI), base_url(config.CHATGPT))
    engine = Engine(_log)
    codex = Codex(engine)
    gateway = Gateway(to, codex.decide, _log)
    build = {control.BUILD_HEADER: control.build()}

    async def message_in(request: web.BaseRequest) -> Any:
        given = request.headers.get(control.TOKEN_HEADER, "").encode(errors="replace")
        if not hmac.compare_digest(given, route.token.encode()):
            raise web.HTTPForbidden
        return json.loads(await request.content.read())

    async def hello(request: web.BaseRequest) -> web.Response:
        return web.Response(text=control.proof(route.token, await request.text()), headers=build)

    async def hook(request: web.BaseRequest) -> web.Response:
        message = await message_in(request)
        return web.json_response(
            await gateway.in_worker(lambda: hooks.answer(codex.threads, message))
        )

    async def stop(request: web.BaseRequest) -> web.Response:
        await message_in(request)
        await gateway.stop()
        return web.json_response({})

    async def leave_when_unused() -> bool:
        while True:
            await asyncio.sleep(min(5, IDLE_SECONDS))
            is_idle = gateway.idle_seconds() >= IDLE_SECONDS
            if is_idle or not config.route_file().exists():
                gateway.stopping.set()
                return is_idle

    gateway.own_routes = {control.PREFIX + own.__name__: own for own in (hello, hook, stop)}
    gateway.stop_on_signals()
    watch = asyncio.create_task(leave_when_unused())
    await gateway.serve(route.port, lambda port: None, _GRACE_SECONDS)
    return watch.done() and watch.result()


def _log(line: str) -> None:
    print(time.strftime("%F %T"), repr(line)[1:-1], file=sys.stderr)


def main() -> None:
    build = control.build()
    try:
        route = config.route()
        no_codex_is_left = route is not None and asyncio.run(serve(route))
        # A Codex that is running would lose its hooks if the plugin were replaced under it.
        if no_codex_is_left and build == control.build() and INSTALLER.refresh():
            _log("refreshed the plugin after an upgrade")
    except (PruneError, OSError) as error:
        _log(str(error))
        raise SystemExit(1) from None


if __name__ == "__main__":
    main()
