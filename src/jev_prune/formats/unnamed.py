"""Gemini and Ollama need no call ids. A call without one has its tool's name in that place."""

from dataclasses import replace

from jev_prune.model.conversation import Call, Item, Output


def with_call_ids(items: list[Item]) -> list[Item]:
    """Gives each result the id of its call, where only one of the two had an id or a name."""
    waiting: list[Call] = []
    is_answering = False
    settled = list(items)
    for position, item in enumerate(items):
        if isinstance(item, Call):
            if is_answering:
                waiting, is_answering = [], False
            waiting.append(item)
            continue
        if not isinstance(item, Output):
            continue
        is_answering = True
        number = _answered(waiting, item.call_id)
        if number is not None and (call := waiting.pop(number)).id != item.call_id:
            settled[position] = replace(item, call_id=call.id)
    return settled


def _answered(waiting: list[Call], said: str) -> int | None:
    """The first call that the result names, or else the first that it does not rule out."""
    named = (n for n, call in enumerate(waiting) if said in (call.id, call.name))
    possible = (n for n, call in enumerate(waiting) if not said or call.id == call.name)
    number = next(named, None)
    return next(possible, None) if number is None else number
