"""Pi's session files, and OpenClaw's events."""

import json

from jev_prune import formats, transcripts
from jev_prune.model.conversation import (
    Attachment,
    Output,
    Text,
    Thinking,
    Usage,
)
from tests.transcripts.samples import PI, PI_SEEN, entry, outline, pi_reply, says, store


def test_pi_edits_apply_to_the_context_but_not_to_the_history(save):
    edits = [
        entry("7", "6", "context_edit", targetId="3", replacement={"content": "first"}),
        entry("8", "7", "context_edit", targetId="3", replacement={"content": [says("cut")]}),
        entry("9", "8", "context_edit", targetId="1", replacement=None),
    ]
    path = save(PI + edits)
    assert outline(transcripts.read(path)) == "x() x=cut done"
    assert outline(transcripts.history(path)) == PI_SEEN


def test_openclaw_rewrites_and_notices(save):
    whole = PI[3]["message"] | {"timestamp": 5}
    records = [
        *PI[:3],
        entry("3", "2", message=whole),
        entry("4", "2", message=whole | {"content": [says("cut")]}),
        entry("5", "4", message=pi_reply(says("notice"), 0, provider="openclaw")),
    ]
    assert outline(transcripts.read(save(records))) == "fix #100 x() x=cut"
    assert outline(transcripts.history(save(records))) == "fix #100 x() x=one"


def test_openclaws_fold_applies_to_the_context_but_not_to_the_history(tmp_path):
    mark = {"excludeFromContext": True, "jevPruneFolded": True}
    record = {"role": "custom", "customType": "jev-prune", "content": "record"}
    records = [
        *PI[:2],
        entry("2", "1", message=PI[2]["message"] | mark),
        entry("3", "2", message=record | {"details": {"carries": PI[3]["message"]}}),
        entry("6", "3", message=PI[6]["message"]),
    ]
    events = [
        {"session_id": "s", "seq": at, "created_at": 1000, "event_json": json.dumps(record)}
        for at, record in enumerate(records)
    ]
    path = store(tmp_path / "openclaw-agent.sqlite", transcript_events=events)
    assert outline(transcripts.read(path)) == "record fix #200 done"
    assert outline(transcripts.history(path)) == PI_SEEN


def test_pi_compaction_in_new_and_old_files(save):
    new = [*PI, entry("7", "6", "compaction", summary="summary", firstKeptEntryId="6")]
    old = [PI[0], *({"type": "message", "message": PI[at]["message"]} for at in (1, 2, 3, 6))]
    old.append({"type": "compaction", "summary": "summary", "firstKeptEntryIndex": 4})
    for records in (new, old):
        assert outline(transcripts.read(save(records))) == "summary done"
        assert outline(transcripts.history(save(records))) == PI_SEEN


def test_live_pi_messages_drop_counts_from_before_a_compaction():
    thought = {"type": "thinking", "thinking": "hm", "thinkingSignature": "sig"}
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    messages = [
        {"role": "compactionSummary", "summary": "summary", "timestamp": 2000},
        pi_reply(says("kept"), 900, timestamp=1000),
        pi_reply(thought, 50, timestamp=3000, api="anthropic-messages"),
        {"role": "toolResult", "toolCallId": "x", "content": [image], "isError": True},
        {"role": "bashExecution", "command": "ls", "output": "", "excludeFromContext": True},
    ]
    assert formats.read(messages, "pi").items[1:] == [
        Text("assistant", "kept", at=(1,)),
        Usage(50, time=3),
        Thinking("hm", "sig", at=(2, 0)),
        Output("x", "", (Attachment("image/png", "AAAA"),), True, (3,)),
    ]


def test_a_folds_record_leads_the_context_and_is_no_part_of_the_history(save):
    fold = [
        entry("7", "6", "context_edit", targetId="2", replacement=None),
        entry("8", "7", "context_edit", targetId="3", replacement=None),
        entry("9", "8", "custom_message", customType="jev-prune", content="record"),
    ]
    assert outline(transcripts.read(save(PI + fold))) == "record fix done"
    assert outline(transcripts.history(save(PI + fold))) == PI_SEEN
