"""Codex: its requests, and its hooks' part in asking the question.

Only the gateway sees a request, and only a hook can show a menu. So when a request needs an answer,
the gateway *bounces* it: it replies with an empty response that does not end the turn. Codex then
runs its pre-request hook, which shows the question, and sends the request again. The gateway acts
on the answer, and takes no answer for Pause.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from jev_prune import formats, settings
from jev_prune.errors import InputError
from jev_prune.gateway.clients import NO_RECALL, PARTIAL, Clients
from jev_prune.gateway.engine import (
    Answer,
    Counts,
    Engine,
    Forward,
    Handling,
    ModelRequest,
    Recent,
    cause_of,
)
from jev_prune.gateway.replies import Watcher
from jev_prune.hosts.codex.rollout import Rollout
from jev_prune.live import budget, policy
from jev_prune.live.policy import Question
from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot, add_usage
from jev_prune.model.conversation import Conversation, Thinking
from jev_prune.pruning.excerpt import VIA_SHELL, VIA_TOOL
from jev_prune.settings import Settings
from jev_prune.transcripts.codex import current_items

HOST = "codex"

_METADATA = "X-Codex-Turn-Metadata"
_COMMAND = re.compile(r"[$/](?:jev-prune:)?prune(?:\s+(\w+))?", re.IGNORECASE)
_UNSTOPPABLE = Question(
    "Codex wants to compact this thread, for a model switch or its own limit. A prune cannot "
    "stop that.",
    ["Compact", "Pause"],
)


@dataclass(slots=True)
class _Asked:
    question: Question
    episode: str | None
    turn: str
    shown: bool = False
    answer: str | None = None
    nobody: bool = False


@dataclass(slots=True)
class _Thread:
    rollout: Rollout = field(default_factory=Rollout)
    counts: Counts = field(default_factory=Counts)
    last: Watcher | None = None
    settings: Settings | None = None
    """From the hook, which sees this Codex's environment."""
    hooked: str | None = None
    """The last turn in which the hooks ran."""
    waited: str | None = None
    """The last turn in which a request was bounced for lack of the recall tool."""
    unattended: bool = False
    """A sub-agent or `codex exec`, which cancels questions as a user would."""
    asked: _Asked | None = None
    consent: str | None = None
    """The turn in which Codex may compact."""
    just_compacted: bool = False
    unseen: dict[str, Any] = field(default_factory=dict)
    """The outputs that ended the request for which Compact was chosen, by call id."""
    notices: list[str] = field(default_factory=list)
    warned: str = ""


