"""The time that a request takes in the middleware, with a 1 MB history that needs no prune."""

import json
import statistics
import time

from langchain_core.messages import convert_to_messages

from benchmarks import inputs
from benchmarks.frameworks import managers
from jev_prune import Session
from jev_prune.model import tokens

MODEL = "gpt-5.1"
NEVER = 10**9
ROUNDS = 51


def counted(history):
    """With a count on each reply, as a provider gives."""
    messages, size = convert_to_messages(history), 0
    for message, source in zip(messages, history, strict=True):
        own = tokens.of_text(json.dumps(source), MODEL)
        if message.type == "ai":
            usage = {"input_tokens": size, "output_tokens": own, "total_tokens": size + own}
            message.usage_metadata = usage
        size += own
    return messages


def contenders(chat, messages):
    theirs = managers.LangChainEditing(MODEL, None, trigger=NEVER)
    ours, pruned = (managers.Ours(MODEL, None, limit) for limit in (NEVER, managers.THRESHOLD))
    cleared = managers.LangChainEditing(MODEL, None)
    cleared.history = theirs.history = ours.history = pruned.history = messages
    session = Session("speed", NEVER, model=MODEL)
    return {
        "`ContextEditingMiddleware`": theirs.request,
        "Our middleware": ours.request,
        "`Session.fit`, Chat messages": lambda: session.fit(chat),
        "`ContextEditingMiddleware`, over its trigger": cleared.request,
        "Our middleware, over its limit and already pruned": pruned.request,
    }


def medians(calls):
    """They take turns, so that a busy machine slows all alike."""
    seconds = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            started = time.process_time()
            call()
            seconds[name].append(time.process_time() - started)
    return {name: statistics.median(each) for name, each in seconds.items()}


def report():
    chat = inputs.conversation(inputs.generated(), 1_000_000)
    print(f"{len(chat)} messages, {len(json.dumps(chat)):,} bytes")
    for title, messages in ("With counts", counted(chat)), ("Without", convert_to_messages(chat)):
        found = medians(contenders(chat, messages))
        theirs = next(iter(found.values()))
        for name, seconds in found.items():
            print(f"{title} | {name} | {1000 * seconds:.2f} ms | {seconds / theirs:.2f}")
