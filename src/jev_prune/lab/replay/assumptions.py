"""What a replay takes for granted, and the prices that follow for one session."""

from dataclasses import dataclass

from jev_prune.lab.replay.script import Script
from jev_prune.model import facts

UNKNOWN_PRICE = 3.0
"""Dollars for a million input tokens of a model that is not in the table."""


@dataclass(frozen=True, slots=True)
class Assumptions:
    window: int
    """The size at which the host compacts."""
    summary_tokens: int = 5_000
    tail_tokens: int = 6_000
    """The newest part of the history, which the host keeps beside its summary."""
    price: float | None = None
    """Dollars for a million input tokens, in place of each model's list price."""
    partial_cache: bool = True
    """Whether the history before an edit stays cached, with a maker whose cache works that way."""
    model: str = ""
    """In place of each session's own."""

    def __post_init__(self) -> None:
        # In a small window, the usual sizes would leave no room to work in.
        object.__setattr__(self, "summary_tokens", min(self.summary_tokens, self.window // 10))
        object.__setattr__(self, "tail_tokens", min(self.tail_tokens, self.window // 8))


@dataclass(frozen=True, slots=True)
class Tariff:
    model: str
    dollars_per_million: float
    """Of uncached input tokens."""
    cache_read: float
    """As a multiple of that. The next two likewise."""
    cache_write: float
    output: float
    partial_cache: bool

    def dollars(self, read: int = 0, written: int = 0, output: int = 0) -> float:
        weighted = read * self.cache_read + written * self.cache_write + output * self.output
        return weighted * self.dollars_per_million / 1e6


def tariff_of(script: Script, assumed: Assumptions) -> Tariff:
    known = facts.of(script.model)
    return Tariff(
        script.model,
        assumed.price or known.dollars_per_million or UNKNOWN_PRICE,
        known.read_price,
        facts.write_price(script.model, known.longest_cache if script.has_long_cache else 0),
        known.output_price,
        assumed.partial_cache and not known.caches_at_breakpoints,
    )
