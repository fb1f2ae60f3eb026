"""What to do at each step: the user's standing answer and the gate, turned into one action."""

import json
import os
import threading
from dataclasses import astuple, dataclass, replace
from typing import Literal

from cachetools import TTLCache

from jev_prune import settings
from jev_prune.errors import InputError
from jev_prune.gate import Choice, Episode, Gate, Outcome
from jev_prune.live import attempt, timing, wording
from jev_prune.live.attempt import Attempt
from jev_prune.live.session import NothingToPrune, Occasion, Session
from jev_prune.model.edits import Edit

Action = Literal["continue", "ask", "compact", "pause", "native"]

ALWAYS = "Always prune"
USAGE = "Usage: /prune, /prune undo, /prune status, /prune [un]pin PATH|TOOL, /prune focus WORDS"
_CHOICES = {"Prune": Choice.PRUNE, "Compact": Choice.COMPACT, "Pause": Choice.PAUSE}
_PAUSED = "jev-prune: paused, and nothing was sent. Send a message to carry on."
_LONGEST_STEERING = 1000

# A standing fault is told every ten minutes, not at every step.
_TOLD: TTLCache[tuple[str, str], bool] = TTLCache(1000, 600)
_TOLD_LOCK = threading.Lock()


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
    why: str = ""
    """For a pause that nobody chose, just its cause."""
    failure: Exception | None = None
    """What stopped the prune, if the pause is for that and not for a shortfall."""


def step(
    session: Session,
    trigger: str | None = None,
    can_ask: bool = False,
    episode: str | None = None,
    answer: str | None = None,
) -> Reply:
    """Decide on the next request, or act on the answer to the question of `episode`."""
    session.load()
    if session.settings.when_full == "off":
        return _reply(session, "native")
    if session.projected.is_restoring:
        return _reply(session, "continue")
    occasion = _occasion(session, trigger)
    if episode is not None:
        limit = occasion.limit if occasion else session.limit
        if reply := _answered(session, limit, episode, answer, can_ask):
            return reply
    return _when_full(Attempt(session, occasion), can_ask) if occasion else _with_room(session)


def prune(session: Session) -> Reply:
    session.load()
    gate = Gate(Attempt(session, Occasion("manual", session.limit)))
    if gate.manual_prune() is Outcome.STALE:
        return _reply(session, "continue", "jev-prune: the session changed; nothing was pruned.")
    return _reply(session, "continue", _why_not(gate))


def undo(session: Session) -> Reply:
    session.load()
    if not session.undo():
        return _reply(session, "continue", "jev-prune: there is no prune to undo.")
    reply = _reply(session, "continue")
    if session.committed and 0 < session.limit <= session.committed.tokens_after:
        warning = "That does not fit, so the next request will find the context full."
        return replace(reply, notice=f"{reply.notice} {warning}")
    return reply


def project(session: Session) -> Reply:
    session.load()
    return _reply(session, "continue")


def archive(session: Session) -> Reply:
    session.load()
    session.archive_outputs()
    return _reply(session, "continue")


def command(session: Session, text: str) -> Reply:
    """Run /prune with what the user typed after it."""
    word, *rest = text.split(maxsplit=1) or [""]
    argument = "".join(rest).strip()
    match word.lower(), argument:
        case "", _:
            return prune(session)
        case "undo", "":
            return undo(session)
    session.load()
    return _reply(session, "continue", _look_or_steer(session, word.lower(), argument))


def _look_or_steer(session: Session, word: str, argument: str) -> str:
    steering = session.steering
    if len(argument) > _LONGEST_STEERING:
        return f"jev-prune: that is over {_LONGEST_STEERING} characters; nothing was changed."
    pattern = argument.strip("'\"`").removeprefix("@")
    if word == "status" and not argument:
        return wording.status(session)
    if word == "pin" and pattern:
        session.steer(replace(steering, pins=tuple(dict.fromkeys([*steering.pins, pattern]))))
        return wording.pinned(session, pattern)
    if word == "unpin" and pattern in steering.pins:
        session.steer(replace(steering, pins=tuple(p for p in steering.pins if p != pattern)))
        return f"jev-prune: {pattern} is no longer pinned."
    if word == "unpin" and pattern:
        return f"jev-prune: {pattern} is not among this session's pins."
    if word == "focus":
        session.steer(replace(steering, focus=argument))
        focus = f"prunes will favour what bears on: {argument}"
        return f"jev-prune: {focus if argument else 'the focus is cleared.'}"
    return USAGE


def _occasion(session: Session, trigger: str | None) -> Occasion | None:
    """None while there is room."""
    if trigger and not _is_from_before_last_prune(session, trigger):
        # The host or the provider has found this size too large, whatever the stated limit.
        return Occasion(trigger, min(session.limit, session.tokens) or session.tokens)
    return Occasion("threshold", session.limit) if attempt.is_full(session) else None


def _is_from_before_last_prune(session: Session, trigger: str) -> bool:
    """Whether the host is going by a count that no longer holds. A refusal never is."""
    if trigger == "overflow" or session.freed_since_usage <= 0:
        return False
    budget = attempt.room_after_prune(session, session.limit)
    return budget is not None and budget.fits()


def _with_room(session: Session) -> Reply:
    if not session.settings.prune_early or session.fault:
        return _reply(session, "continue")
    conversation, now = session.projected.conversation, session.snapshot.time
    start = timing.early_start(conversation, session.fresh(), now, session.can_fold)
    if start is None:
        return _reply(session, "continue")
    gate = Gate(Attempt(session, Occasion("early", session.limit, start)))
    if gate.manual_prune() is Outcome.FAILED:
        session.pass_over()
    return _reply(session, "continue", _why_not(gate) if _failed(gate) else "")


