"""What makes the real providers refuse a request. Written apart from `jev_prune.model`.

    assert not refusal(pruned, "anthropic", "claude-opus-5-5", original=messages)

Each rule yields its complaints. A model that no rule knows by name is held to the newest Claude's.
"""

import hashlib
import json
import re
from dataclasses import dataclass

from tests.hosts.cloud_wires import Converse, Gemini, Ollama, Vercel
from tests.hosts.wires import FOLLOWS_REASONING, WANTS_THINKING, Chat, Messages, Responses

BY_FORMAT = {
    "anthropic": Messages(),
    "chat": Chat(),
    "responses": Responses(),
    "gemini": Gemini(),
    "converse": Converse(),
    "vercel": Vercel(),
    "ollama": Ollama(),
}

_UNBOUND_CLAUDE = re.compile(
    r"claude-3|(opus|sonnet|haiku)-(4|5(?![-.][5-9]\b))|(fable|mythos)-5(?![-.][1-9]\b)"
)
_NO_THINKING = "0" * 32


@dataclass
class History:
    wire: str
    model: str
    body: dict
    messages: list
    parts: list
    reasoned: set
    """The ids of the calls that the model made in a reply with thinking."""
    unique_ids: bool = False


def refusal(document, api, model="", original=None):
    """Why a provider would refuse this message list or request body, or "".

    With the `original` that it was pruned from, thinking that had to come back is missed too.
    """
    wire = BY_FORMAT[api]
    body = _body(document, wire)
    reasoned = set(reasoned_calls(wire.parts(_body(original or [], wire))))
    model = model or body.get("model") or body.get("modelId") or ""
    parts = list(wire.parts(body))
    return first_complaint(History(wire.name, model, body, body[wire.history], parts, reasoned))


def _body(document, wire):
    return document if isinstance(document, dict) else {wire.history: document}


def first_complaint(history):
    return next((complaint for rule in _RULES for complaint in rule(history)), "")


def reasoned_calls(parts):
    thought_in = None
    for part in parts:
        if part.kind == "thinking":
            thought_in = part.message
        elif part.kind == "call" and part.message == thought_in:
            yield part.id


class Signer:
    """A signature covers its text and the messages before it, and names the thinking before it.

    The real ones cover the system prompt and tools too. Hosts change those for reasons of their
    own, and a prune never does, so they are left out.
    """

    def __init__(self, parts=()):
        self._prefix, self._earlier = hashlib.sha256(), _NO_THINKING
        for part in parts:
            self.add(part)

    def add(self, part):
        if part.kind == "thinking":
            self._earlier = part.id[:32]
        elif part.kind != "system":
            self._prefix.update(ascii(part).encode())

    def sign(self, thinking):
        text = hashlib.sha256(ascii(thinking).encode()).hexdigest()
        return text[:8] + self._prefix.hexdigest()[:24] + self._earlier


def _calls_have_their_results(history):
    if history.body.get("previous_response_id"):
        return
    waiting, answering = [], False
    for part in history.parts:
        if part.kind == "output":
            if part.id not in waiting:
                yield f"tool result {part.id} has no call waiting for it"
                return
            waiting.remove(part.id)
            answering = bool(waiting)
        elif part.kind != "image" and history.wire != "responses":
            interrupted = answering or part.kind == "user"
            if waiting and interrupted:
                break
        if part.kind == "call":
            waiting.append(part.id)
    if waiting:
        yield f"tool call {waiting[0]} has no result directly after it"


def _ids_are_unique(history):
    if history.unique_ids and history.wire not in ("gemini", "ollama"):
        seen = set()
        for call in (part for part in history.parts if part.kind == "call"):
            if call.id in seen:
                yield f"tool call ids must be unique: {call.id}"
            seen.add(call.id)


def _server_tools_have_their_results(history):
    called = set()
    for part in history.parts:
        if part.kind == "server call":
            called.add(part.id)
        elif part.kind == "server result" and part.id not in called:
            yield f"the result {part.id} has no server_tool_use block before it"


def _messages_are_not_empty(history):
    if history.wire in ("messages", "converse", "gemini"):
        for at, message in enumerate(history.messages[:-1]):
            if not (message.get("content") or message.get("parts") or message["role"] == "system"):
                yield f"messages.{at}: all messages must have non-empty content"


