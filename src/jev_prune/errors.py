"""The errors that callers are meant to handle."""


class PruneError(Exception):
    """Something could not be done, and nothing was changed. The message names the cause."""


class InputError(PruneError, ValueError):
    """A file, message list, option or setting cannot be used."""


class RecallError(PruneError, LookupError):
    """A recall id or range names nothing, or its output was forgotten."""


class StoreError(PruneError):
    """The archive cannot be opened, read or written."""


class ScorerError(PruneError):
    """A scorer gave no usable answer. No other scorer stands in for it."""


class ContextFullError(PruneError):
    """What a prune may not take, such as the user's words and the pins, is over the limit."""

    def __init__(self, message: str, tokens_by_kind: dict[str, int] | None = None) -> None:
        super().__init__(message)
        self.tokens_by_kind = tokens_by_kind or {}
