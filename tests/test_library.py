"""The library as an agent author uses it."""

import json
import re

import pytest

import jev_prune
from jev_prune.scorers.local import LocalScorer
from tests.builders import API_FORMATS, Use, conversation, reads, source, texts_in

FILLER = source("filler")


def decision_on(use, *later, **options):
    result = jev_prune.prune(conversation([use, *later, *reads(2)]), 0, **options)
    return result.decisions[0]


@pytest.mark.parametrize("api", API_FORMATS)
@pytest.mark.parametrize("keep", [0.3, 0.5, 0.8])
def test_the_budget_is_met_and_used(api, keep):
    messages = conversation(reads(12), api)
    result = jev_prune.prune(messages, keep)
    assert result.tokens_after <= result.target_tokens
    kept = sum(map(len, texts_in(result.messages))) / sum(map(len, texts_in(messages)))
    assert keep - 0.08 < kept <= keep


@pytest.mark.parametrize("part_tokens", [300, 5000])
def test_a_conversation_that_is_rated_in_parts_meets_and_uses_its_budget(part_tokens):
    result = jev_prune.prune(conversation(reads(12)), 0.5, scorer=LocalScorer(None, part_tokens))
    assert 0.9 * result.target_tokens < result.tokens_after <= result.target_tokens
    assert "within the budget" not in {decision.reason for decision in result.decisions}


def test_the_default_keeps_a_quarter_of_the_output_and_a_target_is_met():
    messages = conversation(reads(12))
    result = jev_prune.prune(messages)
    kept = sum(decision.tokens_after for decision in result.decisions)
    assert 0.2 < kept / result.tokens_by_kind["output"] < 0.27
    assert 3400 < jev_prune.prune(messages, target_tokens=4000).tokens_after <= 4000
    assert jev_prune.prune(messages, 1).messages == messages


@pytest.mark.parametrize(("api", "key"), [("anthropic", "messages"), ("responses", "input")])
def test_a_request_body_keeps_its_shape(api, key):
    body = {"model": "m", key: conversation(reads(4), api), "temperature": 0, "x": [1]}
    result = jev_prune.prune(body)
    assert result.document == body | {key: result.messages} != body


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        (Use("a", FILLER, "Read", {"file_path": "C:\\app\\CLAUDE.md"}), "instructions"),
        (Use("a", FILLER, "bash", {"command": "cat docs/AGENTS.md"}), "instructions"),
        (Use("a", FILLER, "read", {"path": "/x/skills/deploy/SKILL.md"}), "instructions"),
        (Use("a", FILLER, "skill_view"), "instructions"),
        (Use("a", FILLER, "mcp__notes__memory_get"), "memory"),
        (Use("a", FILLER, "AskUserQuestion"), "the user's answer"),
        (Use("a", FILLER, "request_user_input"), "the user's answer"),
        (Use("a", FILLER, "TodoWrite"), "the current plan"),
        (Use("a", "The user doesn't want to proceed.\n" + FILLER, "bash"), "permission"),
        (Use("a", "Permission to use Bash has been denied.\n" + FILLER, "bash"), "permission"),
        (Use("a", FILLER + "<system-reminder>\nThe user sent a message: stop"), "user's words"),
        (Use("a", FILLER, "mcp__jev-prune__recall"), "just recalled"),
        (Use("a", FILLER, "bash", {"command": "jev-prune recall abc"}), "just recalled"),
    ],
)
def test_what_is_pinned(use, reason):
    decision = decision_on(use)
    assert decision.action == "pinned" and reason in decision.reason


def test_pins_lapse_when_they_should():
    assert decision_on(Use("a", FILLER, "TodoWrite"), Use("b", "ok", "TodoWrite")).recall_id
    assert decision_on(Use("a", FILLER, "recall"), *reads(10, first=5)).recall_id
    assert decision_on(Use("a", "ls: /root: Permission denied\n" + FILLER, "bash")).recall_id


def test_what_an_unchanged_stub_points_at_is_pinned():
    read = Use("a", FILLER, "read_file", {"path": "app.py"})
    stub = Use("b", "File unchanged since last read.", "read_file", {"path": "app.py"})
    assert decision_on(read, stub).action == "pinned"
    assert decision_on(read).action == "shortened"


@pytest.mark.parametrize(
    "options", [{"pin_tools": ["REA*"]}, {"pin_paths": ["db/"]}, {"pin_paths": "*.sql"}]
)
def test_the_users_pins(options):
    use = Use("a", FILLER, "read", {"path": "/app/db/schema.sql"})
    assert decision_on(use, **options).reason == "pinned by you"


def test_a_result_without_its_call_and_a_call_without_its_result_stay():
    messages = conversation(reads(4))
    del messages[4], messages[1]
    result = jev_prune.prune(messages, 0)
    assert result.messages[:3] == messages[:3]
    assert set(result.archived) == {"call_2", "call_3"}


def test_pins_past_the_budget_are_reported_not_broken():
    result = jev_prune.prune(conversation(reads(2), closing=None), 0.1)
    assert result.over_budget and texts_in(result.messages)[1] == source("part1")


@pytest.mark.parametrize(
    "text", ["x=1;" * 20_000, json.dumps({"output": FILLER * 9}), "50% done\r" * 9000]
)
def test_an_output_of_one_line_is_cut_in_part(text):
    result = jev_prune.prune(conversation([Use("a", text, "bash", {"command": "make"})]), 0.3)
    assert 0.2 < len(texts_in(result.messages)[0]) / len(text) < 0.35


