"""What becomes of each request that Codex sends through the gateway.

Only the gateway sees a request, and only a hook can show a menu. So when a request needs an answer,
the gateway *bounces* it: it replies with an empty response that does not end the turn. Codex then
runs its pre-request hook, which shows the question, and sends the request again. The gateway acts
on the answer, and takes no answer for Pause.
"""

import json
from typing import Any

from jev_prune import formats
from jev_prune.errors import InputError
from jev_prune.gateway.clients import PARTIAL, Clients
from jev_prune.gateway.counts import Sent
from jev_prune.gateway.engine import Engine
from jev_prune.gateway.exchange import Answer, Forward, Handling, ModelRequest, cause_of
from jev_prune.gateway.replies import OverflowReplacer, Watcher
from jev_prune.hosts.codex.threads import UNSTOPPABLE, Asked, Thread, Threads, in_codex_spelling
from jev_prune.live import budget, policy
from jev_prune.live.recallable import NO_WAY
from jev_prune.live.session import Session
from jev_prune.model.conversation import Conversation
from jev_prune.pruning.markers import VIA_TOOL

_METADATA = "X-Codex-Turn-Metadata"
_COUNT_IS_WHOLE = {"X-Reasoning-Included": "true"}
"""Without this, Codex adds all the reasoning in its own history to the provider's count.

That includes what was folded, so a long thread would reach Codex's limit whatever we did.
"""


class Codex:
    def __init__(self, engine: Engine) -> None:
        self.threads = Threads(engine)
        self._engine = engine
        self._other_clients = Clients(engine)

    def decide(self, request: ModelRequest) -> Handling:
        if _METADATA not in request.headers or "Thread-Id" not in request.headers:
            return self._other_clients.decide(request)
        about = json.loads(request.headers[_METADATA])
        thread = self.threads[request.headers["Thread-Id"]]
        thread.was_seen = True
        role = request.headers.get("X-OpenAI-Subagent")
        if role not in (None, "collab_spawn") or about.get("thread_source") == "thread_title":
            return Forward()  # Codex's own errands: approval reviews, memories, titles.
        thread.parent = about.get("forked_from_thread_id") or about.get("parent_thread_id") or ""
        is_exec = "codex_exec" in request.headers.get("User-Agent", "")
        thread.unattended = role is not None or is_exec
        if about.get("request_kind") == "compaction":
            return self._compaction(request, thread, about)
        try:
            conversation = request.read()
        except InputError as error:
            return self._unpruned(thread, f"jev-prune: this thread is not pruned: {error}.")
        try:
            return self._request(request, conversation, thread, about)
        except Exception as error:
            failure = f"jev-prune failed: {cause_of(error)}. Run `jev-prune doctor`."
            if budget.predict(request.read()).tokens >= thread.rollout.limit(self._engine.window):
                return _pause(f"{failure} The context is full, so the task is paused.")
            return self._unpruned(thread, failure)

    def _request(
        self,
        request: ModelRequest,
        conversation: Conversation,
        thread: Thread,
        about: dict[str, Any],
    ) -> Handling:
        turn = about.get("turn_id", "")
        # A sandboxed shell could not open the archive.
        via = request.way_to_recall(self._engine.shell_recall and about.get("sandbox") == "none")
        sampling = about.get("request_kind") == "turn" and request.generates
        if via != VIA_TOOL and sampling and thread.hooked == turn != thread.waited:
            # The hooks' server is up, but was still starting when Codex listed its tools.
            thread.waited = turn
            return _stream(_bounce())
        if request.is_partial() or via is None:
            why = PARTIAL if via else NO_WAY
            return self._unpruned(thread, f"jev-prune: this thread is not pruned: {why}.")
        session, past = self.threads.session(thread, conversation, via)
        if not sampling:
            return Forward(request.edited(policy.project(session)))
        if thread.consent == turn and not thread.just_compacted:
            thread.consent = None
            return _pause("jev-prune: Codex did not start its compactor. Run /compact.")

        reply = _step(session, thread, turn)
        if reply.action == "pause":
            return _pause(reply.notice)
        if reply.pruned:
            self.threads.notify(thread, reply.notice)
        else:
            self.threads.warn(thread, reply.notice)
        if reply.question:
            thread.asked = Asked(reply.question, reply.episode, turn)
            return _stream(_bounce())
        # A context that a compaction has just left full would be compacted for ever.
        again, thread.just_compacted, thread.consent = thread.just_compacted, False, None
        if reply.action == "compact" and not again:
            thread.consent, thread.unseen = turn, _last_outputs(request.body["input"])
            # Only a count past its limit starts Codex's compactor in the middle of a turn.
            return _stream(_bounce(total_tokens=thread.rollout.window(self._engine.window)))

        leaves_overflow_to_codex = again or reply.action == "native"
        if leaves_overflow_to_codex:
            thread.last = Watcher(request.format, conversation.model)
        else:
            thread.last = OverflowReplacer(request.format, conversation.model, _bounce())
        self._engine.counts.note(past, Sent(thread.last, reply.tokens, session.prune.id))
        headers = _COUNT_IS_WHOLE if reply.edits or reply.action != "native" else {}
        return Forward(
            request.edited(reply), thread.last, headers, reconsider=not leaves_overflow_to_codex
        )

    def _compaction(self, request: ModelRequest, thread: Thread, about: dict[str, Any]) -> Handling:
        why, turn = about.get("compaction") or {}, about.get("turn_id", "")
        asked, thread.asked = thread.asked, None
        if asked and (asked.question, asked.turn, asked.answer) == (UNSTOPPABLE, turn, "Compact"):
            thread.consent = turn
        if why.get("trigger") != "manual" and not thread.may_compact(turn):
            return _pause(_way_back(why.get("reason")))
        thread.just_compacted, thread.last = True, None
        # Codex blanks the last outputs when its own, unpruned history is over the window.
        items, unseen, thread.unseen = request.body["input"], thread.unseen, {}
        whole = [unseen.get(i.get("call_id"), i) if "output" in i else i for i in items]
        changed, request.body["input"] = whole != items, whole
        try:
            session, _ = self.threads.session(thread, formats.read(request.body, request.format))
            reply = policy.archive(session)
        except Exception as error:  # The compaction has consent, and must not depend on us.
            return self._unpruned(thread, f"jev-prune failed: {cause_of(error)}.")
        return Forward(request.edited(reply) or (request.body if changed else None))

    def _unpruned(self, thread: Thread, notice: str) -> Forward:
        self.threads.warn(thread, notice)
        return Forward()


