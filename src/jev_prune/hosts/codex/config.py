"""Codex's config.toml, and the route that sends its model traffic through the gateway."""

import dataclasses
import json
import os
import secrets
import socket
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jev_prune import settings
from jev_prune.files import write_atomically
from jev_prune.hosts import HostError

OPENAI = "https://api.openai.com/v1"
CHATGPT = "https://chatgpt.com/backend-api/codex"


@dataclasses.dataclass(frozen=True, slots=True)
class Route:
    codex_home: str
    key: list[str]
    """The setting that holds the provider's base URL."""
    previous: str | None
    """What the user's own file had there."""
    upstream: str | None
    """None for Codex's default, which depends on the login."""
    port: int
    token: str
    """Shared by the gateway and the plugin, so that each knows the other."""

    @property
    def url(self) -> str:
        # Codex enables some features by the path that its base URL ends in.
        return f"http://127.0.0.1:{self.port}{urlsplit(self.upstream or CHATGPT).path}"


def home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser().absolute()


def read() -> dict[str, Any]:
    try:
        return tomllib.loads(_text())
    except ValueError as error:
        raise HostError(f"{path()} is not valid UTF-8 TOML: {error}") from None


def path() -> Path:
    return home() / "config.toml"


def route_file(state: Path | None = None) -> Path:
    return (state or settings.home()) / "codex-gateway.json"


def route(state: Path | None = None) -> Route | None:
    """The route that is recorded in a state folder, by default the user's."""
    try:
        return Route(**json.loads(route_file(state).read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise HostError(f"{route_file(state)} is damaged") from None


def plan(effective: Mapping[str, Any], old: Route | None) -> Route:
    """The route in front of the provider in `effective`: Codex's settings from all their layers."""
    name = effective.get("model_provider") or "openai"
    key = ["openai_base_url"] if name == "openai" else ["model_providers", name, "base_url"]
    upstream = value_at(effective, key)
    if old and (key, upstream) == (old.key, old.url):
        return old
    if name != "openai" and (not upstream or value_at(effective, [*key[:2], "aws"])):
        raise HostError(
            f"the provider {name} has no plain base_url for the gateway to stand before"
        )
    port, token = (old.port, old.token) if old else (free_port(), secrets.token_hex(16))
    return Route(str(home()), key, value_at(read(), key), upstream or None, port, token)


def connect(new: Route) -> None:
    # The record comes first: after a crash, uninstall must know what to put back.
    write_atomically(route_file(), json.dumps(dataclasses.asdict(new)).encode())
    with _editing() as document:
        table = document
        for name in new.key[:-1]:
            table = table.setdefault(name, {})
        table[new.key[-1]] = new.url


def disconnect(old: Route) -> None:
    """Put the setting back, unless the user has changed it since."""
    with _editing() as document:
        if value_at(document, old.key) == old.url:
            table = value_at(document, old.key[:-1])
            if old.previous is None:
                del table[old.key[-1]]
            else:
                table[old.key[-1]] = old.previous
    route_file().unlink()


def value_at(table: Any, key: list[str]) -> Any:
    for name in key:
        table = table.get(name) if isinstance(table, Mapping) else None
    return table


def _text() -> str:
    return path().read_bytes().decode("utf-8-sig") if path().exists() else ""


@contextmanager
def _editing() -> Iterator[Any]:
    import tomlkit

    read()
    document = tomlkit.parse(before := _text())
    yield document
    if (after := tomlkit.dumps(document)) != before:
        write_atomically(path(), after.encode())


def free_port() -> int:
    """A port below those that the system hands to outgoing connections."""
    for _ in range(100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := 20000 + secrets.randbelow(10000)))
            return port
    raise HostError("no loopback port is free for the gateway")
