"""Pruning a running session: what every host and the gateway share."""

from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot

__all__ = ["Session", "Snapshot"]
