"""Claude Code's session files."""

import pytest

from jev_prune import transcripts
from jev_prune.model.conversation import (
    Output,
    Usage,
)
from tests.transcripts.samples import (
    CLAUDE,
    CLAUDE_SEEN,
    asks,
    boundary,
    outline,
    replies,
    result,
    row,
    says,
    uses,
)


def test_claude_parallel_calls_and_queued_input_survive_and_side_chains_do_not(save):
    source = transcripts.load(save(CLAUDE))
    conversation = source.conversation
    assert outline(conversation) == CLAUDE_SEEN
    assert (conversation.format, conversation.session) == ("claude-code", "s")
    assert conversation.model == "claude-opus-4-6"
    assert (source.document, source.warning) == (None, "")
    assert len({item.at for item in conversation.items if isinstance(item, Output)}) == 2


def test_claude_rewind_leaves_the_abandoned_branch_out(save):
    rows = [
        asks("u2", "a3", "wrong"),
        replies("a4", "u2", "m3", says("oops")),
        asks("u3", "a3", "right"),
    ]
    assert outline(transcripts.read(save(CLAUDE + rows))) == f"{CLAUDE_SEEN} right"


@pytest.mark.parametrize(
    "kept", [{"preservedMessages": {"uuids": ["a3"]}}, {"preservedSegment": {"headUuid": "a3"}}]
)
def test_claude_compaction_keeps_the_summary_and_preserved_rows_but_not_their_counts(save, kept):
    rows = [boundary("b", **kept), asks("sum", "b", "summary", isCompactSummary=True)]
    path = save([*CLAUDE, *rows, asks("u2", "sum", "more")])
    assert outline(transcripts.read(path)) == "summary done more"
    assert list(map(outline, transcripts.stretches(path))) == [CLAUDE_SEEN, "summary done more"]
    assert outline(transcripts.history(path)) == f"{CLAUDE_SEEN} more"


def test_claude_rewrite_by_a_plugin_does_not_bring_back_what_was_pruned(save):
    rows = [
        boundary("b"),
        asks("u1'", "b", "fix→"),
        replies("a1'", "u1'", "m1", uses("x"), 100),
        asks("r1'", "a1", result("x", "cut")),
        replies("a4", "r1'", "m3", says("next"), 50),
    ]
    path = save(CLAUDE + rows)
    assert outline(transcripts.read(path)) == "fix→ x() x=cut #50 next"
    assert list(map(outline, transcripts.stretches(path))) == [f"{CLAUDE_SEEN} #50 next"]


def test_claude_rewrite_after_a_compaction_is_not_taken_for_another(save):
    def segment(mark, output):
        return [
            boundary(f"b{mark}"),
            asks(f"s{mark}", f"b{mark}", "summary", isCompactSummary=True),
            row(f"n{mark}", f"s{mark}", "attachment", attachment={"type": "date"}, rendered=note),
            replies(f"c{mark}", f"n{mark}", "m3", uses("z"), 50),
            asks(f"o{mark}", f"c{mark}", result("z", output)),
        ]

    note = [{"content": "today"}]
    path = save(CLAUDE + segment(1, "three") + segment(2, "cut"))
    assert outline(transcripts.read(path)) == "summary today z() z=cut"
    assert outline(transcripts.history(path)) == f"{CLAUDE_SEEN} #50 z() z=three"


@pytest.mark.parametrize(
    ("late", "is_rewind"),
    [
        ({"kind": "system", "subtype": "api_error"}, False),
        ({"kind": "progress", "data": {"type": "hook_progress"}}, False),
        ({"kind": "attachment", "attachment": {"type": "hook"}, "timestamp": "10:01"}, False),
        ({"kind": "attachment", "attachment": {"type": "hook"}, "timestamp": "10:09"}, True),
        ({"kind": "system", "subtype": "local_command", "timestamp": "10:09"}, True),
    ],
)
def test_claude_bookkeeping_that_is_written_late_is_no_rewind(save, late, is_rewind):
    rows = [
        asks("u2", "a3", "more"),
        replies("a4", "u2", "m3", says("work")) | {"timestamp": "10:05"},
        row("late", "a3", **late),
        row("end", "late", "system", subtype="turn_duration"),
        asks("u3", "end", "next"),
    ]
    rest = "next" if is_rewind else "more work next"
    assert outline(transcripts.read(save(CLAUDE + rows))) == f"{CLAUDE_SEEN} {rest}"


def test_claude_notes_are_told_from_the_users_words_and_every_item_has_an_address(save):
    rows = [
        asks("n1", "a3", "<task-notification>built</task-notification>"),
        asks("n2", "n1", "caveat", isMeta=True),
        asks("u2", "n2", "<b>typed</b>"),
    ]
    items = [i for i in transcripts.read(save(CLAUDE + rows)).items if not isinstance(i, Usage)]
    assert [item.is_injected for item in items[-3:]] == [True, True, False]
    assert len({item.at[0] for item in items}) == len(items)
