import json
from dataclasses import replace

import pytest

from jev_prune import formats
from jev_prune.errors import PruneError
from jev_prune.lab.replay import invented, strategies
from jev_prune.lab.replay.advice import recommendation
from jev_prune.lab.replay.assumptions import Assumptions
from jev_prune.lab.replay.compare import Results, Study, alternatives_to
from jev_prune.lab.replay.context import Context, Tally
from jev_prune.lab.replay.script import script_of
from jev_prune.model.conversation import Call, Conversation, Output, Text, Thinking, Usage
from jev_prune.settings import Settings
from jev_prune.store import Store
from tests.builders import Use, conversation, reads, source
from tests.shim import writes


def edit(name, text):
    return Use(name, "ok", "edit", {"path": "src/part0.py", "old": text})


def play(script, strategy, window=100_000, **assumed):
    return Context(script, Assumptions(window, **assumed)).play(strategy)


def scripted(steps, model=""):
    return script_of(formats.read(conversation(steps)), model)


@pytest.fixture
def replay(cli, saved):
    def run(messages, *options):
        status, out, err = cli("replay", saved(messages), "--json", *options)
        assert (status, err) == (0, "")
        return json.loads(out)

    return run


# The strategies.


def test_pruning_avoids_the_summaries_that_lose_the_users_words(replay, home):
    report = replay(conversation([*reads(3), "Go on.", *reads(37, first=3)]), "--window", "15k")
    pruned, native, unmanaged = (report["strategies"][k] for k in ("pruned", "native", "unmanaged"))
    assert report["summaries_native"] >= 2
    assert report["summaries_pruned"] == pruned["user_messages_lost"] == 0
    assert native["user_messages_lost"] == native["user_messages"] == 2
    assert pruned["prunes"] >= 2
    assert pruned["requests_over_window"] == 0 < unmanaged["requests_over_window"]
    assert report["cost_ratio"] == pytest.approx(pruned["cost"] / native["cost"])
    assert report["sessions"][0]["pruned"] == pruned
    assert not home.exists()


def test_only_the_fold_gets_through_a_session_whose_bulk_is_calls_and_thinking(replay):
    messages = conversation(writes(60), "anthropic", thinking=source("thought", 5))
    report = replay(messages, "--window", "15k", "--model", "claude-opus-4-8")
    own, unfolded = (report["strategies"][key] for key in ("pruned", "fold_off"))
    assert own["summaries"] == own["user_messages_lost"] == own["requests_over_window"] == 0
    assert own["steps_folded"] > 30 and own["thinking_dropped"] > 30
    assert unfolded["summaries"] >= report["summaries_without_output"] >= 3
    assert unfolded["steps_folded"] == 0


@pytest.mark.parametrize("when_full", ["prune-then-compact", "prune", "ask"])
def test_words_that_fill_the_window_still_need_a_summary(replay, when_full):
    talk = [step for use in reads(12) for step in (use, source(use.id, 55 + int(use.id[5:])))]
    report = replay(conversation(talk), "--window", "15k", "--when-full", when_full)
    assert report["summaries_pruned"] >= report["summaries_without_output"] >= 1
    assert report["strategies"]["pruned"]["requests_over_window"] == 0
    assert report["settings"]["when_full"] == when_full


def test_the_users_own_setting_comes_first(replay, monkeypatch):
    messages = conversation(writes(40))
    usual = replay(messages, "--window", "15k")
    monkeypatch.setenv("JEV_PRUNE_FOLD", "false")
    own = replay(messages, "--window", "15k")
    assert list(usual["strategies"])[:3] == ["pruned", "prune_early_on", "fold_off"]
    assert own["summaries_pruned"] == usual["strategies"]["fold_off"]["summaries"] > 0
    assert own["strategies"]["fold_on"]["summaries"] == usual["summaries_pruned"] == 0
    assert own["recommendation"].startswith("Run `jev-prune config fold true`")
    alone = replay(messages, "--window", "15k", "--no-alternatives")
    assert list(alone["strategies"]) == ["pruned", "native", "masking", "unmanaged"]


def test_an_early_prune_comes_though_the_window_is_far_off(replay):
    report = replay(conversation(reads(45, 100)), "--window", "1m")["strategies"]
    assert report["pruned"]["prunes"] == 0 < report["prune_early_on"]["prunes"]


def test_pruning_that_is_off_is_replayed_as_if_on_and_the_report_says_so(cli, saved, monkeypatch):
    monkeypatch.setenv("JEV_PRUNE_WHEN_FULL", "off")
    status, out, err = cli("replay", saved(conversation(reads(20))), "--window", "15k", "--json")
    assert (status, '"ask" was replayed' in err) == (0, True)
    assert json.loads(out)["strategies"]["pruned"]["prunes"] > 0


