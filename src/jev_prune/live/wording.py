"""What a live session tells its user. None of it goes to the model."""

from collections import Counter

from jev_prune.errors import PruneError
from jev_prune.live.session import Occasion, Session
from jev_prune.pruning import pins
from jev_prune.pruning.foldable import user_messages
from jev_prune.pruning.plan import Plan
from jev_prune.settings import Settings
from jev_prune.store import Event

_KINDS = {
    "output": "tool output",
    "calls": "calls",
    "thinking": "thinking",
    "assistant": "the agent's messages",
    "user": "your messages and the host's notes",
    "system": "the system prompt",
}


def size(tokens: int) -> str:
    if abs(tokens) < 100:
        return str(tokens)
    return f"{tokens / 1000:.0f}k" if abs(tokens) >= 10_000 else f"{tokens / 1000:.1f}k"


def offer(session: Session, plan: Plan) -> str:
    """What Prune would do, for the question."""
    freed = int((plan.tokens_before - plan.tokens_after) * session.scale)
    steps = plan.fold.steps if plan.fold else 0
    does = _listed(
        _counted("shortens", len(plan.outputs), "output"),
        _counted("drops", plan.thinking_lost, "thinking block"),
        _counted("folds", steps, "old step"),
    )
    does = does or "folds old messages"
    return f"Prune frees about {size(freed)}: it {does}; it keeps {_yours(session)}."


def result(session: Session, event: Event) -> str:
    sizes = f"{size(event.tokens_before)} to {size(event.tokens_after)} tokens"
    dropped = _counted("dropped", event.thinking_dropped, "thinking block")
    if event.trigger == "undo":
        did = _listed("undid the last prune", dropped and f"{dropped} that this invalidated")
        return f"jev-prune: {did}, {sizes}."
    did = _listed(
        _counted("shortened", event.outputs, "tool output"),
        dropped,
        _counted("folded", event.steps_folded, "old step"),
    )
    freed = size(event.tokens_before - event.tokens_after)
    return f"jev-prune: pruned {sizes}, freeing {freed}: {did or 'folded old messages'}."


def status(session: Session) -> str:
    full = f"{size(session.tokens)} tokens"
    if session.limit:
        full += f" of {size(session.limit)} ({session.tokens / session.limit:.0%} full)"
    lines = [f"jev-prune: {full}.", f"Filled by: {filling(session)}."]
    plan = session.forecast(Occasion("manual", session.limit))
    lines.append("A prune would free nothing yet." if plan.is_empty else offer(session, plan))
    survey, folds = session.surveyed.survey, session.surveyed.foldable.ledger
    folded = sum(entry.kind == "step" and entry.fold > 0 for entry in folds.entries)
    done = _listed(_counted("", len(survey.cuts), "output"), _counted("", folded, "folded step"))
    if done:
        lines.append(f"Archived and recallable: {done}.")
    pinned = Counter(each.pin for each in survey.exchanges if each.pin not in ("", pins.UNSEEN))
    reasons = ", ".join(f"{reason} ({count})" for reason, count in pinned.most_common())
    lines.append(f"Pinned outputs: {reasons or 'none'}.")
    if session.steering.pins:
        lines.append(f"Pinned for this session: {', '.join(session.steering.pins)}.")
    if session.steering.focus:
        lines.append(f"Focus: {session.steering.focus}")
    return "\n".join(lines)


def pinned(session: Session, pattern: str) -> str:
    survey = session.surveyed.survey
    only_this = Settings(pin_tools=(pattern,), pin_paths=(pattern,))
    matches = [exchange.position for exchange, _ in pins.by_user(survey.exchanges, only_this)]
    so_far = _counted("It matches", len(matches), "output") or "Nothing here matches it"
    said = f"jev-prune: pinned {pattern} for this session. {so_far} so far."
    if shortened := sum(position in survey.cuts for position in matches):
        said += f" Already shortened: {shortened}; the next prune or an undo brings that back."
    return said


def failure(error: Exception) -> str:
    """An error that was not written for users says little without its type."""
    cause = str(error).removesuffix(".")
    return cause if isinstance(error, PruneError | OSError) else f"{type(error).__name__}: {cause}"


def filling(session: Session) -> str:
    """What takes the room, largest first."""
    by_kind = session.surveyed.survey.by_kind()
    sizes = {_KINDS[kind]: int(tokens * session.scale) for kind, tokens in by_kind.items()}
    sizes["what the host adds"] = session.tokens - sum(sizes.values())
    largest_first = sorted(sizes.items(), key=lambda named: named[1], reverse=True)
    shown = [f"{name} {size(tokens)}" for name, tokens in largest_first if tokens >= 50]
    return ", ".join(shown) or "almost nothing"


def _yours(session: Session) -> str:
    surveyed = session.surveyed
    count = user_messages(surveyed.survey.conversation.items, surveyed.foldable)
    few = {0: "your words", 1: "your message", 2: "both of your messages"}
    return few.get(count, f"all {count} of your messages")


def _counted(verb: str, count: int, noun: str) -> str:
    if not count:
        return ""
    return f"{verb} {count} {noun if count == 1 else noun + 's'}".lstrip()


def _listed(*phrases: str) -> str:
    *earlier, last = [phrase for phrase in phrases if phrase] or [""]
    return f"{', '.join(earlier)} and {last}" if earlier else last
