"""A transcript folded to the size of a first message.

The prune chooses which steps and which of their lines stay. This module sets its budget, and lays
the result out for a reader who starts with nothing.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from jev_prune.handoff.artifact import Block, Handoff, Section, size_of
from jev_prune.handoff.carried import Carried, carried_of
from jev_prune.handoff.masking import Masker
from jev_prune.handoff.quoting import notes_on, text_of
from jev_prune.handoff.repinning import repinned
from jev_prune.handoff.timeline import BLOCK_TOKENS, Timeline
from jev_prune.live.pruner import Pruner, Target, originals_of
from jev_prune.model import tokens
from jev_prune.model.conversation import Call, Conversation, Item, Output, Text
from jev_prune.pruning import frames, pins
from jev_prune.pruning.plan import Goal, Plan
from jev_prune.pruning.ratings import Exchange, Scores
from jev_prune.pruning.record import inline
from jev_prune.scorers import Scorer, scorer_for
from jev_prune.store import Archived

DEFAULT_TOKENS = 20_000

_FRAME_TOKENS = 500
"""The headings and notes."""
_SUMMARY_SHARE = 0.4
_REPORTS_SHARE = 0.1
"""Of the target, the most that is set aside for each before the steps are chosen."""
_STEPS_SHARE = 0.55
"""Of the room that is then left, what the steps that stay get. The rest is for their headings, the
agent's closing messages and the folded steps' lines."""
_CALLS_SHARE = 0.65
"""Of the steps' room, the most that goes to their calls."""
_MOST_KEPT = 0.9
"""Of the target. Beyond it, large calls that no fold could take give way to a line."""
_MARGIN = 0.99
_FULL = 0.9
_REDRAFTS = 2
_FILES = 80
_DEEPEST = 20

_HOW_TO_RECALL = (
    "`jev-prune recall ID` prints a folded step or a shortened result whole, and `jev-prune recall "
    "--search WORDS` finds one. They work on the machine that wrote this, as does the recall tool."
)
_JOBS = "A job that is shown as running belonged to the old session, and may have ended."
_UNREADABLE = "The provider had compacted the start of the session into a form only it can read."


class _ScoredOnce:
    """A handoff tries a few budgets, and a scorer may cost money."""

    def __init__(self, scorer: Scorer) -> None:
        self.name, self._scorer = scorer.name, scorer
        self._scores: Scores | None = None

    def score(self, conversation: Conversation, exchanges: Sequence[Exchange], room: int) -> Scores:
        self._scores = self._scores or self._scorer.score(conversation, exchanges, room)
        return self._scores


def make(conversation: Conversation, goal: str, target: Target, pruner: Pruner) -> Handoff:
    pruner = replace(pruner, scorer=_ScoredOnce(pruner.scorer or scorer_for(pruner.settings)))
    writer = _Writer(conversation, goal, pruner)
    size = writer.size_for(target)
    draft = writer.draft(size, 0)
    # A short session has few messages and lines, and its steps can have what they leave.
    extra = 0
    for _ in range(_REDRAFTS):
        if draft.plan.is_empty or draft.tokens > _FULL * size:
            break
        extra += int((size - draft.tokens) * _STEPS_SHARE)
        larger = writer.draft(size, extra)
        if larger.tokens > size:
            break
        draft = larger

    event = None if draft.plan.is_empty else pruner.event(draft.plan, "handoff")
    pruner.store.commit(pruner.session, originals_of(draft.plan) | draft.originals, event)
    if draft.tokens <= size:
        return draft.handoff
    missed = (
        f"The target of {size:,} tokens is not met: the user's messages and answers, the plan, "
        f"pinned results and the agent's last message take about {draft.tokens:,}."
    )
    return replace(draft.handoff, missed=missed)


class _Draft(NamedTuple):
    plan: Plan
    handoff: Handoff
    originals: dict[str, Archived]
    """Beyond the plan's."""
    tokens: int


