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
