"""Claude Code's session files."""

import pytest

from jev_prune import transcripts
from jev_prune.model.conversation import (
    Output,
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