@pytest.mark.parametrize(("window", "is_early"), [(15_000, False), (1_000_000, True)])
def test_a_scorer_that_fails_ends_the_replay(window, is_early):
    class Broken:
        name = "broken"

        def score(self, *_):
            raise PruneError("no answer")

    with Store(None) as store, pytest.raises(PruneError, match="no answer"):
        pruning = strategies.Pruning(store, Settings(prune_early=is_early), Broken())
        play(scripted(reads(45, 100)), pruning, window)


def test_masking_drops_thinking_only_for_a_model_that_binds_it(replay):
    messages = conversation(reads(30), "anthropic", thinking=True)
    old, new = (
        replay(messages, "--window", "15k", "--model", model)["strategies"]["masking"]
        for model in ("claude-opus-4-8", "claude-opus-5-6")
    )
    assert old["thinking_dropped"] == 0 < new["thinking_dropped"]


# What is charged.


def test_a_call_needs_what_any_earlier_output_message_or_call_held():
    steps = [
        *reads(1),
        "Look at told_by_user.",
        edit("a", "total_part0_5 told_by_user coined_in_call"),
        edit("b", "coined_in_call"),
    ]
    needs = [set(call) for step in scripted(steps).steps for call in step.needs]
    assert needs == [set(), {"total_part0_5", "told_by_user"}, {"coined_in_call"}]


def test_a_call_that_lacks_a_fact_pays_for_one_more_request_that_brings_it_back():
    def tally(*used):
        edits = [edit(f"e{number}", text) for number, text in enumerate(used)]
        return play(scripted([*reads(5), *edits]), strategies.Masking(0, 0)).tally

    lacking, served = tally("total_part0_7 total_part0_8"), tally("total_part4_7 total_part4_8")
    assert (lacking.facts, lacking.facts_lost, lacking.lookups) == (2, 2, 1)
    assert (served.facts, served.facts_lost, served.lookups) == (2, 0, 0)
    assert (lacking.output_tokens, served.output_tokens) == (invented.LOOKUP_OUTPUT, 0)
    assert lacking.cost > served.cost

    early = [*reads(1), *reads(20, first=1), edit("a", "total_part0_7"), edit("b", "total_part0_8")]
    assert play(scripted(early), strategies.summary, 15_000).tally.lookups == 1


def test_a_summary_pays_for_its_output_and_loses_the_lines_of_old_calls():
    line = "the quick brown fox, written once in a call"
    steps = [edit("first", f"{line}\nlately_coined"), *reads(12)]

    def tally(used):
        return play(scripted([*steps, edit("last", used)]), strategies.summary, 10_000).tally

    name, whole_line = tally("lately_coined"), tally(line)
    assert (name.summaries, name.lookups, name.output_tokens) == (1, 0, 1000)
    assert whole_line.lookups == 1
    input_cost = name.cache_reads * 0.1 + name.cache_writes * 1.25
    assert name.cost == pytest.approx((input_cost + 1000 * 5) * 3 / 1e6)


def recorded(*usages, model="", files=None):
    items = [Text("user", "Go")]
    for number, usage in enumerate(usages):
        name = files[number] if files else "a"
        call = Call(f"c{number}", "read", {"path": name})
        items += [usage, call, Output(call.id, source(name))]
    return script_of(Conversation(items, model=model))


def test_left_alone_a_session_is_billed_its_recorded_counts():
    script = recorded(
        Usage(10_000, time=1),
        Usage(12_000, cached=10_000, time=2),
        Usage(15_000, cached=12_000, time=1000),
        Usage(17_000, cached=0, time=2000),
    )
    run = play(script, strategies.unmanaged, price=2)
    assert run.sizes == [10_000, 12_000, 15_000, 17_000]
    assert (run.tally.cache_reads, run.tally.cache_writes) == (22_000, 32_000)
    assert run.tally.cost == pytest.approx((22_000 * 0.1 + 32_000 * 1.25) * 2 / 1e6)


@pytest.mark.parametrize(
    ("model", "pause", "cached", "dollars"),
    [
        ("claude-opus-4-6", 60, 10_000, 5 * (12_000 * 1.25 + 10_000 * 0.1)),
        ("claude-opus-4-6", 1800, 0, 5 * 22_000 * 1.25),
        ("claude-opus-4-6", 1800, 10_000, 5 * (12_000 * 2 + 10_000 * 0.1)),
        ("gpt-5", 1800, 10_000, 1.25 * (12_000 + 10_000 * 0.1)),
    ],
)
def test_each_model_has_its_own_prices_and_cache(model, pause, cached, dollars):
    counts = Usage(10_000, 0, 0, model, 1), Usage(12_000, 0, cached, model, 1 + pause)
    run = play(recorded(*counts, model=model), strategies.unmanaged)
    assert run.tally.cost == pytest.approx(dollars / 1e6)


