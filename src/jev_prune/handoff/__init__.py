"""Handoffs: a goal with the evidence worth carrying to a fresh session or another agent."""

from jev_prune.handoff.artifact import Handoff
from jev_prune.handoff.strict import from_blocks
from jev_prune.handoff.transcript import from_transcript

__all__ = ["Handoff", "from_blocks", "from_transcript"]
