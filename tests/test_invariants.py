"""The six invariants of a prune, as properties over every API format."""

import copy
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jev_prune
from jev_prune import formats
from jev_prune.live.pruner import Pruner, Target
from jev_prune.pruning import plan as planning
from jev_prune.pruning.excerpt import Cut
from jev_prune.settings import Settings
from jev_prune.store import Store
from tests.builders import API_FORMATS, PIXEL, Use, conversation, reads, results_in, texts_in

MARKER = re.compile(
    r"\[(?:(lines|chars) (\d+)-(\d+)|1 attachment) pruned(?:: recall ([a-z2-7]{13}))?\]"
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
    """Steps of parallel calls; about one id in ten collides."""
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


every_format = pytest.mark.parametrize("api", API_FORMATS)
any_prune = given(steps=histories(), keep=st.sampled_from([0, 0.2, 0.5, 0.8]), seen=st.booleans())


def build(steps, api, seen):
    return conversation(steps, api, "Done." if seen else None, thinking=api == "responses")


def flat(steps):
    return [use for step in steps for use in step]


def without_outputs(messages):
    messages = copy.deepcopy(messages)
    for holder, key in results_in(messages):
        holder[key] = None
    return messages


@every_format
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
@any_prune
def test_what_stays_is_verbatim_and_nothing_is_lost(api, steps, keep, seen):
    result = jev_prune.prune(build(steps, api, seen), keep)
    for use, shown in zip(flat(steps), texts_in(result.messages), strict=True):
        if use.id not in result.archived:
            assert shown == use.output
            continue
        recall_id = result.archived[use.id]
        assert f"recall {recall_id}]" in shown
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
@any_prune
def test_stable_between_prunes(api, steps, keep, seen):
    messages = build(steps, api, seen)
    once = jev_prune.prune(messages, keep)
    assert jev_prune.prune(messages, keep).messages == once.messages
    twice = jev_prune.prune(once.messages, keep)
    assert (twice.messages, twice.archived) == (once.messages, once.archived)
    # A deeper prune works from the originals, so it never archives a marker.
    deeper = jev_prune.prune(once.messages, 0)
    originals = {use.id: use.output for use in flat(steps)}
    assert all(jev_prune.recall(key) == originals[call] for call, key in deeper.archived.items())


@every_format
@any_prune
def test_pins_hold(api, steps, keep, seen):
    messages = build(steps, api, seen)
    result = jev_prune.prune(messages, keep, pin_paths=["m0.py"])
    uses = flat(steps)
    twins = sum(use.id == "twin" for use in uses) > 1
    pairs = zip(uses, results_in(messages), results_in(result.messages), strict=True)
    for number, (use, before, after) in enumerate(pairs):
        unseen = not seen and number >= len(uses) - len(steps[-1])
        protected = use.name == "Skill" or use.arguments.get("path") in ("AGENTS.md", "m0.py")
        if unseen or protected or (twins and use.id == "twin"):
            assert (after, result.decisions[number].action) == (before, "pinned")


@every_format
@given(steps=histories(), failing=st.integers(0, 5))
def test_all_or_nothing(api, steps, failing):
    """However far a commit gets before the disk fails, none of it remains."""
    with Store(None) as store:
        pruner = Pruner(store, Settings(), "s")
        messages = conversation([*reads(2), *steps], api)
        plan = pruner.plan_for(formats.read(messages), Target(0))
        when = f"(SELECT count(*) FROM outputs) > {min(failing, len(plan.cuts) - 1)}"
        store.db.run(
            f"CREATE TRIGGER full AFTER INSERT ON outputs WHEN {when}"
            " BEGIN SELECT raise(FAIL, 'disk full'); END"
        )
        with pytest.raises(jev_prune.StoreError, match="disk full"):
            pruner.apply(plan, messages)
        assert not any(store.lookup(cut.recall_id) for cut in plan.cuts.values())
        assert store.events(9) == []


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
