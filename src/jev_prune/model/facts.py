"""What each model takes, costs and does with thinking.

The rules go by maker and version, so that a model newer than this file is treated as its maker's
latest. Windows and prices come from models.json, which scripts/model_table.py writes.
"""

import json
import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

Maker = Literal["anthropic", "openai", "google", "other", ""]
Version = tuple[int, int]

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_HOURLY_WRITE_PRICE = 2.0


@dataclass(frozen=True, slots=True)
class Facts:
    """The defaults are those that are safe for a model of which nothing is known."""

    maker: Maker = ""
    version: Version = (99, 0)
    window: int | None = None
    """In tokens, reply included. None if unknown."""
    stale_thinking: Literal["refused", "discarded", "accepted"] = "refused"
    """What the server does with sealed thinking once something before it has changed."""
    keeps_thinking: bool = True
    """Whether earlier turns' thinking fills the window. The current turn's always does."""
    may_drop_thinking: bool = False
    """Whether the maker lets a client remove thinking from the oldest end."""
    shortest_cache: int = 5 * _MINUTE
    """Seconds for which an unused cache entry surely lives."""
    longest_cache: int = _DAY
    """Seconds after which it is surely gone."""
    caches_at_breakpoints: bool = True
    """Whether a prefix is reused only up to a place that an earlier request marked."""
    read_price: float = 0.1
    """Of a cached token, where an uncached input token costs 1. The next two likewise."""
    write_price: float = 1.25
    output_price: float = 5.0
    dollars_per_million: float | None = None
    """Of uncached input tokens, at the maker's list price. None if unknown."""


_CLAUDE = re.compile(r"opus|sonnet|haiku|fable|mythos")
_OPENAI = re.compile(r"gpt(?!-oss)|codex|\bo[1-9]\b")
_OTHER = re.compile(
    r"deepseek|kimi|moonshot|glm|minimax|mimo|qwen|qwq|grok|llama|gemma|stral\b|gpt-oss|\bnova\b"
)
_VERSION = re.compile(r"(?<![\da-z])(\d\d?)(?:-(\d))?(?!\d)")
_ROUTE = re.compile(r"^.*/|^(?:[a-z-]+\.)+(?=[a-z])")
_RELEASE = re.compile(r"(?:[-@](?:\d{8}|\d{4}-\d\d-\d\d|latest|preview|v\d:\d)|\[1m\]|-)+$")

_BINDS_SINCE = {"fable": (5, 1), "mythos": (5, 1)}
_KEEPS_SINCE = {"opus": (4, 5), "sonnet": (4, 6), "fable": (0, 0), "mythos": (0, 0)}


@lru_cache(maxsize=256)
def of(model: str) -> Facts:
    """The facts of a model, named as its maker, a cloud or a router names it."""
    name = key(model)
    facts = _rules(name)
    if not facts.maker and _OTHER.search(model.lower()):  # Only the route names the maker.
        facts = _rules(model.lower())
    if row := _table().get(name):
        window, base, read, write, output = row
        facts = replace(
            facts,
            window=int(window) if window else None,
            read_price=round(read / base, 4) if read else facts.read_price,
            write_price=round(write / base, 4) if write else 1.0,
            output_price=round(output / base, 4),
            dollars_per_million=base,
        )
    return replace(facts, window=1_000_000) if model.lower().endswith("[1m]") else facts


def write_price(model: str, cache_seconds: int) -> float:
    """Anthropic charges more for a cache entry that is to last an hour."""
    facts = of(model)
    is_hourly = facts.maker == "anthropic" and cache_seconds >= _HOUR
    return _HOURLY_WRITE_PRICE if is_hourly else facts.write_price


def key(model: str) -> str:
    """A name without its route and date: us.anthropic.claude-opus-4-5-20251101-v1:0, say."""
    name = _ROUTE.sub("", _ROUTE.sub("", model.strip().lower()[-200:]))
    name = _RELEASE.sub("", name).replace(".", "-")
    line, version = _CLAUDE.search(name), _version(name)
    if line and version and not _OTHER.search(name):
        return f"claude-{line[0]}-{version[0]}-{version[1]}"
    return name


def _version(name: str) -> Version | None:
    found = _VERSION.search(name)
    return (int(found[1]), int(found[2] or 0)) if found else None


def _rules(name: str) -> Facts:
    version = _version(name) or Facts().version
    # First, since distilled models carry their teacher's name as well.
    if _OTHER.search(name):
        is_slow_to_expire = "deepseek" in name
        return Facts(
            "other",
            stale_thinking="accepted",
            shortest_cache=_HOUR if is_slow_to_expire else 5 * _MINUTE,
            longest_cache=7 * _DAY if is_slow_to_expire else _DAY,
            caches_at_breakpoints=False,
            write_price=1.0,
        )
    if (line := _CLAUDE.search(name)) or "claude" in name:
        return _claude(line[0] if line else "", version)
    if _OPENAI.search(name):
        return _openai(version if name.startswith("gpt") else (4, 0))
    if "gemini" in name:
        return Facts(
            "google",
            version,
            stale_thinking="accepted",
            caches_at_breakpoints=False,
            write_price=1.0,
        )
    return Facts()


def _claude(line: str, version: Version) -> Facts:
    keeps = version >= _KEEPS_SINCE.get(line, (5, 0))
    return Facts(
        "anthropic",
        version,
        stale_thinking="refused" if version >= _BINDS_SINCE.get(line, (5, 5)) else "accepted",
        keeps_thinking=keeps,
        # Older models hold only the current turn's thinking, and want all of that back.
        may_drop_thinking=keeps,
        longest_cache=_HOUR,
    )


def _openai(version: Version) -> Facts:
    is_recent = version >= (5, 6)
    return Facts(
        "openai",
        version,
        stale_thinking="discarded" if version >= (6, 1) else "accepted",
        keeps_thinking=is_recent,
        may_drop_thinking=True,
        shortest_cache=30 * _MINUTE if is_recent else 5 * _MINUTE,
        caches_at_breakpoints=is_recent,
        write_price=1.25 if is_recent else 1.0,
    )


@cache
def _table() -> dict[str, list[float]]:
    """By key: the window, then the dollars for a million tokens in, read, written and out."""
    rows: dict[str, list[float]] = json.loads(Path(__file__).with_name("models.json").read_bytes())
    return rows
