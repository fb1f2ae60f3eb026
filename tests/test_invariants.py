"""The invariants of a prune, as properties over every API format."""

import copy
import itertools
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jev_prune
from jev_prune import formats
from jev_prune.live.pruner import Pruner, Target
from jev_prune.model.conversation import Call, Text
from jev_prune.pruning import plan as planning
from jev_prune.pruning.excerpt import Cut
from jev_prune.settings import Settings
from jev_prune.store import Store
from tests.builders import (
    ALL_FORMATS,
    PIXEL,
    Use,
    conversation,
    reads,
    results_in,
    said,
    source,
    texts_in,
    without_outputs,
)
from tests.hosts import rules
from tests.shim import Shim, reachable, writes

MARKER = re.compile(
    r"\[(?:(?:output )?(lines|chars) (\d+)-(\d+)|1 attachment) pruned(?:: recall [a-z2-7]{13})?\]"
)

AWKWARD = [
    "def total(order):\n    return order.price * order.count\n\n",
    "half a pair \ud83d and \udc00 the other, a whole one \U0001f600\n",
    "nul \x00 and escape \x1b[31m, form feed \x0c, separator \u2028\n",
    "downloading  10%\rdownloading  55%\rdownloading 100%\r",
    "a line from Windows\r\n",
    "配送料の計算に失敗しました。\n",
    "x=1;" * 60,
    json.dumps("wrapped\n  text\n" * 4)[1:-1],
    "\n",
    "see [lines 1-9 pruned: recall aaaaaaaaaaaaa] in the manual\n",
]
chunks = st.builds(lambda text, n: text * n, st.sampled_from(AWKWARD), st.integers(1, 60))
outputs = st.lists(chunks | st.text('ab \n\r"\\', max_size=30), max_size=4).map("".join)


@st.composite
def histories(draw):
    """Steps of parallel calls; about one id in ten recurs."""
    steps, count = [], 0
    for _ in range(draw(st.integers(1, 5))):
        step = []
        for _ in range(draw(st.integers(1, 3))):
            count += 1
            call_id = "twin" if draw(st.integers(0, 9)) == 9 else f"call_{count}"
            name, arguments = draw(
                st.sampled_from(
                    [("read", {"path": f"m{count % 3}.py"})] * 3
                    + [("bash", {"command": "make test"})] * 3
                    + [("read", {"path": "AGENTS.md"}), ("Skill", {"skill": "deploy"})]
                )
            )
            step.append(Use(call_id, draw(outputs), name, arguments, draw(st.integers(0, 5)) == 5))
        steps.append(step)
    return steps


every_format = pytest.mark.parametrize("api", ALL_FORMATS)
shares = st.sampled_from([0, 0.2, 0.5, 0.8])
any_prune = given(steps=histories(), keep=shares, seen=st.booleans())
quickly = settings(max_examples=20)


def build(steps, api, seen):
    return conversation(steps, api, "Done." if seen else None)


def flat(steps):
    return [use for step in steps for use in step]


@every_format
@quickly
@any_prune
def test_only_tool_output_shrinks(api, steps, keep, seen):
    messages = build(steps, api, seen)
    untouched = copy.deepcopy(messages)
    result = jev_prune.prune(messages, keep)
    assert messages == untouched
    assert without_outputs(result.messages) == without_outputs(messages)
    assert result.tokens_after <= result.tokens_before
    assert all(d.tokens_after < d.tokens_before for d in result.decisions if d.recall_id)
    assert result.over_budget == (result.tokens_after > result.target_tokens)


@every_format
@quickly
@any_prune
def test_what_stays_is_verbatim_and_nothing_is_lost(api, steps, keep, seen):
    result = jev_prune.prune(build(steps, api, seen), keep)
    shown_texts = texts_in(result.messages)
    for use, shown, decision in zip(flat(steps), shown_texts, result.decisions, strict=True):
        if not (recall_id := decision.recall_id):
            assert shown == use.output
            continue
        assert f"recall {recall_id}" in shown
        assert jev_prune.recall(recall_id) == use.output
        assert [a.data for a in jev_prune.recall_attachments(recall_id)] == [PIXEL] * use.image
        assert refilled(shown, recall_id).removesuffix("\n") == use.output.removesuffix("\n")