@pytest.mark.parametrize(
    ("model", "kept"),
    [
        ("claude-sonnet-4-6", 4),
        ("claude-opus-4-20250514", 4),
        ("claude-3-7-sonnet-latest", 4),
        ("claude-opus-5-5", 2),
        ("us.anthropic.claude-fable-5-1", 2),
        (None, 2),
    ],
)
def test_thinking_goes_only_where_an_edit_invalidates_it(model, kept):
    messages = conversation([Use("tiny", "ok"), *reads(3)], "anthropic", thinking=True)
    result = jev_prune.prune(messages, 0.2, model=model)

    def thoughts(messages):
        blocks = (b for m in messages if isinstance(m["content"], list) for b in m["content"])
        return [block for block in blocks if block["type"] == "thinking"]

    assert thoughts(result.messages) == thoughts(messages)[:kept]
    assert result.thinking_dropped == 4 - kept
    assert jev_prune.prune(result.messages, 0.2, model=model).messages == result.messages


def test_a_cache_mark_survives_and_foreign_content_is_left_alone():
    messages = conversation(reads(3), "anthropic")
    mark = {"cache_control": {"type": "ephemeral"}}
    messages[2]["content"][0]["content"] = [{"type": "text", "text": FILLER, **mark}]
    messages[4]["content"][0]["content"] = [{"type": "text", "text": FILLER}, {"type": "new_kind"}]
    pruned = jev_prune.prune(messages, 0).messages
    (part,) = pruned[2]["content"][0]["content"]
    assert "pruned" in part["text"] and part["cache_control"] == mark["cache_control"]
    assert pruned[4] == messages[4]


def test_an_output_that_quotes_an_excerpt_is_not_mistaken_for_it():
    first = jev_prune.prune(conversation(reads(2)), 0)
    quoting = texts_in(first.messages)[0] + "\n" + FILLER
    second = jev_prune.prune(conversation([Use("call_0", quoting)]), 0)
    assert jev_prune.recall(second.archived["call_0"]) == quoting


def test_an_excerpt_whose_own_lines_quote_markers_is_still_recognised():
    quotes = "[lines 1-9 pruned: recall aaaaaaaaaaaaa]\n[lines 40-41 pruned]\n"
    text = "".join(quotes + source(f"part{n}", 1) for n in range(40))
    once = jev_prune.prune(conversation([Use("a", text)]), 0.6)
    assert quotes in texts_in(once.messages)[0]
    assert jev_prune.prune(once.messages, 0).archived == once.archived


def test_the_sdks_own_message_objects_are_accepted():
    from openai.types.chat import ChatCompletionMessage

    messages = conversation(reads(3))
    messages[1] = ChatCompletionMessage(**messages[1])
    result = jev_prune.prune(messages, 0)
    assert result.messages[1] is messages[1] and "call_0" in result.archived


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("text",), "list of messages"),
        (([1],), "message 1"),
        (([{"role": "tool", "content": "x"}],), "tool_call_id"),
        (([{"role": "user", "content": [{"type": "text", "text": 5}]}],), "message 1"),
        (([{"hello": "there"}],), "message 1 is not"),
        ((conversation(reads(1)) + conversation(reads(1), "anthropic"),), "mix"),
        (([], 1.5), "keep"),
        (([], float("nan")), "keep"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(jev_prune.InputError, match=cause):
        jev_prune.prune(*arguments)


@pytest.mark.parametrize("text", [FILLER * 12, "one long line " * 3000, "a\n" * 2500])
def test_the_recall_tool_pages_through_an_output(text):
    recall_id = jev_prune.prune(conversation([Use("a", text)]), 0).archived["a"]
    arguments, whole, pages = {"id": f" {recall_id.upper()} "}, "", 0
    while True:
        page = jev_prune.run_recall_tool(json.dumps(arguments))
        assert len(page) < 12_200
        pages += 1
        more = re.search(r'\[page ends: .* with (\w+) "(.*)"\]$', page)
        if not more:
            break
        whole += page[: more.start() - (more[1] == "chars")]
        arguments = {"id": recall_id, more[1]: more[2]}
    assert whole + page == text and pages > 2


def test_the_recall_tool_searches_only_a_named_session_and_explains_mistakes():
    recall_id = jev_prune.prune(conversation(reads(3)), 0, session="mine").archived["call_1"]
    search = {"search": "TOTAL_part1_7 shipping"}
    assert jev_prune.run_recall_tool(search, "mine").startswith(f"{recall_id}  read src/part1.py")
    assert "No pruned output" in jev_prune.run_recall_tool(search, "theirs")
    assert "known session" in jev_prune.run_recall_tool(search)
    assert "only 120 lines" in jev_prune.run_recall_tool({"id": recall_id, "lines": "999"})
    assert "not a range" in jev_prune.run_recall_tool({"id": recall_id, "lines": "9-2"})
    assert "no archived output" in jev_prune.run_recall_tool({"id": "x\ud800"})
    assert "object" in jev_prune.run_recall_tool("{broken")


def test_recall_ids_cannot_be_worked_out_from_the_text(monkeypatch, tmp_path):
    ours = jev_prune.prune(conversation(reads(2)), 0).archived
    monkeypatch.setenv("JEV_PRUNE_HOME", str(tmp_path / "elsewhere"))
    assert not {*ours.values()} & {*jev_prune.prune(conversation(reads(2)), 0).archived.values()}


def test_the_tool_definition_fits_each_api():
    schema = jev_prune.recall_tool("anthropic")["input_schema"]
    assert list(schema["properties"]) == ["id", "lines", "chars", "search"]
    assert jev_prune.recall_tool("chat")["function"]["parameters"] == schema
    assert jev_prune.recall_tool("responses")["parameters"] == schema