class _Writer:
    def __init__(self, conversation: Conversation, goal: str, pruner: Pruner) -> None:
        self._source, self._goal, self._pruner = conversation, goal, pruner
        self._carried = carried_of(conversation, pruner.store.lookup)
        surveyed = pruner.survey(replace(conversation, items=_aimed(self._carried.items, goal)))
        self._pinned = repinned(surveyed.survey, pruner.settings)
        self._surveyed = replace(surveyed, survey=self._pinned.survey)
        self._masker = Masker(map(text_of, surveyed.survey.conversation.items))
        files = _files(self._carried, surveyed.survey.exchanges)
        self._files = [replace(block, text=self._masker.mask(block.text)) for block in files]

    def size_for(self, target: Target) -> int:
        """Of the whole Markdown. A share is of what is carried, with its layout."""
        if target.keep is None:
            return DEFAULT_TOKENS if target.tokens is None else target.tokens
        texts = [*(b.text for b in self._files), *(aside.text for aside in self._carried.asides)]
        beside = sum(map(self._tokens, texts))
        layout = _FRAME_TOKENS + 3 * BLOCK_TOKENS * (len(self._carried.items) + len(texts))
        return int(target.keep * (sum(self._surveyed.survey.whole) + beside + layout))

    def draft(self, size: int, extra: int) -> _Draft:
        plan = self._pruner.plan(self._surveyed, self._budget(size, extra))
        name = self._pruner.recall_id
        timeline = Timeline(plan, self._carried, self._pinned, self._masker, name)
        timeline.fold_calls(self._size(self._handoff(plan, timeline)) - int(_MOST_KEPT * size))
        timeline.fill(int(_MARGIN * size) - self._size(self._handoff(plan, timeline)))
        made = self._handoff(plan, timeline)
        return _Draft(plan, made, timeline.originals(), self._size(made))

    def _budget(self, size: int, extra: int) -> Goal:
        """For the prune, which counts the user's messages, and the steps that stay."""
        measured, carried = self._surveyed.survey, self._carried
        room = size - _FRAME_TOKENS - sum(self._tokens(block.text) for block in self._files)
        room -= sum(measured.whole[at] + 2 * BLOCK_TOKENS for at in self._pinned.answers)
        for is_summary, share in ((True, _SUMMARY_SHARE), (False, _REPORTS_SHARE)):
            texts = (aside.text for aside in carried.asides if aside.is_summary == is_summary)
            room -= min(sum(self._tokens(t) + BLOCK_TOKENS for t in texts), int(size * share))
        said = [
            whole
            for item, whole in zip(measured.conversation.items, measured.whole, strict=True)
            if isinstance(item, Text) and item.kind == "user"
        ]
        room -= BLOCK_TOKENS * len(said)  # Each is also pointed at from its place in the work.
        unfolded = room - BLOCK_TOKENS * len(carried.items)
        output = sum(measured.whole) - measured.least
        if measured.least + min(output, room // 4) <= unfolded:
            return Goal(unfolded + extra)
        steps = int(max(room - sum(said) - BLOCK_TOKENS * len(said), 0) * _STEPS_SHARE) + extra
        return Goal(sum(said) + steps, sum(said) + int(steps * _CALLS_SHARE))

    def _handoff(self, plan: Plan, timeline: Timeline) -> Handoff:
        items, goal = self._source.items, self._masker.mask(self._goal)
        blocks = [*timeline.blocks(), *self._files]
        notes = [_HOW_TO_RECALL] if plan.cuts or plan.fold or timeline.originals() else []
        notes += notes_on(goal, blocks, items)
        if any(isinstance(item, Text) and item.is_compaction for item in items):
            notes.append(_UNREADABLE)
        if any(frames.outcome_of(each) == "running" for each in plan.survey.exchanges):
            notes.append(_JOBS)
        verdicts = [*self._carried.left_out, *timeline.verdicts()]
        return Handoff(
            goal,
            "transcript",
            self._pruner.session,
            blocks,
            sorted(verdicts, key=lambda verdict: _order(verdict.id)),
            sum(size_of(text_of(item)) for item in items),
            notes,
            plan.scores.report,
            sections=_sections(timeline, self._files, self._carried),
        )

    def _size(self, made: Handoff) -> int:
        return self._tokens("".join(made.markdown()))

    def _tokens(self, text: str) -> int:
        return tokens.of_text(text, self._source.model)


def _aimed(items: list[Item], goal: str) -> list[Item]:
    """With the goal, and a step after it: a fold spares a session's last step, however large."""
    end = len(items)
    return [
        *items,
        Text("user", goal, at=(end,)),
        Call("handoff", "handoff", {}, at=(end + 1,)),
        Output("handoff", "", at=(end + 2,)),
    ]


def _files(carried: Carried, exchanges: Sequence[Exchange]) -> Iterable[Block]:
    changed = [path for entry in carried.folded_earlier for path in entry.changed]
    changed += (p for e in exchanges for p in e.action.edits if frames.outcome_of(e) == "ok")
    is_instruction = (pins.RULES, pins.SKILL, pins.MEMORY)
    followed = [
        path
        for each in exchanges
        if each.pin in is_instruction
        for path in each.action.reads
        if path.lower().endswith((".md", ".mdc", "rules"))
    ]
    for key, paths in (("files-changed", changed), ("instructions-read", followed)):
        newest = _distinct(paths[::-1])
        lines = [path if path.isprintable() else inline(path) for path in sorted(newest[:_FILES])]
        if len(newest) > _FILES:
            lines.append(f"(and {len(newest) - _FILES} more before those)")
        if lines:
            yield Block(key, "narrative", "\n".join(lines))


def _distinct(paths: list[str]) -> list[str]:
    """A file that a command named from its folder may also be there under its whole path."""
    whole = {path for path in paths if path.startswith("/")}
    endings = {path.split("/", n)[-1] for path in whole for n in range(1, _DEEPEST)}
    return [path for path in dict.fromkeys(paths) if path in whole or path not in endings]


def _sections(timeline: Timeline, files: list[Block], carried: Carried) -> list[Section]:
    changed = [block for block in files if block.id == "files-changed"]
    followed = [block for block in files if block.id == "instructions-read"]
    by_shell = "Check the working tree too: a script or a sub-agent may have changed others."
    which = "Oldest first. The record shows where each came, and what it answered."
    if any(aside.is_summary for aside in carried.asides):
        which += " Earlier ones survive only in the host's summary, which is in the record."
    sections = [
        Section("The user's messages", which, timeline.said()),
        Section("Files changed", by_shell if changed else f"No edit was seen. {by_shell}", changed),
        Section("Where the work stood", _ending(carried.items), timeline.standing()),
    ]
    if followed:
        advice = "The agent had read these rules, notes and skills. Read again those that apply."
        sections.append(Section("Instructions", advice, followed))
    order = "In order. A line with a recall id stands for a folded step or message."
    return [*sections, Section("Record", order, timeline.work())]


def _ending(items: Sequence[Item]) -> str:
    last = items[-1] if items else None
    if isinstance(last, Text) and last.kind == "assistant":
        return "The agent had ended its turn with the message below."
    if isinstance(last, Text):
        return "The user's last message had no answer yet."
    return "The agent was in the middle of a turn. Its latest steps end the record."


def _order(key: str) -> list[int]:
    return [int(number) for number in key[1:].split(".")]
