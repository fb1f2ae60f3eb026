"""Keep an agent's context small by selecting from it instead of summarising it."""

import importlib

from jev_prune.errors import (
    ContextFullError,
    InputError,
    PruneError,
    RecallError,
    ScorerError,
    StoreError,
)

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
    from jev_prune.session import Session, is_overflow

__all__ = [
    "ContextFullError",
    "Decision",
    "InputError",
    "PruneError",
    "RecallError",
    "Result",
    "ScorerError",
    "Session",
    "StoreError",
    "is_overflow",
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
        module = "session" if name in ("Session", "is_overflow") else "api"
        return getattr(importlib.import_module(f"jev_prune.{module}"), name)