class Codex:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._threads = Recent(_Thread)
        self._other_clients = Clients(engine)

    def decide(self, request: ModelRequest) -> Handling:
        if _METADATA not in request.headers or "Thread-Id" not in request.headers:
            return self._other_clients.decide(request)
        name, about = request.headers["Thread-Id"], json.loads(request.headers[_METADATA])
        role = request.headers.get("X-OpenAI-Subagent")
        if role not in (None, "collab_spawn") or about.get("thread_source") == "thread_title":
            return Forward()  # Codex's own errands: approval reviews, memories, titles.
        thread = self._threads[name]
        thread.unattended = role is not None or "codex_exec" in request.headers.get(
            "User-Agent", ""
        )
        if about.get("request_kind") == "compaction":
            return self._compaction(request, name, thread, about)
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
        thread: _Thread,
        about: dict[str, Any],
    ) -> Handling:
        turn = about.get("turn_id", "")
        via = VIA_TOOL if request.has_recall_tool() else None
        sampling = about.get("request_kind") == "turn" and request.generates
        if via is None and sampling and thread.hooked == turn != thread.waited:
            # The hooks' server is up, but was still starting when Codex listed its tools.
            thread.waited = turn
            return _stream(_bounce())
        if via is None and self._engine.shell_recall and about.get("sandbox") == "none":
            via = VIA_SHELL  # A sandboxed shell could not open the archive.
        if request.is_partial() or via is None:
            why = PARTIAL if via else NO_RECALL
            return self._unpruned(thread, f"jev-prune: this thread is not pruned: {why}.")
        session = self._session(request.headers["Thread-Id"], thread, conversation, about, via)
        if not sampling:
            return Forward(request.edited(policy.project(session)))
        if thread.consent == turn and not thread.just_compacted:
            thread.consent = None
            return _pause("jev-prune: Codex did not start its compactor. Run /compact.")

        asked, thread.asked = thread.asked, None
        asked = asked if asked and asked.turn == turn else None
        trigger = "overflow" if thread.last and thread.last.overflowed else None
        can_ask = thread.hooked == turn and not thread.unattended and not (asked and asked.nobody)
        if asked and not asked.nobody:
            reply = policy.step(session, trigger, can_ask, asked.episode, asked.answer)
        else:
            reply = policy.step(session, trigger, can_ask)
        if reply.action == "pause":
            return _pause(reply.notice)
        self._notify(thread, reply.notice)
        if reply.question:
            thread.asked = _Asked(reply.question, reply.episode, turn)
            return _stream(_bounce())
        # A context that a compaction has just left full would be compacted for ever.
        again, thread.just_compacted, thread.consent = thread.just_compacted, False, None
        if reply.action == "compact" and not again:
            thread.consent, thread.unseen = turn, _last_outputs(request.body["input"])
            # Only a count past its limit starts Codex's compactor in the middle of a turn.
            return _stream(_bounce(total_tokens=thread.rollout.window(self._engine.window)))
        native = again or reply.action == "native"
        thread.last = Watcher(conversation.model, b"" if native else _bounce())
        thread.last.counts_reasoning = True  # Until the reply says otherwise.
        thread.counts.watch(conversation.items, thread.last)
        return Forward(request.edited(reply), thread.last, reconsider=not native)

    def _compaction(
        self, request: ModelRequest, name: str, thread: _Thread, about: dict[str, Any]
    ) -> Handling:
        why, turn = about.get("compaction") or {}, about.get("turn_id", "")
        asked = thread.asked
        if asked and (asked.question, asked.turn, asked.answer) == (_UNSTOPPABLE, turn, "Compact"):
            thread.consent = turn
        thread.asked = None
        if why.get("trigger") != "manual" and thread.consent != turn and not _may_compact(thread):
            return _pause(_way_back(why.get("reason")))
        thread.just_compacted, thread.last, thread.counts = True, None, Counts()
        # Codex blanks the last outputs when its own, unpruned history is over the window.
        items, unseen, thread.unseen = request.body["input"], thread.unseen, {}
        whole = [unseen.get(i.get("call_id"), i) if "output" in i else i for i in items]
        changed, request.body["input"] = whole != items, whole
        try:
            conversation = formats.read(request.body, request.format)
            reply = policy.archive(self._session(name, thread, conversation, about))
        except Exception as error:  # The compaction has consent, and must not depend on us.
            return self._unpruned(thread, f"jev-prune failed: {cause_of(error)}.")
        return Forward(request.edited(reply) or (request.body if changed else None))

    def hook(self, message: dict[str, Any]) -> dict[str, Any]:
        """What a hook is to do: show a `question`, or give Codex an `output`."""
        name, turn, event = message["thread"], message["turn"], message["event"]
        thread = self._threads[name]
        thread.hooked = turn
        thread.settings = Settings(**message["settings"]) if message["settings"] else None
        if thread.asked and thread.asked.turn != turn:
            thread.asked = None  # That turn was interrupted.
        if "answer" in message:
            if thread.asked:
                thread.asked.shown, thread.asked.answer = True, message["answer"]
                thread.asked.nobody = message["declined"] and thread.rollout.declines_by_itself
            return {}
        if event == "PreCompact" and message["trigger"] != "manual":
            wanted = not (thread.consent == turn or _may_compact(thread) or thread.unattended)
            thread.asked = _Asked(_UNSTOPPABLE, None, turn) if wanted else None
        if event in ("PreCompact", "PreModelRequest"):
            asked = thread.asked
            return {"question": asdict(asked.question)} if asked and not asked.shown else {}
        if event == "UserPromptSubmit" and (typed := _COMMAND.fullmatch(message["prompt"].strip())):
            notice = self._command(name, thread, (typed[1] or "").lower())
            return {"output": {"decision": "block", "reason": notice}}
        notices, thread.notices = thread.notices, []
        return {"output": {"systemMessage": "\n".join(notices)}} if notices else {}

    def _command(self, name: str, thread: _Thread, word: str) -> str:
        if word not in ("", "undo"):
            return "Usage: $prune, or $prune undo"
        try:
            conversation = formats.read(current_items(thread.rollout.find(name)), "responses")
            thread.rollout.follow(name)
            thread.counts = Counts()  # They go by places in requests, which hold more.
            conversation.model = thread.rollout.model
            session = self._session(name, thread, conversation, {})
            reply = policy.undo(session) if word else policy.prune(session)
        except Exception as error:
            return f"jev-prune failed: {cause_of(error)}."
        if reply.pruned and thread.last:
            thread.last.overflowed = False
        return reply.notice

    def _session(
        self,
        name: str,
        thread: _Thread,
        conversation: Conversation,
        about: dict[str, Any],
        via: str = VIA_TOOL,
    ) -> Session:
        rollout, fallback = thread.rollout, self._engine.window
        rollout.follow(name)
        if not thread.counts.add_to(conversation.items) and rollout.usage:
            add_usage(conversation.items, rollout.usage)
        # Codex adds earlier reasoning to the provider's count, unless told that it is included.
        twice = 0
        if thread.last and not thread.last.counts_reasoning:
            thoughts = (item for item in conversation.items if isinstance(item, Thinking))
            twice = sum(max(0, thought.opaque * 3 // 4 - 650) // 4 for thought in thoughts)
        window, limit = rollout.window(fallback), rollout.limit(fallback, twice)
        parent = about.get("forked_from_thread_id") or about.get("parent_thread_id")
        snapshot = Snapshot(HOST, name, conversation, window, limit, via=via)
        snapshot.parent = parent or rollout.parent
        return self._engine.session(snapshot, thread.settings)

    def _unpruned(self, thread: _Thread, notice: str) -> Forward:
        if thread.warned != notice:
            thread.warned = notice
            self._notify(thread, notice)
        return Forward()

    def _notify(self, thread: _Thread, notice: str) -> None:
        if notice:
            thread.notices = [*thread.notices[-4:], notice]
            self._engine.tell(notice.removeprefix("jev-prune: "))


def _may_compact(thread: _Thread) -> bool:
    try:
        return (thread.settings or settings.load()).when_full in ("prune-then-compact", "off")
    except (ValueError, OSError):
        return False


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
    return Answer(400, "text/plain", notice.encode(errors="replace"))