def _claude_takes_four_breakpoints(history):
    if history.wire == "messages" and json.dumps(history.body).count('"cache_control": {') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."


def _claudes_thinking_is_valid(history):
    """Where it is bound, all of it may be left out, or a run at either end, but nothing else."""
    binding = (history.body.get("thinking") or {}).get("block_binding") or {}
    is_claude = history.wire not in ("responses", "gemini") and not _wants_thinking(history)
    if not is_claude or binding.get("prefix_mismatch_behavior") == "drop_block":
        return
    is_bound = not _UNBOUND_CLAUDE.search(history.model)
    signer, compared = Signer(), 32 if is_bound else 8
    for part in history.parts:
        if part.kind == "thinking" and (part.id or history.wire == "messages"):
            if part.id[:compared] != signer.sign(part.text)[:compared]:
                yield (
                    f"messages.{part.message}.content.0: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation."
                )
            compared = 64 if is_bound else 8
        signer.add(part)


def _wants_thinking(history):
    return WANTS_THINKING.search(history.model) is not None


def _thinking_comes_back(history):
    """Older Claudes need that of the reply being answered, and some other makers all of it."""
    calls = [part for part in history.parts if part.kind == "call"]
    if _UNBOUND_CLAUDE.search(history.model):
        last_reply = [p.message for p in history.parts if p.kind in ("assistant", "call")][-1:]
        is_answered = history.parts[-1].kind == "output"
        calls = [call for call in calls if is_answered and call.message in last_reply]
    elif not _wants_thinking(history):
        return
    present = set(reasoned_calls(history.parts))
    for call in calls:
        if call.id in history.reasoned and call.id not in present:
            yield f"messages.{call.message}: the thinking of a reply with calls must be passed back"


def _reasoning_keeps_its_follower(history):
    if history.wire != "responses" or isinstance(history.messages, str):
        return
    for item, follower in zip([{}, *history.messages], [*history.messages, {}], strict=True):
        is_reasoning = item.get("type") == "reasoning"
        kind = follower.get("type", "")
        is_reply = follower.get("role") == "assistant" or kind.endswith(("_call", "compaction"))
        if is_reasoning and item.get("id") and not (is_reply or kind == "reasoning"):
            yield f"Item '{item['id']}' was provided without its required following item."
        if (follower.get("id") or "").endswith(FOLLOWS_REASONING) and not is_reasoning:
            yield f"Item '{follower['id']}' was provided without its required 'reasoning' item."


def _gemini_signs_the_current_turn(history):
    if not re.search(r"gemini-[3-9]", history.model):
        return
    asked = max((p.message for p in history.parts if p.kind == "user"), default=-1)
    first_calls = {p.message: p for p in reversed(history.parts) if p.kind == "call"}
    for at, call in first_calls.items():
        if at > asked and not call.seal:
            yield f"Function call in content {at} is missing a thought_signature."


def _gemini_calls_in_turn(history):
    if history.wire != "gemini":
        return
    for at, message in enumerate(history.messages):
        calls = sum("functionCall" in part for part in message["parts"])
        if calls and (at == 0 or history.messages[at - 1].get("role") == "model"):
            yield "A function call turn must come right after a user turn or a function response."
        answers = [part for after in history.messages[at + 1 : at + 2] for part in after["parts"]]
        if calls and calls != sum("functionResponse" in part for part in answers):
            yield "The number of function response parts must equal that of function call parts."


def _converse_alternates(history):
    if history.wire == "converse":
        roles = [message["role"] for message in history.messages if message["role"] != "system"]
        if roles[:1] != ["user"]:
            yield "A conversation must start with a user message."
        if any(map(str.__eq__, roles, roles[1:])):
            yield "A conversation must alternate between user and assistant roles."


_RULES = (
    _calls_have_their_results,
    _ids_are_unique,
    _server_tools_have_their_results,
    _messages_are_not_empty,
    _claude_takes_four_breakpoints,
    _claudes_thinking_is_valid,
    _thinking_comes_back,
    _reasoning_keeps_its_follower,
    _gemini_signs_the_current_turn,
    _gemini_calls_in_turn,
    _converse_alternates,
)
