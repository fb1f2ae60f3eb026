"""Answering calls of `recall` inside a history, for a client that cannot reach the archive."""

from collections.abc import Sequence

from jev_prune.formats.parts import as_text
from jev_prune.model.conversation import Call, Item, Output
from jev_prune.model.edits import Edit, ReplaceOutput
from jev_prune.model.pairs import pair
from jev_prune.pruning.keys import digest
from jev_prune.store import Archived, Store, recalls


def edits(store: Store, session: str, items: Sequence[Item]) -> list[Edit]:
    """Invariant "stable": a search finds more as the archive grows, so each answer is stored."""
    asked: dict[str, tuple[Call, Output]] = {}
    for output_at, call_at in sorted(pair(items).items()):
        call, output = items[call_at], items[output_at]
        if isinstance(call, Call) and isinstance(output, Output) and call.name == "recall":
            # Local servers give every call the same id.
            key = digest("answer", str(len(asked)), call.id, as_text(call.arguments))
            asked[store.recall_id(session, key)] = call, output
    answers = store.lookup_many(asked)
    new = {
        key: Output(call.id, recalls.answer(store, call.arguments, session).as_text())
        for key, (call, _) in asked.items()
        if key not in answers
    }
    if new:
        store.commit(session, {k: Archived(v, "a recall", "internal") for k, v in new.items()})
        answers |= new
    return [
        ReplaceOutput(output.at, output.call_id, answers[key].text, ())
        for key, (_, output) in asked.items()
    ]
