"""What to do at each step: the user's standing answer and the gate, turned into one action."""

import json
import os
from dataclasses import astuple, dataclass
from typing import Literal

from jev_prune import settings
from jev_prune.errors import InputError
from jev_prune.gate import Choice, Episode, Gate, Outcome
from jev_prune.live import timing
from jev_prune.live.session import NothingToPrune, Session
from jev_prune.model.edits import DropThinking, Edit, ReplaceOutput

Action = Literal["continue", "ask", "compact", "pause", "native"]

ALWAYS = "Always prune"
_CHOICES = {"Prune": Choice.PRUNE, "Compact": Choice.COMPACT, "Pause": Choice.PAUSE}
_PAUSED = "jev-prune: paused, and nothing was sent. Send a message to carry on."


@dataclass(frozen=True, slots=True)
class Question:
    title: str
    choices: list[str]


@dataclass(frozen=True, slots=True)
class Reply:
    """docs/bridge.md explains the fields."""

    action: Action
    edits: list[Edit]
    pruned: bool
    tokens: int
    notice: str
    question: Question | None = None
    episode: str | None = None


def step(
    session: Session,
    trigger: str | None = None,
    can_ask: bool = False,
    episode: str | None = None,
    answer: str | None = None,
) -> Reply:
    """Decide on the next request, or act on the answer to the question of `episode`."""
    with session:
        if session.settings.when_full == "off":
            return _reply(session, "native")
        if trigger and not _is_old_news(session, trigger):
            # The host or the provider has found this size too large, whatever the stated limit.
            session.limit = min(session.limit, session.tokens) or session.tokens
        else:
            trigger = "threshold" if session.is_full() else None
        if episode is not None and (reply := _answered(session, episode, answer, can_ask)):
            return reply
        return _when_full(session, trigger, can_ask) if trigger else _with_room(session)


def prune(session: Session) -> Reply:
    with session:
        gate = Gate(session)
        outcome = gate.manual_prune()
        if outcome is Outcome.STALE:
            return _reply(
                session, "continue", "jev-prune: the session changed; nothing was pruned."
            )
        return _reply(session, "continue", f"jev-prune: {gate.error}." if gate.error else "")


def undo(session: Session) -> Reply:
    with session:
        notice = "" if session.undo() else "jev-prune: there is no prune to undo."
        return _reply(session, "continue", notice)


def project(session: Session) -> Reply:
    with session:
        return _reply(session, "continue")


def archive(session: Session) -> Reply:
    with session:
        session.native_compact("manual")
        return _reply(session, "continue")


def _is_old_news(session: Session, trigger: str) -> bool:
    """Whether the host is going by a count from before the last prune. A refusal never is."""
    after_prune = session.budget() if session.freed_since_usage > 0 else None
    return trigger != "overflow" and after_prune is not None and after_prune.fits()


def _with_room(session: Session) -> Reply:
    if session.settings.when_full == "ask":
        return _reply(session, "continue")
    conversation, now = session.projected.conversation, session.snapshot.time
    start = timing.early_start(conversation, session.fresh(), now)
    if start is None:
        return _reply(session, "continue")
    session.trigger, session.start = "early", start
    gate = Gate(session)
    if gate.manual_prune() is Outcome.FAILED:
        session.pass_over()
    return _reply(session, "continue", f"jev-prune: {gate.error}." if _failed(gate) else "")


def _when_full(session: Session, trigger: str, can_ask: bool) -> Reply:
    gate = Gate(session)
    episode = gate.begin(os.urandom(8).hex(), trigger)
    if not (can_ask and session.settings.when_full == "ask"):
        session.trigger = trigger
        changed = "jev-prune: paused, since the session changed while it was being pruned."
        reply = _choose(session, gate, episode, _standing_choice(session, trigger), can_ask)
        return reply or _reply(session, "pause", changed)
    title = f"Context is full ({_k(session.tokens)} tokens). "
    if freed := session.would_free():
        title += f"Prune frees about {_k(freed)} of old tool output and keeps every message."
        return _ask(session, episode, title, [*_CHOICES, ALWAYS])
    return _ask(session, episode, title + "There is nothing left to prune.", ["Compact", "Pause"])


