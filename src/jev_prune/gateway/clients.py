"""Any agent that takes a base URL. There is nobody to ask, and no compactor that we can start."""

import json
import re

from jev_prune import formats, settings
from jev_prune.gateway import naming
from jev_prune.gateway.counts import Past, Sent
from jev_prune.gateway.engine import Engine
from jev_prune.gateway.exchange import Forward, Handling, ModelRequest, cause_of, refusal
from jev_prune.gateway.replies import Watcher
from jev_prune.gateway.windows import Windows, ceiling_after
from jev_prune.live import policy
from jev_prune.live.pruner import session_name
from jev_prune.live.recallable import NO_WAY
from jev_prune.live.snapshot import Snapshot
from jev_prune.model.conversation import Conversation, Output, Text, seen_until
from jev_prune.store import Store

HOST = "gateway"
SESSION_HEADER = "X-Jev-Prune-Session"
NOTICE_HEADER = "X-Jev-Prune"

PARTIAL = "the provider holds its history (previous_response_id); send the whole history instead"
SIGNED = (
    "its SigV4 signature covers the body, so any edit would break it; "
    "use a Bedrock API key (AWS_BEARER_TOKEN_BEDROCK) instead"
)

_SUMMARY_WORDS = re.compile(r"summar|compact|condens", re.IGNORECASE)
_LARGEST_RESERVE = 32_000
_LEAST_OF_AN_ESTIMATE = 0.9


class Clients:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._windows = Windows(engine.window)

    def decide(self, request: ModelRequest) -> Handling:
        name = request.headers.get(SESSION_HEADER, "")
        if request.headers.get("Authorization", "").startswith("AWS4-"):
            return self._unpruned(name, SIGNED)
        if request.is_partial():
            return self._unpruned(name, PARTIAL)
        try:
            conversation = request.read()
            if not any(isinstance(item, Output) for item in conversation.items):
                return Forward()
            return self._handle(request, name, conversation)
        except Exception as error:
            # The whole history is always a valid request, and the provider knows its own limit.
            return self._unpruned(name, cause_of(error))

    def _handle(self, request: ModelRequest, given: str, conversation: Conversation) -> Handling:
        chosen, fault = settings.load_leniently()
        store, model = Store.shared(chosen.store or None), conversation.model
        name = given or _guessed_name(request, conversation, store)
        via = request.way_to_recall(self._engine.shell_recall)
        is_summary = _asks_for_summary(request, conversation)
        if via is None and not is_summary:
            return self._unpruned(name, NO_WAY)

        past = self._engine.add_counts(store, HOST, name, conversation.items)
        if past.last:
            self._windows.learn(past.last)
        ceiling = ceiling_after(past.last, model)
        window = self._windows.of(model, ceiling)
        snapshot = Snapshot(
            HOST,
            name,
            conversation,
            window,
            reserve=_reserve(request, window),
            via=via,
            fold="projected",
            is_name_guessed=not given,
        )
        session = self._engine.session(store, chosen, snapshot, fault)
        if via is None or not request.generates:
            # A summary is written without tools, for an agent that has them.
            reply = policy.project(session)
            if via is None and not reply.edits:
                return self._unpruned(name, NO_WAY)
            return Forward(request.edited(reply))

        reply = policy.step(session, "overflow" if past.was_refused(model) else None)
        headers = self._report(name, reply, fault)
        if not is_summary and (obstacle := self._obstacle(request, reply, past)):
            return refusal(400, f"{reply.notice} {obstacle}")
        # Otherwise even a request that is too full goes on: it may work, or the client may compact.
        watcher = Watcher(request.format, model)
        self._engine.counts.note(past, Sent(watcher, reply.tokens, session.prune.id, ceiling))
        return Forward(
            request.edited(reply), watcher, headers, awaits_start=not self._engine.window
        )

    def _obstacle(self, request: ModelRequest, reply: policy.Reply, past: Past) -> str:
        """Why a request cannot go on. A guess at its window or its size is never enough."""
        if reply.action != "pause":
            return ""
        least = reply.tokens if past.is_counted else reply.tokens * _LEAST_OF_AN_ESTIMATE
        if 0 < self._engine.window < least:
            return f"The gateway's --window is {self._engine.window}."
        if request.was_refused and not reply.pruned:
            return "The provider has refused this request for its size."
        return ""

    def _report(self, name: str, reply: policy.Reply, fault: str) -> dict[str, str]:
        """Tell the user what happened. Returns the headers that tell the client of a problem."""
        notice = reply.notice.removeprefix("jev-prune: ")
        if reply.pruned and reply.action != "pause":
            self._engine.tell(f"session {name}: {notice}")
            return {}
        problem = reply.why or (fault and f"no new prune is made: {fault}") or notice
        if self._engine.is_new_warning(name, problem):
            self._engine.tell(f"session {name}: {problem}")
        return _header(problem) if problem else {}

    def _unpruned(self, name: str, why: str) -> Forward:
        if self._engine.is_new_warning(name, why):
            self._engine.tell(f"{f'session {name}' if name else 'a session'} is not pruned: {why}")
        return Forward(headers=_header(f"not pruned: {why}"))


def _guessed_name(request: ModelRequest, conversation: Conversation, store: Store) -> str:
    earlier = naming.in_format_1(request.body, conversation.items)
    if earlier and store.heads(session_name(HOST, earlier)):
        return earlier
    return naming.guess(request.body, conversation.items)


def _asks_for_summary(request: ModelRequest, conversation: Conversation) -> bool:
    """Clients ask in their last message, or forbid the tools."""
    if request.body.get("tool_choice") in ("none", {"type": "none"}):
        return True
    unanswered = conversation.items[seen_until(conversation.items) + 1 :]
    return any(isinstance(item, Text) and _SUMMARY_WORDS.search(item.text) for item in unanswered)


def _reserve(request: ModelRequest, window: int) -> int:
    """Clients ask for far longer replies than they get."""
    asked = formats.reply_limit(request.body, request.format) or window
    return min(asked, window // 5, _LARGEST_RESERVE)


def _header(notice: str) -> dict[str, str]:
    return {NOTICE_HEADER: json.dumps(notice[:500])[1:-1]}