def _step(session: Session, thread: Thread, turn: str) -> policy.Reply:
    asked, thread.asked = thread.asked, None
    trigger = "overflow" if thread.last and thread.last.overflowed else None
    can_ask = thread.hooked == turn and not thread.unattended
    if asked is None or asked.turn != turn:
        return policy.step(session, trigger, can_ask)
    if asked.nobody:
        return policy.step(session, trigger, can_ask=False)
    return policy.step(session, trigger, can_ask, asked.episode, asked.answer)


def _way_back(reason: str | None) -> str:
    ways = "run /compact"
    if reason in ("model_downshift", "comp_hash_changed"):
        ways = f"switch back to the earlier model, or {ways}"
    return (
        f"jev-prune: paused. Codex wants to compact ({reason}), and nobody agreed. To carry on, "
        f'{ways}. With when_full = "prune-then-compact", it may compact by itself.'
    )


def _last_outputs(items: list[Any]) -> dict[str, Any]:
    outputs = {}
    for item in reversed(items):
        if not item.keys() >= {"output", "call_id"}:
            break
        outputs[item["call_id"]] = item
    return outputs


def _bounce(total_tokens: int = 0) -> bytes:
    response: dict[str, Any] = {"id": "resp_jev_prune", "end_turn": False}
    if total_tokens:
        response["usage"] = {"input_tokens": 0, "output_tokens": 0, "total_tokens": total_tokens}
    return json.dumps({"type": "response.completed", "response": response}).encode()


def _stream(event: bytes) -> Answer:
    return Answer(200, "text/event-stream", b"event: response.completed\ndata: %s\n\n" % event)


def _pause(notice: str) -> Answer:
    """Codex ends the turn and shows the text. The thread stays usable."""
    return Answer(400, "text/plain", in_codex_spelling(notice).encode(errors="replace"))
