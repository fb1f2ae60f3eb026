"""Conversations of a given size, as Chat messages, which every peer can read."""

import itertools
import json
import random
import sysconfig
from pathlib import Path

from jev_prune import transcripts
from jev_prune.model.conversation import Call, Output, Text


def exchange(call_id, name, arguments, output):
    arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": output},
    ]


def generated():
    """Endless steps of an agent that reads, searches, edits and tests this Python's library."""
    chance = random.Random(1)
    root = Path(sysconfig.get_path("stdlib"))
    files = [p for p in sorted(root.rglob("*.py")) if "site-packages" not in p.parts]
    for number in itertools.count():
        file = chance.choice(files)
        path, lines = str(file.relative_to(root)), file.read_text(errors="replace").splitlines()
        start = chance.randrange(max(1, len(lines) - 150))
        shown = list(enumerate(lines, 1))[start : start + chance.randint(40, 300)]
        names = [(n, line) for n, line in enumerate(lines, 1) if "def " in line][:80]
        old = "\n".join(line for _, line in shown[5:25])
        tests = (f"{path}::test_{line.split()[1].partition('(')[0]} PASSED" for _, line in names)
        steps = [
            ("Grep", {"pattern": "def ", "path": path}, (f"{path}:{n}:{t}" for n, t in names)),
            ("Read", {"file_path": path}, (f"{n:6}\t{text}" for n, text in shown)),
            ("Edit", {"file_path": path, "old_string": old, "new_string": old + "\n"}, ["Done."]),
            ("Bash", {"command": f"pytest -v {path}"}, tests),
        ]
        yield [{"role": "user", "content": f"Now tidy {path}, and keep its behaviour."}]
        for step, (name, arguments, output) in enumerate(steps):
            yield exchange(f"call_{number}_{step}", name, arguments, "\n".join(output))


def recorded(folder):
    """The steps of the sessions under `folder`, one session after another in a shuffled order."""
    paths, numbers = transcripts.find([folder]), itertools.count()
    random.Random(1).shuffle(paths)
    for path in itertools.cycle(paths):
        calls = {}
        for item in transcripts.history(path).items:
            if isinstance(item, Text) and item.text:
                yield [{"role": item.kind, "content": item.text}]
            elif isinstance(item, Call):
                calls[item.id] = item
            elif isinstance(item, Output) and (call := calls.get(item.call_id)):
                yield exchange(f"call_{next(numbers)}", call.name, call.arguments, item.text)


def conversation(steps, size):
    """The next `size` bytes of JSON. Each conversation is a new one, so no cache has seen it."""
    messages = []
    while size > 0:
        step = next(steps)
        messages += step
        size -= len(json.dumps(step))
    return [*messages, {"role": "assistant", "content": "That is done."}]
