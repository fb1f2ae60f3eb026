"""The counts that Anthropic and OpenAI give. Proxies mix the spellings, so they are read as one."""

from typing import Any

from jev_prune.formats import parts
from jev_prune.formats.parts import Part, dig
from jev_prune.model.conversation import Usage


def count(counts: Any, *path: str) -> int:
    """A number of tokens, or 0 for anything else."""
    value = dig(counts, *path)
    is_count = isinstance(value, int | float) and 0 < value < 1 << 40
    return int(value) if is_count else 0


def counted(sent: int, written: int, cached: int) -> Usage | None:
    return Usage(sent, written, cached) if sent or written else None


def of_reply(reply: Part) -> Usage | None:
    """Of a whole reply, or of an event, which may hold the reply so far."""
    nested = dig(reply, "response", "usage") or dig(reply, "message", "usage")
    return of_counts(nested or reply.get("usage"))


def of_counts(counts: Any) -> Usage | None:
    """Of a `usage` object. Its `input` is 0 where that does not tell the size of the context."""
    # With server tools, one request is several rounds, and the top level is their sum.
    rounds = [r for r in parts.objects_in(dig(counts, "iterations")) if r.get("type") == "message"]
    if rounds:
        counts = rounds[-1]
    written = count(counts, "output_tokens") or count(counts, "completion_tokens")
    if any(
        count(counts, "server_tool_use", f"web_{tool}_requests") for tool in ("search", "fetch")
    ):
        return counted(0, written, 0)
    cached_within = (
        count(counts, "prompt_tokens_details", "cached_tokens")
        or count(counts, "input_tokens_details", "cached_tokens")
        or count(counts, "prompt_cache_hit_tokens")
        or count(counts, "cached_input_tokens")
        or count(counts, "cached_tokens")
    )
    cached_apart = count(counts, "cache_read_input_tokens")
    sent = count(counts, "prompt_tokens") or count(counts, "input_tokens")
    # OpenAI's totals include the cache, also where a proxy repeats Anthropic's fields beside them.
    if not count(counts, "prompt_tokens") and not dig(counts, "input_tokens_details"):
        sent += cached_apart + count(counts, "cache_creation_input_tokens")
    return counted(sent, written, cached_within or cached_apart)
