import json
from dataclasses import replace

import pytest

from jev_prune import formats
from jev_prune.errors import ScorerError
from jev_prune.lab.pages.preview import preview_page
from jev_prune.lab.replay import strategies
from jev_prune.lab.replay.compare import Comparison
from jev_prune.lab.replay.context import Assumptions, Context
from jev_prune.lab.replay.script import script_of
from jev_prune.live.pruner import Pruner
from jev_prune.model import secrets
from jev_prune.model.conversation import Call, Conversation, Output, Text, Usage
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.plan import Plan
from jev_prune.scorers import Scores
from jev_prune.settings import Settings
from jev_prune.store import Store
from tests.builders import Use, conversation, reads, source


def edit(name, text):
    return Use(name, "ok", "edit", {"path": "src/part0.py", "old": text})


@pytest.fixture
def replay(cli, saved):
    def run(messages, *options):
        status, out, err = cli("replay", saved(messages), "--json", *options)
        assert (status, err) == (0, "")
        return json.loads(out)

    return run


def test_pruning_avoids_the_summaries_that_lose_the_users_words(replay, home):
    report = replay(conversation(reads(40)), "--window", "15k")
    pruned, native, unmanaged = (report["strategies"][k] for k in ("pruned", "native", "unmanaged"))
    assert report["summaries_native"] >= 2
    assert report["summaries_pruned"] == pruned["user_messages_lost"] == 0
    assert native["user_messages_lost"] == native["user_messages"] == 1
    assert pruned["prunes"] >= 2
    assert pruned["requests_over_window"] == 0 < unmanaged["requests_over_window"]
    assert report["cost_ratio"] == pytest.approx(pruned["cost"] / native["cost"])
    assert not home.exists()


@pytest.mark.parametrize("when_full", ["prune-then-compact", "ask"])
def test_words_that_fill_the_window_still_need_a_summary(replay, when_full):
    talk = [step for use in reads(12) for step in (use, source(use.id, 55 + int(use.id[5:])))]
    report = replay(conversation(talk), "--window", "15k", "--when-full", when_full)
    assert report["summaries_pruned"] >= report["summaries_without_output"] >= 1
    assert report["strategies"]["pruned"]["requests_over_window"] == 0


def test_a_scorer_that_fails_ends_the_replay():
    class Broken:
        name = "broken"

        def score(self, *_):
            raise ScorerError("no answer")

    comparison = Comparison(Assumptions(15_000), Settings(), Broken())
    with pytest.raises(ScorerError, match="no answer"):
        comparison.add("name", formats.read(conversation(reads(20))))


def test_thinking_is_dropped_only_for_a_model_that_binds_it(replay):
    messages = conversation(reads(30), "anthropic", thinking=True)
    old, new = (
        replay(messages, "--window", "15k", "--model", model)["strategies"]["pruned"]
        for model in ("claude-opus-4-8", "claude-opus-5-6")
    )
    assert old["thinking_dropped"] == 0 < new["thinking_dropped"]


def test_a_fact_is_needed_once_and_only_if_nothing_but_output_gave_it():
    steps = [
        *reads(1),
        "Look at total_part0_5.",
        edit("a", "total_part0_5"),
        edit("b", "total_part0_7 never_seen_name"),
        edit("c", "total_part0_7"),
    ]
    script = script_of(formats.read(conversation(steps)))
    needs = [need for step in script.steps for call in step.needs for need in call]
    assert needs == [("total_part0_7", (2,))]


def test_a_call_that_lacks_a_fact_pays_for_a_recall():
    def cost(used):
        script = script_of(formats.read(conversation([*reads(5), edit("e", used)])))
        return Context(script, Assumptions(100_000)).play(strategies.Masking(0, 0)).tally

    lacking, served = cost("total_part0_7 total_part0_8"), cost("total_part4_7 total_part4_8")
    assert (lacking.facts, lacking.facts_lost, lacking.recalls) == (2, 2, 1)
    assert (served.facts, served.facts_lost, served.recalls) == (2, 0, 0)
    assert lacking.cache_writes >= served.cache_writes + 1000
    assert lacking.cache_reads > served.cache_reads


def recorded(*usages):
    items = [Text("user", "Go")]
    for number, usage in enumerate(usages):
        items += [usage, Call(f"c{number}", "read", {}), Output(f"c{number}", source("a"))]
    return script_of(Conversation(items))


def test_left_alone_a_session_is_billed_its_recorded_counts():
    script = recorded(
        Usage(10_000, time=1),
        Usage(12_000, cached=10_000, time=2),
        Usage(15_000, cached=12_000, time=1000),
        Usage(17_000, cached=0, time=2000),
    )
    run = Context(script, Assumptions(100_000, price=2)).play(strategies.unmanaged)
    assert run.sizes == [10_000, 12_000, 15_000, 17_000]
    assert (run.tally.cache_reads, run.tally.cache_writes) == (22_000, 32_000)
    assert run.tally.cost == pytest.approx((22_000 * 0.1 + 32_000 * 1.25) * 2 / 1e6)


def test_an_edit_uncaches_what_follows_it_or_everything():
    script = script_of(formats.read(conversation(reads(4))))

    def cut_the_second(context, step):
        if step is script.steps[-1]:
            context.edit([replace(script.items[4], text="")], [])

    partial, whole = (
        Context(script, Assumptions(100_000, partial_cache=partly)).play(cut_the_second)
        for partly in (True, False)
    )
    assert whole.tally.cache_reads == sum(whole.sizes[:-2])
    assert partial.tally.cache_reads == whole.tally.cache_reads + sum(script.sizes[:4])


def test_the_report_states_its_assumptions(cli, saved):
    status, out, _ = cli("replay", saved(conversation(reads(3))), "--price", "$7.5")
    assert status == 0
    for words in ("No session reached the window", "$7.5 a million", "cannot measure task success"):
        assert words in " ".join(out.split())


def test_a_damaged_session_is_skipped_only_if_it_was_not_named(cli, saved, tmp_path):
    saved(conversation(reads(3)))
    broken = saved([{"type": "session", "id": "s"}, {"type": "message"}], "broken.json")
    status, _, err = cli("replay", tmp_path)
    assert (status, "skipped" in err and "broken.json" in err) == (0, True)
    status, _, err = cli("replay", broken)
    assert (status, "not a well-formed pi session" in err) == (1, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--window", "10"], "at least 2,000"),
        (["--price", "nan"], "not a price"),
        ([], "nothing to"),
    ],
)
def test_bad_input(cli, saved, options, cause):
    status, out, err = cli("replay", saved(conversation([], closing=None)), *options)
    assert (bool(status), out, cause in err) == (True, "", True)


@pytest.mark.parametrize("command", ["replay", "preview"])
def test_the_page_is_never_written_over_the_input(cli, saved, command):
    path = saved(conversation(reads(3)))
    before = path.read_bytes()
    assert cli(command, path, "--html", path)[0] == 1
    assert path.read_bytes() == before


def test_a_credential_that_straddles_a_cut_is_masked_on_both_sides():
    text = f"<b>\nghp_{'a1B2' * 9}\nend\n"
    shown = formats.read(conversation([Use("c", text)]))
    with Store(None) as store:
        survey = Pruner(store, Settings(), "s").survey(shown).survey
    page = preview_page(
        Plan(survey, 0, {2: Cut("a" * 13, ((0, 20), "[pruned]"))}, Scores({})), "name"
    )
    assert "a1B2" not in page
    assert f"&lt;b&gt;\n{secrets.MASK}</samp><del>{secrets.MASK}\nend\n</del>" in page
