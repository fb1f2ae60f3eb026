"""A host as the bridge sees one."""

import json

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

WINDOW = 20_000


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
