"""What the gateway knows of each Codex thread, from its requests, its hooks and its rollout."""

import re
import threading
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from jev_prune import settings
from jev_prune.gateway.counts import Past
from jev_prune.gateway.engine import LOST_PRUNES, SESSIONS_KEPT, Engine
from jev_prune.gateway.replies import Watcher
from jev_prune.hosts.codex.rollout import Rollout
from jev_prune.live.policy import Question
from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot, add_usage
from jev_prune.model.conversation import Conversation
from jev_prune.pruning.markers import VIA_TOOL
from jev_prune.settings import Settings
from jev_prune.store import Store

HOST = "codex"

UNSTOPPABLE = Question(
    "Codex wants to compact this thread, for a model switch or its own limit. A prune cannot "
    "stop that.",
    ["Compact", "Pause"],
)

_NOTICES_KEPT = 5
_SLASH_COMMAND = re.compile(r"(?<![^\s`(])/prune(?![\w/]|\.\w)")


@dataclass(slots=True)
class Asked:
    question: Question
    episode: str | None
    turn: str
    shown: bool = False
    answer: str | None = None
    nobody: bool = False


@dataclass(slots=True)
class Thread:
    name: str
    rollout: Rollout = field(default_factory=Rollout)
    parent: str = ""
    project: str = ""
    last: Watcher | None = None
    hooks_settings: tuple[Settings, str] | None = None
    """With their fault, if any. They come from the hook, which sees this Codex's environment."""
    hooked: str | None = None
    """The last turn in which the hooks ran."""
    was_announced: bool = False
    """Whether a hook has said that a request is on its way."""
    was_seen: bool = False
    """Whether any request has come through the gateway."""
    waited: str | None = None
    """The last turn in which a request was bounced for lack of the recall tool."""
    unattended: bool = False
    """A sub-agent or `codex exec`, which cancels questions as a user would."""
    asked: Asked | None = None
    consent: str | None = None
    """The turn in which Codex may compact."""
    just_compacted: bool = False
    unseen: dict[str, Any] = field(default_factory=dict)
    """The outputs that ended the request for which Compact was chosen, by call id."""
    notices: list[str] = field(default_factory=list)
    """What the next hook that can show something is to show."""

    def settings(self) -> tuple[Settings, str]:
        return self.hooks_settings or settings.load_leniently()

    def may_compact(self, turn: str) -> bool:
        """Invariant "failure is never consent": settings that cannot be read allow nothing."""
        chosen, fault = self.settings()
        has_standing_consent = not fault and chosen.when_full in ("prune-then-compact", "off")
        return self.consent == turn or has_standing_consent


class Threads:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._threads: LRUCache[str, Thread] = LRUCache(SESSIONS_KEPT)
        self._lock = threading.Lock()

    def __getitem__(self, name: str) -> Thread:
        with self._lock:
            return self._threads.setdefault(name, Thread(name))

    def session(
        self, thread: Thread, conversation: Conversation, via: str = VIA_TOOL
    ) -> tuple[Session, Past]:
        rollout, fallback = thread.rollout, self._engine.window
        rollout.follow(thread.name)
        chosen, fault = thread.settings()
        store = Store.shared(chosen.store or None)
        past = self._engine.add_counts(store, HOST, thread.name, conversation.items)
        if past.has_lost_prunes:
            self.warn(thread, f"jev-prune: this thread is whole again: {LOST_PRUNES}.")
        elif not past.is_counted and rollout.usage:
            add_usage(conversation.items, rollout.usage)
        snapshot = Snapshot(
            HOST,
            thread.name,
            conversation,
            rollout.window(fallback),
            rollout.limit(fallback),
            parent=thread.parent or rollout.parent,
            via=via,
            fold="projected",
            project=thread.project,
        )
        return self._engine.session(store, chosen, snapshot, fault), past

    def notify(self, thread: Thread, notice: str) -> None:
        if notice:
            thread.notices = [*thread.notices, in_codex_spelling(notice)][-_NOTICES_KEPT:]
            self._engine.tell(notice.removeprefix("jev-prune: "))

    def warn(self, thread: Thread, warning: str) -> None:
        if self._engine.is_new_warning(thread.name, warning):
            self.notify(thread, warning)


def in_codex_spelling(notice: str) -> str:
    """A plugin cannot add a slash command."""
    return _SLASH_COMMAND.sub("$prune", notice)