def _standing_choice(session: Session, trigger: str) -> Choice:
    """A prune just before a summary would only make its request miss the cache.

    After a refusal, though, that request may not fit without one.
    """
    if session.settings.when_full != "prune-then-compact" or trigger == "overflow":
        return Choice.PRUNE
    enough = timing.postpones_summary(session.tokens - session.would_free(), session.limit)
    return Choice.PRUNE if enough else Choice.COMPACT


def _answered(session: Session, token: str, answer: str | None, can_ask: bool) -> Reply | None:
    """None if the question has gone stale, and must be put afresh."""
    # Whatever is not one of the choices, a dismissal included, is not consent to anything.
    choice = Choice.PRUNE if answer == ALWAYS else _CHOICES.get(answer or "", Choice.PAUSE)
    if choice is Choice.PAUSE:
        return _reply(session, "pause", _PAUSED)
    try:
        episode = Episode(*json.loads(token))
    except (ValueError, TypeError):
        raise InputError("the episode is not one that a reply gave") from None
    if choice is Choice.PRUNE and episode.pruned:
        return _reply(session, "pause", _PAUSED)
    if answer == ALWAYS:
        settings.save("when_full", "prune")
    return _choose(session, Gate(session, episode), episode, choice, can_ask)


def _choose(
    session: Session, gate: Gate, episode: Episode, choice: Choice, can_ask: bool
) -> Reply | None:
    session.trigger = episode.trigger
    match gate.choose(episode.id, choice):
        case Outcome.READY:
            return _reply(session, "continue")
        case Outcome.COMPACTED:
            return _reply(session, "compact")
        case Outcome.FAILED:
            # Only our archive failed. The user chose Compact, and the host keeps its transcript.
            notice = f"jev-prune: search will not find this session's output: {gate.error}."
            return _reply(session, "compact", notice)
        case Outcome.WAITING if gate.episode:
            return _not_enough(session, gate, gate.episode, can_ask)
    return None


def _not_enough(session: Session, gate: Gate, episode: Episode, can_ask: bool) -> Reply | None:
    if _failed(gate):
        # Invariant "failure is never consent": the standing answer covers a shortfall, not this.
        why = f"The prune failed: {gate.error}."
    elif session.settings.when_full == "prune-then-compact":
        return _choose(session, gate, episode, Choice.COMPACT, can_ask)
    else:
        why = f"Pruning is not enough: the context still holds {_k(session.tokens)} tokens."
    if can_ask:
        return _ask(session, episode, why, ["Compact", "Pause"])
    remedy = "" if _failed(gate) else ', or set when_full = "prune-then-compact" to let this go on'
    setting = f'when_full is "{session.settings.when_full}"'
    notice = f"jev-prune: paused ({setting}). {why} Compact the session yourself{remedy}."
    return _reply(session, "pause", notice)


def _failed(gate: Gate) -> bool:
    return gate.error is not None and not isinstance(gate.error, NothingToPrune)


def _ask(session: Session, episode: Episode, title: str, choices: list[str]) -> Reply:
    return _reply(session, "ask", "", Question(title, choices), json.dumps(astuple(episode)))


def _reply(
    session: Session,
    action: Action,
    notice: str = "",
    question: Question | None = None,
    episode: str | None = None,
) -> Reply:
    if (event := session.committed) and not notice:
        verb = "restored" if event.trigger == "undo" else "pruned"
        outputs = f"{event.outputs} tool output{'s' * (event.outputs != 1)}"
        sizes = f"{_k(event.tokens_before)} to {_k(event.tokens_after)} tokens"
        dropped = f", dropping {event.thinking_dropped} thinking blocks that this invalidated"
        notice = f"jev-prune: {verb} {outputs}, {sizes}{dropped * bool(event.thinking_dropped)}."
    edits: list[Edit] = [DropThinking(at) for at in session.projected.drop_thinking]
    edits += [
        ReplaceOutput(o.at, o.call_id, o.text, o.attachments) for o in session.projected.edits
    ]
    return Reply(action, edits, bool(event), session.tokens, notice, question, episode)


def _k(count: int) -> str:
    return f"{count / 1000:.0f}k" if count >= 10_000 else f"{count / 1000:.1f}k"