def refilled(shown, recall_id):
    """The excerpt with each marker replaced by what it says is missing."""
    original = jev_prune.recall(recall_id)
    text = ""
    for line in shown.split("\n"):
        marker = MARKER.fullmatch(line)
        if marker is None:
            text += line + "\n"
        elif marker[1] == "lines":
            text += jev_prune.recall(recall_id, f"{marker[2]}:{marker[3]}")
        elif marker[1] == "chars":
            # A marker has a line to itself, even where the gap starts inside one.
            start = int(marker[2]) - 1
            assert len(text) - start in (0, 1)
            text = text[:start] + original[start : int(marker[3])]
    return text


@every_format
@quickly
@any_prune
def test_stable_between_prunes(api, steps, keep, seen):
    messages = build(steps, api, seen)
    once = jev_prune.prune(messages, keep)
    assert jev_prune.prune(messages, keep).messages == once.messages
    twice = jev_prune.prune(once.messages, keep)
    assert (twice.messages, twice.archived) == (once.messages, once.archived)
    # A deeper prune works from the originals, so it never archives a marker.
    deeper = jev_prune.prune(once.messages, 0)
    for use, decision in zip(flat(steps), deeper.decisions, strict=True):
        assert not decision.recall_id or jev_prune.recall(decision.recall_id) == use.output


@every_format
@quickly
@any_prune
def test_pins_hold(api, steps, keep, seen):
    messages = build(steps, api, seen)
    result = jev_prune.prune(messages, keep, pin_paths=["m0.py"])
    uses = flat(steps)
    pairs = zip(uses, results_in(messages), results_in(result.messages), strict=True)
    for number, (use, before, after) in enumerate(pairs):
        unseen = not seen and number >= len(uses) - len(steps[-1])
        instructs = use.name == "Skill" or use.arguments.get("path") == "AGENTS.md"
        has_later_copy = any(later.output == use.output for later in uses[number + 1 :])
        if unseen or use.arguments.get("path") == "m0.py" or (instructs and not has_later_copy):
            assert (after, result.decisions[number].action) == (before, "pinned")


@every_format
@quickly
@given(sizes=st.lists(st.integers(20, 120), min_size=4, max_size=8), keep=st.floats(0.3, 0.9))
def test_the_budget_is_used(api, sizes, keep):
    steps = [reads(1, functions, first)[0] for first, functions in enumerate(sizes)]
    result = jev_prune.prune(conversation(steps, api), keep)
    assert 0.85 * result.target_tokens < result.tokens_after <= result.target_tokens


MODELS = [
    ("anthropic", "claude-opus-5-5"),
    ("anthropic", "claude-opus-4-8"),
    ("anthropic", "deepseek-v4-pro"),
    ("chat", "anthropic/claude-opus-5-5"),
    ("responses", "gpt-6.1-sol"),
    ("gemini", "gemini-3.5-flash"),
    ("converse", "anthropic.claude-opus-5-5"),
    ("vercel", "claude-opus-5-5"),
    ("ollama", "qwen3"),
]


@st.composite
def work(draw):
    """Reads, writes, parallel calls and the user's messages, in any order."""
    steps = []
    for n in range(draw(st.integers(4, 14))):
        read, write = reads(1, 15, n)[0], writes(1, n, 15)[0]
        rules_read = Use(f"rules_{n}", source(f"rule{n}", 3), "read", {"path": "AGENTS.md"})
        steps.append(draw(st.sampled_from([read, write, write, [read, write], rules_read])))
        if draw(st.integers(0, 3)) == 0:
            steps.append(f"Remark {n}: {draw(st.sampled_from(AWKWARD))}")
    return steps


