"""Which call each output answers. Local servers send ids that are empty, or recur in every turn."""

from collections.abc import Sequence

from jev_prune.model.conversation import Call, Item, Output, Text


def pair(items: Sequence[Item]) -> dict[int, int]:
    """From an output's position to its call's.

    An output answers the nearest call before it with its id. Parallel calls that share an id are
    answered in order. Where their results are more or fewer, none of them is paired.
    """
    groups: list[tuple[list[int], list[int]]] = []
    latest: dict[str, tuple[list[int], list[int]]] = {}
    batch_start = 0
    for position, item in enumerate(items):
        if isinstance(item, Call):
            group = latest.get(item.id)
            if group is None or group[0][0] < batch_start:
                group = latest[item.id] = [], []
                groups.append(group)
            group[0].append(position)
        elif isinstance(item, Text) and item.kind == "user":
            batch_start = position
        elif isinstance(item, Output):
            batch_start = position
            if item.call_id in latest:
                latest[item.call_id][1].append(position)
    paired: dict[int, int] = {}
    for calls, outputs in groups:
        if len(calls) == len(outputs):
            paired.update(zip(outputs, calls, strict=True))
    return paired
