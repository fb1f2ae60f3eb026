"""A recorded session, cut down to what every framework's messages can hold."""

from itertools import count

from jev_prune import transcripts
from jev_prune.lab.replay.script import script_of
from jev_prune.model.conversation import Call, Conversation, Output, Text
from jev_prune.model.pairs import pair

MOST_REQUESTS = 300


def script_for(path, model):
    """Without thinking, images, the host's prompts and notes, or the recorded counts.

    Sizes are then our estimates alone, and the same text has the same size under every manager.
    """
    recorded = script_of(transcripts.history(path))
    steps = recorded.steps[:MOST_REQUESTS]
    items = [entry.item for step in steps for entry in (*step.sent, *step.reply)]
    results = {id(items[call]): items[output] for output, call in pair(items).items()}
    plain, numbers, pauses = [Text("user", "Begin.")], count(), []
    for step in steps:
        plain += _words("user", step.sent)
        reply, outputs = _words("assistant", step.reply), []
        for call in (entry.item for entry in step.reply if id(entry.item) in results):
            call_id, result = f"call_{next(numbers)}", results[id(call)]
            given = (
                call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
            )
            reply.append(Call(call_id, call.name, given))
            outputs.append(Output(call_id, result.text or "(empty)"))
        if reply:
            plain += [] if _awaits_reply(plain[-1]) else [Text("user", "Go on.")]
            plain += reply + outputs
            pauses.append(step.is_cold)
    script = script_of(Conversation(plain, model=model))
    for step, is_cold in zip(script.steps, pauses, strict=True):
        step.is_cold = is_cold
    return script


def _words(kind, entries):
    texts = [entry.item for entry in entries if isinstance(entry.item, Text)]
    said = "\n".join(text.text for text in texts if text.kind == kind and not text.is_injected)
    return [Text(kind, said)] if said.strip() else []


def _awaits_reply(item):
    return isinstance(item, Output) or item.kind == "user"
