"""Makes the two files beside it: an archive that jev-prune 0.1.0 wrote, and what it answered.

Run it with a Python that has 0.1.0 installed. The tests only read the files.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from copy import deepcopy
from pathlib import Path

HERE = Path(__file__).parent
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def step(name, content=None):
    thought = {"type": "thinking", "thinking": f"Now {name}.", "signature": f"sig-{name}"}
    call = {"type": "tool_use", "id": name, "name": "read", "input": {"path": f"{name}.py"}}
    text = "".join(f"def {name}_{n}(order):\n    return order.price * {n}\n\n" for n in range(40))
    result = {"type": "tool_result", "tool_use_id": name, "content": content or text}
    return [
        {"role": "assistant", "content": [thought, call]},
        {"role": "user", "content": [result]},
    ]


def turn(name):
    steps = [message for number in range(3) for message in step(f"{name}_{number}")]
    closing = {"role": "assistant", "content": f"{name} is done."}
    return [{"role": "user", "content": f"Tidy {name}."}, *steps, closing]


def run(*arguments, given=None):
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout


def ask(op, session, messages, **more):
    snapshot = {"format": "anthropic", "model": "claude-opus-5-5", "window": 200_000}
    request = {"op": op, "host": "test", "session": session, "messages": messages}
    line = json.dumps(request | snapshot | more).encode() + b"\n"
    reply = json.loads(run("jev_prune.live.bridge", given=line))
    assert reply["pruned"] == (op != "project"), reply
    return reply


def applied(messages, reply):
    messages = deepcopy(messages)
    for edit in reply["edits"]:
        message, block = edit["at"]
        messages[message]["content"][block]["content"] = edit["text"]
    for message, block in sorted(reply["drop_thinking"], reverse=True):
        del messages[message]["content"][block]
    return messages


def play(session, turns, is_written=False):
    """What the host holds at the end, and what was sent after each prune."""
    held, sent = [], []
    for number in range(turns):
        held += turn(f"{session}{number}")
        sent.append(applied(held, ask("prune", session, held)))
        if is_written:
            held = deepcopy(sent[-1])
    return {"held": held, "sent": sent}


def sessions():
    made = {name: play(name, 3, name == "written") for name in ("projected", "written", "undone")}
    held = made["undone"]["held"]
    made["undone"]["sent"][-2:] = [applied(held, ask("undo", "undone", held))]
    held = made["projected"]["held"]
    sent = applied(held, ask("project", "fork", held, parent="projected"))
    made["fork"] = {"held": held, "sent": [sent]}
    odd = [{"type": "text", "text": "nul \x00, lone \ud800, 計算\r\n" * 99}, IMAGE]
    held = [*turn("odd"), *step("screenshot", odd), *turn("private")]
    made["odd"] = {"held": held, "sent": [applied(held, ask("prune", "odd", held))]}
    return made


def main():
    from jev_prune.store import Store, default_path

    made = sessions()
    run("jev_prune", "forget", "--matching", "private_0_", "--yes")
    run("jev_prune", "recall", "--search", "price")  # Builds the index.
    with Store.open() as store:
        ids = [key for (key,) in store.db.run("SELECT id FROM outputs")]
        found = {key: store.lookup(key) for key in ids}
    outputs = {
        key: output and [output.text, [each.data for each in output.attachments]]
        for key, output in found.items()
    }
    log = json.loads(run("jev_prune", "log", "--json"))
    answers = json.dumps({"sessions": made, "outputs": outputs, "log": log}).encode()
    (HERE / "answers.json.gz").write_bytes(gzip.compress(answers, mtime=0))
    (HERE / "archive.sqlite.gz").write_bytes(gzip.compress(default_path().read_bytes(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JEV_PRUNE_HOME"] = folder
        main()
