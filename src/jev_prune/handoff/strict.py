"""The strict policy, for explicit blocks. Their reader may have no archive, so little may go."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jev_prune.errors import ScorerError
from jev_prune.handoff.artifact import Block, Handoff, Verdict, checked_goal, size_of
from jev_prune.model import secrets

if TYPE_CHECKING:
    from jev_prune.handoff.blocks import SourceBlock
    from jev_prune.scorers.jev.client import Judge

Pair = tuple["SourceBlock", "SourceBlock"]

THRESHOLD = 0.2
RECENT_BLOCKS = 6
READ_ONLY_TOOLS = frozenset(
    "cat find glob grep list list_dir list_files ls read read_file rg search search_files view "
    "web_fetch web_search webfetch websearch".split()
)

_PATH = re.compile(
    r"[\w.~-][/\\][\w.-]|(?:^|[\s\"'(])/\w"
    r"|\w\.(?:c|cc|cfg|conf|cpp|cs|css|csv|env|go|h|hpp|html?|ini|ipynb|java|js|json|jsonl|jsx|kt"
    r"|lock|log|md|mjs|pdf|php|png|py|rb|rs|rst|sh|sql|svg|swift|toml|ts|tsx|txt|vue|xml|ya?ml)\b",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(
    r"\b(?:todo|fixme|tbd|wip|unfinished|unresolved|incomplete|pending|blocked|in[ _-]progress)\b"
    r"|\[ \]",
    re.IGNORECASE,
)
# Stems, so that "retries" meets "retry"; scripts without spaces go by pairs of characters.
_TERM = re.compile(r"\b[a-z0-9]{4}|(?=([^\W\x00-\x7f]{2}))")
_COMMON = frozenset(
    "abou afte also been befo does from have here into just like make more must only shou some "
    "than that them then ther thes they this were what when wher whic will with woul your".split()
)


def from_blocks(goal: object, raw: Any, judge: "Judge | None" = None) -> Handoff:
    """With a `judge`, Jev gives the probabilities. If it cannot, every block stays."""
    from jev_prune.handoff.blocks import parse

    goal, blocks = checked_goal(goal), parse(raw)
    pins, pairs = _sort(blocks)
    verdicts = {key: Verdict(key, "pinned", reason) for key, reason in pins.items()}
    notes: list[str] = []
    report: Mapping[str, float] = {}
    try:
        if judge and pairs:
            probabilities, report = _by_jev(goal, blocks, pairs, judge)
        else:
            probabilities = _by_wording(goal, blocks, pairs)
    except ScorerError as error:
        notes.append(f"Unchanged: {error}.")
        verdicts |= {b.id: Verdict(b.id, "kept", f"unchanged: {error}") for p in pairs for b in p}
    else:
        for pair, probability in zip(pairs, probabilities, strict=True):
            for key in (block.id for block in pair):
                verdicts[key] = (
                    Verdict(key, "dropped", "unlikely to be needed", None, probability)
                    if probability < THRESHOLD
                    else Verdict(key, "kept", "may be needed", None, probability)
                )
    kept = [_plain(block) for block in blocks if verdicts[block.id].action != "dropped"]
    decisions = [verdicts[block.id] for block in blocks]
    size = sum(size_of(block.text) for block in blocks)
    return Handoff(goal, "strict", "blocks", kept, decisions, size, notes, report)


def _sort(blocks: Sequence["SourceBlock"]) -> tuple[dict[str, str], list[Pair]]:
    """The reason for each pinned block, and the pairs that may go."""
    pins: dict[str, str] = {}
    groups: dict[str, list[SourceBlock]] = {}
    for block in blocks:
        if block.kind in ("tool_call", "tool_result"):
            groups.setdefault(block.call_id, []).append(block)
        else:
            pins[block.id] = "narrative and instructions always stay"
    recent = {block.id for block in blocks[-RECENT_BLOCKS:]}
    pairs = []
    for group in groups.values():
        if reason := _pin(group, recent):
            pins |= {block.id: reason for block in group}
        else:
            pairs.append((group[0], group[1]))
    return pins, pairs


def _pin(group: Sequence["SourceBlock"], recent: set[str]) -> str:
    tools = {block.tool.lower() for block in group if block.tool}
    marks = {block.verified_read for block in group}
    rules = {
        "not one call with one result": not group[0].call_id
        or [block.kind for block in group] != ["tool_call", "tool_result"],
        "marked pin": any(block.pin for block in group),
        "open or failed": any(block.status != "done" for block in group),
        "recent": any(block.id in recent for block in group),
        "not a known read-only tool": len(tools) != 1 or not tools <= READ_ONLY_TOOLS,
        "not marked as a verified read": True not in marks or False in marks,
        "names a path or file": any(_PATH.search(block.text) for block in group),
        "mentions unfinished work": any(_UNFINISHED.search(block.text) for block in group),
    }
    return next((reason for reason, applies in rules.items() if applies), "")


def _by_wording(goal: str, blocks: Sequence["SourceBlock"], pairs: list[Pair]) -> list[float]:
    """A cautious rule of thumb: a pair goes only if it is repeated, or shares no term at all."""
    wanted = _terms(" ".join([goal, *(b.text for b in blocks if not b.kind.startswith("tool_"))]))
    copies = Counter((call.text, result.text) for call, result in pairs)
    probabilities = []
    for call, result in pairs:
        copies[call.text, result.text] -= 1
        shared = len(wanted & _terms(f"{call.text} {result.text}"))
        repeated = copies[call.text, result.text] > 0
        probabilities.append(0.05 if repeated else round(1 - 0.9 * 0.6**shared, 3))
    return probabilities


def _terms(text: str) -> set[str]:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text).lower()
    return {found[0] or found[1] for found in _TERM.finditer(words)} - _COMMON


def _by_jev(
    goal: str, blocks: Sequence["SourceBlock"], pairs: list[Pair], judge: "Judge"
) -> tuple[list[float], Mapping[str, float]]:
    from jev_prune.scorers.jev.client import MAX_STATE, Batch, question

    fields = [text for b in blocks for text in (b.text, b.id, b.tool, b.call_id)]
    if any(map(secrets.find, [goal, *fields])):
        raise ScorerError("the input holds what looks like a credential, so it was not sent to Jev")
    state = {"goal": goal, "blocks": [block.model_dump(exclude_defaults=True) for block in blocks]}
    batches: list[Batch] = []
    for number, (call, result) in enumerate(pairs):
        asked = {
            f"p{number}": question(
                f"An agent will take over `goal`. Will it need blocks {call.id} and {result.id}?",
                true="They hold a fact, name, value or error that bears on the goal.",
                false="They are unrelated to the goal, or other blocks say the same.",
            )
        }
        if batches and (grown := Batch(state, {**batches[-1].questions, **asked})).fits():
            batches[-1] = grown
        elif (fresh := Batch(state, asked)).fits():
            batches.append(fresh)
        else:
            raise ScorerError(f"the input is over Jev's budget of {MAX_STATE:,} bytes")
    answers = judge.ask(batches)
    return [answers.probabilities[f"p{number}"] for number in range(len(pairs))], answers.report


def _plain(block: "SourceBlock") -> Block:
    return Block(block.id, block.kind, block.text, block.tool, block.call_id)
