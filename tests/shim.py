"""A host as the bridge sees one."""

import json
import re

import jev_prune
from jev_prune import formats
from jev_prune.live.bridge import respond
from jev_prune.model.conversation import Attachment
from jev_prune.model.edits import (
    DropThinking,
    InsertRecord,
    RemoveMessage,
    ReplaceOutput,
    RestoreMessages,
)
from tests.builders import Use, source

WINDOW = 20_000
_RECALL_ID = re.compile(r"recall (?!a{13})(\w{13})\b")


def send(**request):
    return json.loads(json.dumps(respond(json.dumps(request).encode())))


class Shim:
    """A host that writes edits into its history, or with `persists` off only projects them."""

    def __init__(self, messages, session="s", persists=True, **fields):
        self.messages, self.persists = messages, persists
        self.fields = {"host": "test", "session": session, "format": "chat", "window": WINDOW}
        self.fields |= fields

    def __call__(self, op="step", **fields):
        reply = send(op=op, messages=self.messages, **self.fields | fields)
        assert "error" not in reply
        edits = [
            ReplaceOutput(
                e["at"], e["call_id"], e["text"], tuple(Attachment(**a) for a in e["attachments"])
            )
            for e in reply["edits"]
        ]
        edits += [DropThinking(at) for at in reply["drop_thinking"]]
        edits += [RemoveMessage(index) for index in reply["remove"]]
        edits += [
            InsertRecord(**new) if "text" in new else RestoreMessages(**new)
            for new in reply["insert"]
        ]
        self.sent = formats.write(self.messages, self.fields["format"], edits)
        if self.persists:
            self.messages = self.sent
        return reply

    def answer(self, asked, label):
        return self(can_ask=True, episode=asked["episode"], answer=label)

    def recall(self, **arguments):
        return send(op="recall", arguments=arguments, **self.fields)


def writes(count, first=0, functions=20):
    """Steps whose bulk is their calls, which shortening output cannot touch."""
    return [
        Use(
            f"write_{n}",
            f"Wrote part{n}.py; the secret word is output{n}.",
            "Write",
            {"file_path": f"src/part{n}.py", "content": source(f"part{n}", functions)},
        )
        for n in range(first, first + count)
    ]


def reachable(text):
    """Everything that the model can get to from this text by recalling."""
    found, pending = {}, _RECALL_ID.findall(text)
    while pending:
        if (recall_id := pending.pop()) not in found:
            found[recall_id] = jev_prune.recall(recall_id)
            pending += _RECALL_ID.findall(found[recall_id])
    return "\n".join(found.values())
