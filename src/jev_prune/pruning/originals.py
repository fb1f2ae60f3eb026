"""Invariant "stable": a later prune works from the originals, never from markers."""

from dataclasses import replace

from jev_prune.model.conversation import Conversation, Output
from jev_prune.pruning import excerpt, markers
from jev_prune.pruning.excerpt import Cut
from jev_prune.pruning.keys import call_key
from jev_prune.pruning.ledger import Lookup


def restore(shown: Output, lookup: Lookup) -> tuple[Output, Cut | None]:
    """The original behind an excerpt, and its cut. Any other output is its own original."""
    for recall_id in markers.recall_ids_in(shown.text):
        archived = None if shown.attachments else lookup(recall_id)
        if archived and call_key(archived.call_id) == call_key(shown.call_id):
            original = replace(shown, text=archived.text, attachments=archived.attachments)
            if cut := excerpt.parse(shown.text, original, recall_id):
                return original, cut
    return shown, None


def restore_all(shown: Conversation, lookup: Lookup) -> tuple[Conversation, dict[int, Cut]]:
    """The conversation with every output whole, and the cuts that it had, by position."""
    items, cuts = list(shown.items), {}
    for position, item in enumerate(items):
        if isinstance(item, Output):
            items[position], cut = restore(item, lookup)
            if cut:
                cuts[position] = cut
    return replace(shown, items=items), cuts