def _when_full(host: Attempt, can_ask: bool) -> Reply:
    session, gate = host.session, Gate(host)
    episode = gate.begin(os.urandom(8).hex(), host.occasion.trigger)
    follows_undo = session.prune.is_undo
    if can_ask and session.settings.when_full == "ask":
        return _first_question(host, episode)
    reply = _choose(host, gate, episode, _standing_choice(host), can_ask) or _overtaken(host)
    if follows_undo and reply.pruned:
        why = "The undo had left the context full, and nobody was asked."
        return replace(reply, notice=f"{reply.notice} {why}")
    return reply


def _first_question(host: Attempt, episode: Episode) -> Reply:
    session = host.session
    since = " since the undo" if session.prune.is_undo else ""
    title = f"Context is full{since} ({wording.size(session.tokens)} tokens)."
    if session.fault:
        return _ask(session, episode, f"{title} No prune can be made: {session.fault}.")
    plan = session.forecast(host.occasion)
    if plan.is_empty or session.snapshot.via is None:
        return _ask(session, episode, f"{title} There is nothing left to prune.")
    return _ask(session, episode, f"{title} {wording.offer(session, plan)}", can_prune=True)


def _overtaken(host: Attempt) -> Reply:
    """The session changed while it was being pruned. Another request's prune may well do."""
    session = host.session
    session.load()
    budget = host.budget()
    if budget is not None and budget.fits():
        return _reply(session, "continue")
    why = "The session changed while it was being pruned."
    return replace(_reply(session, "pause", f"jev-prune: paused. {why}"), why=why)


def _standing_choice(host: Attempt) -> Choice:
    """A prune just before a summary would only make its request miss the cache.

    After a refusal, though, that request may not fit without one.
    """
    session, occasion = host.session, host.occasion
    may_compact = session.settings.when_full == "prune-then-compact" and not session.fault
    if not may_compact or occasion.trigger == "overflow":
        return Choice.PRUNE
    plan = session.forecast(occasion)
    after = session.tokens - int((plan.tokens_before - plan.tokens_after) * session.scale)
    return Choice.PRUNE if timing.postpones_summary(after, occasion.limit) else Choice.COMPACT


def _answered(
    session: Session, limit: int, token: str, answer: str | None, can_ask: bool
) -> Reply | None:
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
    host = Attempt(session, Occasion(episode.trigger, limit))
    return _choose(host, Gate(host, episode), episode, choice, can_ask)


def _choose(
    host: Attempt, gate: Gate, episode: Episode, choice: Choice, can_ask: bool
) -> Reply | None:
    match gate.choose(episode.id, choice):
        case Outcome.READY:
            return _reply(host.session, "continue")
        case Outcome.COMPACTED:
            return _reply(host.session, "compact")
        case Outcome.FAILED:
            # Only our archive failed. The user chose Compact, and the host keeps its transcript.
            notice = f"jev-prune: search will not find this session's output: {gate.error}."
            return _reply(host.session, "compact", notice)
        case Outcome.WAITING if gate.episode:
            return _not_enough(host, gate, gate.episode, can_ask)
    return None


def _not_enough(host: Attempt, gate: Gate, episode: Episode, can_ask: bool) -> Reply | None:
    session = host.session
    if gate.error and _failed(gate):
        # Invariant "failure is never consent": the standing answer covers a shortfall, not this.
        why = f"The prune failed: {wording.failure(gate.error)}."
    elif session.settings.when_full == "prune-then-compact":
        return _choose(host, gate, episode, Choice.COMPACT, can_ask)
    else:
        holds = wording.size(session.tokens)
        why = f"Pruning is not enough: the context still holds {holds} tokens."
    if can_ask:
        return _ask(session, episode, why)
    remedy = "" if _failed(gate) else ', or set when_full = "prune-then-compact" to let this go on'
    setting = f'when_full is "{session.settings.when_full}"'
    notice = f"jev-prune: paused ({setting}). {why} Compact the session yourself{remedy}."
    failure = gate.error if _failed(gate) else None
    return replace(_reply(session, "pause", notice), why=why, failure=failure)


def _failed(gate: Gate) -> bool:
    return gate.error is not None and not isinstance(gate.error, NothingToPrune)


def _why_not(gate: Gate) -> str:
    if gate.error is None:
        return ""
    failed = "the prune failed: " if _failed(gate) else ""
    return f"jev-prune: {failed}{wording.failure(gate.error)}."


def _ask(session: Session, episode: Episode, title: str, can_prune: bool = False) -> Reply:
    question = Question(title, [*_CHOICES, ALWAYS] if can_prune else ["Compact", "Pause"])
    return replace(_reply(session, "ask"), question=question, episode=json.dumps(astuple(episode)))


def _reply(session: Session, action: Action, notice: str = "") -> Reply:
    event = session.committed
    if not notice:
        notice = wording.result(session, event) if event else _standing_fault(session)
    return Reply(action, session.projected.edits, bool(event), session.tokens, notice)


def _standing_fault(session: Session) -> str:
    if session.fault:
        notice = f"jev-prune: earlier prunes hold, but no new one is made: {session.fault}."
    elif session.has_lost_its_fold:
        notice = "jev-prune: part of this session's fold was forgotten, so its steps are back."
    else:
        return ""
    with _TOLD_LOCK:
        if (session.name, notice) in _TOLD:
            return ""
        _TOLD[session.name, notice] = True
    return notice
