"""How many tokens a request may have: by the user's word, the provider's, or the model's facts."""

import threading

from cachetools import LRUCache

from jev_prune.gateway.counts import Sent
from jev_prune.model import facts

_MODELS_KEPT = 256
_BELOW_A_REFUSAL = 0.9
"""Where the window is taken to lie, as a share of a request that was refused with no figure."""


class Windows:
    def __init__(self, stated: int) -> None:
        self._stated = stated
        self._learned: LRUCache[str, int] = LRUCache(_MODELS_KEPT)
        """By model. Zero where the provider has taken more than we believed."""
        self._lock = threading.Lock()

    def learn(self, last: Sent) -> None:
        """A window that a refusal states is a fact about the model, so every session gains."""
        watcher = last.watcher
        believed = self._of_model(watcher.model)
        with self._lock:
            if watcher.stated_window:
                self._learned[watcher.model] = watcher.stated_window
            elif watcher.usage and 0 < believed < watcher.usage.input:
                self._learned[watcher.model] = 0

    def of(self, model: str, ceiling: int) -> int:
        """Zero if it is unknown."""
        with self._lock:
            learned = self._learned.get(model, 0)
        known = (self._stated or self._of_model(model), learned, ceiling)
        return min(filter(None, known), default=0)

    def _of_model(self, model: str) -> int:
        with self._lock:
            return self._learned.get(model, facts.of(model).window or 0)


def ceiling_after(last: Sent | None, model: str) -> int:
    """What a refusal with no figure says of the window. It is a guess, kept to its own history."""
    if last is None or last.watcher.model != model:
        return 0
    if last.watcher.overflowed and not last.watcher.stated_window:
        return int(last.tokens * _BELOW_A_REFUSAL)
    if last.watcher.usage and last.watcher.usage.input > last.ceiling:
        return 0
    return last.ceiling
