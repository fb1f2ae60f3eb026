"""Cut stale tool output from a coding agent's context instead of summarising it."""

import importlib

from jev_prune.errors import InputError, PruneError, RecallError, ScorerError, StoreError

TYPE_CHECKING = False  # Importing `typing` for this would slow every command's start.
if TYPE_CHECKING:
    from jev_prune.api import (
        Decision,
        Result,
        prune,
        recall,
        recall_attachments,
        recall_tool,
        run_recall_tool,
    )

__all__ = [
    "Decision",
    "InputError",
    "PruneError",
    "RecallError",
    "Result",
    "ScorerError",
    "StoreError",
    "prune",
    "recall",
    "recall_attachments",
    "recall_tool",
    "run_recall_tool",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("jev_prune.api"), name)
