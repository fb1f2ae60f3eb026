"""Codex's rollouts."""

import os

import pytest

from jev_prune import transcripts
from jev_prune.errors import InputError
from jev_prune.transcripts import codex as codex_reader
from tests.transcripts.samples import CODEX, CODEX_SEEN, event, item, jsonl, meta, outline


def test_codex_counts_stand_before_their_replies_and_rollbacks_are_undone(save):
    undone = [
        event("task_started"),
        item(type="message", role="user", content="wrong"),
        event("thread_rolled_back", num_turns=1),
    ]
    conversation = transcripts.read(save(CODEX + undone))
    assert (outline(conversation), conversation.model) == (CODEX_SEEN, "gpt-5.6")


def test_codex_compaction_replaces_the_history(save):
    kept = [{"type": "message", "role": "user", "content": "kept"}]
    path = save([*CODEX, {"type": "compacted", "payload": {"replacement_history": kept}}])
    assert outline(transcripts.read(path)) == "rules kept"
    assert outline(transcripts.history(path)) == CODEX_SEEN
    assert codex_reader.current_items(path) == kept


def test_codex_fork_starts_from_its_parents_file(save):
    parent = save(CODEX, "sessions/2027/01/01/rollout-1-t1.jsonl")
    base = {"thread_id": "t1", "end_ordinal_exclusive": 7}
    records = [meta("t2", history_base=base), item(type="message", role="user", content="fork")]
    fork = save(records, "sessions/2027/01/02/rollout-2-t2.jsonl")
    conversation = transcripts.read(fork)
    assert (outline(conversation), conversation.session) == ("rules fix #100 x() x=1 fork", "t2")
    parent.write_text(jsonl([meta("t1", history_base=base)]))
    with pytest.raises(InputError, match="fork of itself"):
        transcripts.read(fork)
    parent.unlink()
    with pytest.raises(InputError, match=r"thread t1.*is missing"):
        transcripts.read(fork)


def test_codex_rewind_continues_the_thread_in_a_new_file(save):
    thread = "0199aaaa-bbbb-7ccc-8ddd-eeeeffff0000"
    first = save([meta(thread), *CODEX[1:]], f".codex/sessions/1/rollout-1-{thread}.jsonl")
    os.utime(first, (1, 1))
    assert codex_reader.current_rollout(thread) == first
    base = {"thread_id": thread, "end_ordinal_exclusive": 4}
    notes = [item(role="user", content=text) for text in ("<turn_aborted>", "again")]
    later = save(
        [meta(thread, history_base=base), *notes], f".codex/sessions/2/rollout-2-{thread}_02.jsonl"
    )
    assert transcripts.find() == [codex_reader.current_rollout(thread)] == [later]
    conversation = transcripts.read(later)
    assert outline(conversation) == "rules fix <turn_aborted> again"
    assert [item.is_injected for item in conversation.items] == [False, False, True, False]