@pytest.mark.parametrize(("api", "model"), MODELS)
@quickly
@given(steps=work(), keep=shares, seen=st.booleans())
def test_a_fold_keeps_the_users_words_loses_nothing_and_is_accepted(api, model, steps, keep, seen):
    messages = conversation(steps, api, "Done." if seen else None, "Let me think. " * 30)
    untouched = copy.deepcopy(messages)
    once = jev_prune.prune(messages, keep, model=model, fold=True).messages
    assert messages == untouched
    assert jev_prune.prune(once, keep, model=model, fold=True).messages == once
    deeper = jev_prune.prune(once, keep / 3, model=model, fold=True).messages
    uses = flat([step if isinstance(step, list) else [step] for step in steps if step != str(step)])
    for pruned in (once, deeper):
        assert rules.refusal(pruned, api, model, original=messages) == ""
        items = formats.read(pruned, api).items
        words = "\n".join(i.text for i in items if isinstance(i, Text) and i.kind == "user")
        typed = [step for step in steps if isinstance(step, str)]
        assert all(text in words for text in ["Never touch the schema.", *typed])
        assert "secret word" not in words and "total_part" not in words

        arguments = [item.arguments for item in items if isinstance(item, Call)]
        assert all(kept in [use.arguments for use in uses] for kept in arguments)
        results = texts_in(pruned)
        archived = reachable("\n".join([words, *results]))
        assert "Let me think." not in archived
        for use in uses:
            assert use.output in results or (use.output in archived and "rules" not in use.id)
            assert use.arguments in arguments or all(
                map(archived.__contains__, use.arguments.values())
            )


class Tree:
    """A client that branches, and a model that seals its thinking to what it was really sent."""

    def __init__(self, session):
        self.shim = Shim(
            [], session, False, format="anthropic", model=MODELS[0][1], fold="projected"
        )
        self.branches = [conversation([], "anthropic", closing=None)]
        self.sent = [[]]
        self.steps = 0

    def grow(self, number):
        self.shim.messages = self.branches[number]
        reply = self.shim(window=10_000)
        sent = self.shim.sent
        assert reply["action"] == "continue"
        assert rules.refusal(sent, "anthropic", MODELS[0][1]) == ""
        assert reply["pruned"] or sent[: len(self.sent[number])] == self.sent[number]

        self.steps += 1
        use = (reads if self.steps % 2 else writes)(1, first=self.steps)[0]
        step = conversation([use], "anthropic", closing=None)[1:]
        signer = rules.Signer(rules.BY_FORMAT["anthropic"].parts({"messages": sent}))
        thought = f"Step {self.steps}."
        thinking = {"type": "thinking", "thinking": thought, "signature": signer.sign(thought)}
        step[0]["content"].insert(0, thinking)
        self.branches[number] = self.branches[number] + step
        self.sent[number] = sent

    def branch(self, number, share):
        history = self.branches[number]
        steps = int(share * (len(history) // 2))
        trunk = history[: 1 + 2 * steps]
        self.branches.append([*trunk, said("user", f"Try way {len(self.branches)}.", "anthropic")])
        self.sent.append([])


EXAMPLES = itertools.count()
moves = st.lists(st.tuples(st.integers(0, 9), st.none() | st.floats(0, 1)), min_size=4, max_size=8)


@settings(max_examples=12)
@given(moves=moves)
def test_a_prune_belongs_to_its_branch(moves):
    tree = Tree(f"example {next(EXAMPLES)}")
    for choice, share in moves:
        number = choice % len(tree.branches)
        if share is not None and number == 0:
            tree.branch(number, share)
            number = -1
        for _ in range(4):
            tree.grow(number)
    for number in range(len(tree.branches)):
        tree.grow(number)


class FullDisk(Store):
    def commit(self, *arguments):
        raise jev_prune.StoreError("disk full")


def test_no_marker_goes_out_before_its_original_is_archived():
    pruner, messages = Pruner(FullDisk(None), Settings(), "s"), conversation(writes(5))
    with pytest.raises(jev_prune.StoreError, match="disk full"):
        pruner.apply(pruner.plan_for(formats.read(messages), Target(0), fold=True), messages)


@pytest.mark.parametrize(
    ("position", "kept", "rule"),
    [
        (0, (), "only tool output"),
        (6, (), "pins hold"),
        (2, ((50, 90), (10, 20)), "verbatim"),
        (2, ((0, 10**6),), "verbatim"),
    ],
)
def test_one_bad_cut_rejects_the_plan(position, kept, rule):
    shown = formats.read(conversation(reads(3), closing=None))
    plan = Pruner(Store(None), Settings(), "s").plan_for(shown, Target(0))
    with pytest.raises(jev_prune.PruneError, match=rule):
        planning.validate(replace(plan, cuts={**plan.cuts, position: Cut("a" * 13, kept)}))
