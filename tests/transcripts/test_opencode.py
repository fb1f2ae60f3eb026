"""OpenCode's exports and messages."""

import json

from jev_prune import formats, transcripts
from jev_prune.formats import opencode
from jev_prune.model.conversation import (
    Conversation,
    Output,
)
from tests.transcripts.samples import (
    OPENCODE,
    OPENCODE_HISTORY,
    OPENCODE_SEEN,
    opencode_message,
    outline,
    tool,
)


def test_opencode_export(save):
    path = save(json.dumps({"info": {"id": "s"}, "messages": OPENCODE}, indent=2))
    assert outline(transcripts.read(path)) == OPENCODE_SEEN
    assert outline(transcripts.history(path)) == OPENCODE_HISTORY


def test_live_opencode_messages_give_addresses_and_drop_counts_from_before_a_compaction():
    conversation = formats.read([*OPENCODE[3:], *OPENCODE[1:3]], "opencode")
    assert "#" not in outline(conversation)
    assert [(i.at, i.text) for i in conversation.items if isinstance(i, Output)] == [
        ((2, 0), "[Old tool result content cleared]"),
        ((2, 1), "no"),
    ]


def test_opencode_parts_that_our_plugin_pruned():
    pruned = {"jev_prune": {"excerpt": "cut"}}
    thought = {"type": "reasoning", "text": "hm", "metadata": pruned}
    call = tool("x", status="completed", output="one", time={"compacted": 5}, metadata=pruned)
    messages = [opencode_message(1, "assistant", thought, call)]
    assert outline(formats.read(messages, "opencode")) == "x() x=cut"
    assert outline(Conversation(opencode.read(messages, original=True))) == "~hm x() x=one"
