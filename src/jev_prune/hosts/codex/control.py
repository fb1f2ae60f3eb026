"""Starting, stopping and talking to the gateway that serves Codex.

Run as a module, it is the hook that holds a prompt back while the gateway cannot start.
"""

import hashlib
import hmac
import http.client
import json
import os
import secrets
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from jev_prune import hosts, settings
from jev_prune.errors import PruneError
from jev_prune.hosts import HostError
from jev_prune.hosts.codex import config
from jev_prune.hosts.codex.config import Route

PREFIX = "/_jev-prune/"
TOKEN_HEADER = "X-Jev-Prune-Token"
BUILD_HEADER = "X-Jev-Prune-Build"
_PATIENCE = 45


def proof(token: str, challenge: str) -> str:
    return hmac.new(token.encode(), challenge.encode(), "sha256").hexdigest()


def build() -> str:
    """Tells the jev-prune that is on disk now from any other. An upgrade rewrites this file."""
    file = Path(__file__)
    return hashlib.sha256(b"%s %d" % (bytes(file), file.stat().st_mtime_ns)).hexdigest()[:16]


def is_running(route: Route) -> bool:
    return running_build(route) is not None


def running_build(route: Route) -> str | None:
    """Raises if some other program has the port, since Codex would send it the user's login."""
    challenge = secrets.token_hex(16)
    try:
        answer, running = _post(route, "hello", challenge.encode(), {}, _PATIENCE)
    except ConnectionError:
        return None
    except TimeoutError:
        raise HostError(f"the program on port {route.port} does not answer") from None
    except http.client.HTTPException:
        answer, running = b"", ""
    if answer != proof(route.token, challenge).encode():
        raise HostError(f"another program is using the gateway's port, {route.port}")
    return running


def is_taken(route: Route) -> bool:
    try:
        is_running(route)
    except HostError:
        return True
    return False


def ensure(route: Route) -> None:
    if is_running(route):
        return
    gateway = _start(route)
    deadline = time.monotonic() + _PATIENCE
    while True:
        # Ours may have lost the port to one that another Codex started at the same time.
        gave_up = gateway.poll() is not None or time.monotonic() > deadline
        if is_running(route):
            return
        if gave_up:
            raise HostError(f"the gateway did not start; see {_log()}")
        time.sleep(0.05)


def ensure_current(route: Route) -> None:
    """Replace a gateway that was started before an upgrade."""
    if running_build(route) != build():
        stop(route)
        ensure(route)


def _start(route: Route) -> subprocess.Popen[bytes]:
    # One gateway serves every Codex, so the overrides of the one that starts it must not stick.
    overrides = {f"JEV_PRUNE_{name.upper()}" for name in settings.Settings.__slots__}
    env = {name: value for name, value in os.environ.items() if name not in overrides}
    if certificates := env.get("CODEX_CA_CERTIFICATE"):
        env["SSL_CERT_FILE"] = certificates
    with open(_log(), "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as output:
        return subprocess.Popen(
            hosts.launch("jev_prune.hosts.codex.daemon")["command"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=settings.home(),
            env=env | {"CODEX_HOME": route.codex_home},
            start_new_session=True,
        )


def _log() -> Path:
    return settings.home() / "codex-gateway.log"


def stop(route: Route) -> None:
    """Returns once it takes no new requests. Replies that are under way run to their end."""
    with suppress(HostError, ConnectionError):
        if is_running(route):
            call(route, "stop", {})


def call(route: Route, name: str, message: dict[str, Any]) -> dict[str, Any]:
    answer, _ = _post(route, name, json.dumps(message).encode(), {TOKEN_HEADER: route.token}, 300)
    reply: dict[str, Any] = json.loads(answer)
    return reply


def _post(
    route: Route, name: str, data: bytes, headers: dict[str, str], timeout: float
) -> tuple[bytes, str]:
    """The answer, and the build of the gateway that gave it."""
    with closing(http.client.HTTPConnection("127.0.0.1", route.port, timeout)) as connection:
        connection.request("POST", PREFIX + name, data, headers)
        response = connection.getresponse()
        return response.read(), response.getheader(BUILD_HEADER, "")


def main() -> None:
    try:
        if route := config.route():
            ensure_current(route)
    except (PruneError, OSError) as error:
        reason = f"jev-prune: {error}. Run `jev-prune install codex`, then restart Codex."
        print(json.dumps({"decision": "block", "reason": reason}))


if __name__ == "__main__":
    main()