def test_thinking_that_the_server_discards_after_its_turn_takes_no_room():
    def sizes(model):
        thought = Thinking(source("thought"), "seal")
        turns = [Text("user", "Go"), thought, Text("assistant", "Done."), Text("user", "Again")]
        history = Conversation([*turns, Text("assistant", "Done.")], model=model)
        return play(script_of(history), strategies.unmanaged).sizes

    assert sizes("claude-sonnet-4-5")[-1] < 100 < sizes("claude-opus-4-6")[-1]


def test_what_was_read_again_after_a_real_compaction_is_charged_to_nobody():
    def files_read(*counts):
        script = recorded(*map(Usage, counts), files="abcadx")
        calls = (entry.item for step in script.steps for entry in step.reply)
        return "".join(call.arguments["path"] for call in calls), script.rereads

    assert files_read(9000, 10_000, 11_000, 3000, 4000, 5000) == ("abcdx", 1)
    assert files_read(9000, 10_000, 11_000, 12_000, 13_000, 14_000) == ("abcadx", 0)


def test_an_edit_uncaches_what_follows_it_or_everything():
    def cache_reads(model, **assumed):
        def cut_the_second(context):
            if context.tally.requests == 4:
                items = context.conversation().items
                second = [item for item in items if isinstance(item, Output)][1]
                context.show(replace(i, text="") if i is second else i for i in items)

        run = play(scripted(reads(4), model), cut_the_second, **assumed)
        return run.tally.cache_reads - sum(run.sizes[:-2]), run.sizes

    intact, sizes = cache_reads("gpt-5")
    assert sizes[1] < intact < sizes[2]
    assert cache_reads("gpt-5", partial_cache=False)[0] == cache_reads("claude-opus-4-6")[0] == 0


# The report.


@pytest.mark.parametrize(
    ("early", "summary", "advice"),
    [
        (Tally(cost=70, lookups=30), Tally(cost=90, summaries=9), "Keep your setting, or for a"),
        (Tally(cost=70, lookups=10), Tally(cost=90, summaries=9), "Run `jev-prune config prune_e"),
        (Tally(cost=99, lookups=30), Tally(cost=90, summaries=9), "Keep your setting: no other"),
        (Tally(cost=99, lookups=30), Tally(cost=90), "Pruning does not pay here"),
    ],
)
def test_the_recommendation_follows_the_figures(early, summary, advice):
    own = Tally(cost=100, lookups=10, prunes=5)
    totals = {"pruned": own, "prune_early_on": early, "fold_off": own, "native": summary}
    study = Study(Assumptions(100_000), Settings(), alternatives_to(Settings()))
    assert recommendation(Results(study, (0, 1), 0, totals, [], None, [])).startswith(advice)


@pytest.mark.parametrize("width", [50, 120])
def test_the_report_fits_the_terminal_and_states_what_it_assumed(cli, saved, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    path = saved(conversation(reads(3)))
    status, out, _ = cli("replay", path, "--price", "$7.5", "--window", "20k")
    assert status == 0
    assert max(map(len, out.splitlines())) <= width and "…" not in out
    for words in (
        "No session reached the window",
        "$7.5 a million",
        "writes 2,000 tokens",
        "cannot measure task success",
    ):
        assert words in " ".join(out.split())


def test_several_processes_give_the_same_report_as_one(cli, saved, tmp_path):
    for count in (15, 20, 25):
        saved(conversation(reads(count)), f"{count}.json")

    def report(jobs):
        page = tmp_path / "page.html"
        options = "--window", "12k", "--json", "--jobs", jobs, "--html", page
        sessions = json.loads(cli("replay", *tmp_path.glob("*.json"), *options)[1])["sessions"]
        assert "The last prune of" in page.read_text(encoding="utf-8")
        return [(s["path"], s["pruned"]["prunes"], s["native"]["cost"]) for s in sessions]

    assert report(2) == report(1)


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
        (["--jobs", "0"], "at least 1"),
        (["--html", "/no/such/folder/page.html"], "a folder that exists"),
        (["--html", "."], "must name a file"),
        ([], "nothing to"),
    ],
)
def test_bad_input(cli, saved, options, cause):
    status, out, err = cli("replay", saved(conversation([], closing=None)), *options)
    assert (bool(status), out, cause in err) == (True, "", True)
