"""Before the gateway goes: Codex kept every output, so a pruned thread is about to grow back."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jev_prune import handoff, settings, transcripts
from jev_prune.errors import InputError
from jev_prune.files import write_atomically
from jev_prune.hosts import HostError, User
from jev_prune.hosts.codex import control
from jev_prune.hosts.codex.appserver import AppServer
from jev_prune.hosts.codex.config import Route
from jev_prune.hosts.codex.rollout import Rollout
from jev_prune.hosts.codex.threads import HOST
from jev_prune.live import budget, policy
from jev_prune.live.pruner import Target
from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot
from jev_prune.settings import Settings
from jev_prune.store import Store

_GOAL = "Carry on with the work of this Codex thread."


@dataclass(frozen=True, slots=True)
class Oversized:
    thread: str
    path: Path
    tokens: int
    window: int


def settle_pruned_threads(user: User, route: Route, has_codex: bool) -> None:
    with Store.open(create=False) as store:
        threads = list(_oversized(store))
        if threads:
            user.say("Without the gateway, these pruned threads will not fit their model:")
        for each in threads:
            user.say(f"  {each.thread}: about {each.tokens:,} tokens, window {each.window:,}")
        choices = ["compact"] * has_codex + ["handoff", "leave", "cancel"]
        for each in threads:
            question = f"{each.thread}: have Codex compact it, or write a handoff for a new thread?"
            match user.choose(question, choices, "handoff"):
                case "compact":
                    _compact(each.thread, route)
                    user.say(f"Compacted {each.thread}.")
                case "handoff":
                    user.say(f"Wrote {_hand_off(each, store)}; start a new thread with it.")
                case "cancel":
                    raise HostError("cancelled; jev-prune is still installed")


def _oversized(store: Store) -> Iterator[Oversized]:
    for thread in store.sessions(HOST):
        rollout = Rollout()
        with suppress(InputError):  # The thread was deleted, or never saved.
            whole = rollout.history(thread)
            size = budget.predict(whole)
            snapshot = Snapshot(HOST, thread, whole, rollout.window(), fold="projected")
            is_pruned = bool(policy.project(Session(store, Settings(), snapshot)).edits)
            if is_pruned and size.tokens + size.margin > rollout.window():
                yield Oversized(thread, rollout.find(thread), size.tokens, rollout.window())


def _compact(thread: str, route: Route) -> None:
    """Through the gateway, so that the compactor is sent the pruned history, which fits."""
    control.ensure(route)
    with AppServer(patience=900) as codex:
        codex.call("thread/resume", threadId=thread)
        codex.call("thread/compact/start", threadId=thread)
        while (event := codex.event()).get("method") != "turn/completed":
            if event.get("method") == "error":
                problem = event["params"]["error"]["message"]
                raise HostError(f"{thread} was not compacted, so nothing was removed: {problem}")
    if (status := event["params"]["turn"]["status"]) != "completed":
        raise HostError(f"the compaction of {thread} was {status}, so nothing was removed")


def _hand_off(oversized: Oversized, store: Store) -> Path:
    conversation = transcripts.read(oversized.path)
    target = Target(tokens=oversized.window // 2)
    made = handoff.from_transcript(conversation, _GOAL, target, store, settings.load())
    file = settings.home() / "handoffs" / f"{oversized.thread}.md"
    file.parent.mkdir(exist_ok=True)
    write_atomically(file, "".join(made.markdown()).encode(errors="replace"))
    return file
