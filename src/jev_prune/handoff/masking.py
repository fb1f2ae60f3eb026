"""Invariant "local unless asked": a handoff gets passed around, so it masks credentials."""

import re
from collections.abc import Iterable

from jev_prune.model import secrets
from jev_prune.model.conversation import Output, Range
from jev_prune.model.secrets.values import is_random
from jev_prune.pruning import excerpt
from jev_prune.pruning.excerpt import Cut

_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_LONGEST_KNOWN = 2000


class Masker:
    """A key that had a name anywhere in `texts` is also masked where it stands bare."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._known: dict[str, tuple[int, str]] = {}
        """By its first long run of letters and digits: that run's offset, and the key."""
        for text in texts:
            for start, end in secrets.find(text):
                key = text[start:end]
                if len(key) <= _LONGEST_KNOWN and is_random(key) and (run := _RUN.search(key)):
                    self._known[run[0]] = run.start(), key

    def mask(self, text: str) -> str:
        return secrets.mask_ranges(text, self._find(text))

    def excerpt(self, original: Output, cut: Cut | None) -> str:
        if cut is None:
            return self.mask(original.text)
        found = self._find(original.text) if cut.kept else []
        kept = iter(cut.kept)
        return "\n".join(
            piece if is_marker else secrets.mask_ranges(piece, secrets.within(found, *next(kept)))
            for is_marker, piece in excerpt.pieces(original, cut)
        )

    def _find(self, text: str) -> list[Range]:
        found = secrets.find(text)
        for run in _RUN.finditer(text) if self._known else ():
            offset, key = self._known.get(run[0], (0, ""))
            start = run.start() - offset
            if key and start >= 0 and text.startswith(key, start):
                found.append((start, start + len(key)))
        return secrets.merged(found)
