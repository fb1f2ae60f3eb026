"""Any agent that takes a base URL. There is nobody to ask, and no compactor that we can start."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from jev_prune.gateway.engine import (
    Counts,
    Engine,
    Forward,
    Handling,
    ModelRequest,
    Recent,
    cause_of,
    refusal,
)
from jev_prune.gateway.replies import Watcher
from jev_prune.live import policy
from jev_prune.live.snapshot import Snapshot
from jev_prune.model.conversation import Conversation, Output, Text
from jev_prune.pruning.excerpt import VIA_SHELL, VIA_TOOL
from jev_prune.pruning.projection import digest, fingerprint

HOST = "gateway"
SESSION_HEADER = "X-Jev-Prune-Session"

PARTIAL = "the provider holds its history (previous_response_id); send the whole history instead"
NO_RECALL = "it has no way to recall; give it the MCP server `jev-prune mcp`, or a shell tool"

_SHELL = re.compile(
    r"bash|(local_|run_)?shell(_command)?|terminal|(exec|execute|run)_(command|bash|terminal_cmd)",
    re.IGNORECASE,
)
_REPLY_LIMITS = ("max_tokens", "max_output_tokens", "max_completion_tokens")


@dataclass(slots=True)
class _Memory:
    counts: Counts = field(default_factory=Counts)
    last: Watcher | None = None
    warned: str = ""


class Clients:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._sessions = Recent(_Memory)

    def decide(self, request: ModelRequest) -> Handling:
        name = request.headers.get(SESSION_HEADER, "")
        try:
            if request.is_partial():
                return self._unpruned(name, PARTIAL)
            conversation = request.read()
            first_output = next((i for i in conversation.items if isinstance(i, Output)), None)
            if first_output is None:
                return Forward()
            name = name or _name_of(request, conversation, first_output)
            if via := self._way_to_recall(request):
                return self._prune(request, name, conversation, via)
            return self._unpruned(name, NO_RECALL)
        except Exception as error:
            # The whole history is always a valid request, and the provider knows its own limit.
            return self._unpruned(name, cause_of(error))

    def _prune(
        self, request: ModelRequest, name: str, conversation: Conversation, via: str
    ) -> Handling:
        memory, window = self._sessions[name], self._engine.window
        memory.counts.add_to(conversation.items)
        # Clients ask for far longer replies than they get.
        reserve = min(_longest_reply(request.body) or window, window // 5, 32_000)
        snapshot = Snapshot(HOST, name, conversation, window, reserve=reserve, via=via)
        session = self._engine.session(snapshot)
        if not request.generates:
            return Forward(request.edited(policy.project(session)))
        overflowed, memory.last = memory.last and memory.last.overflowed, None
        reply = policy.step(session, "overflow" if overflowed else None)
        if reply.notice:
            self._engine.tell(f"session {name}: {reply.notice.removeprefix('jev-prune: ')}")
        if reply.action == "pause":
            return refusal(400, f"{reply.notice} The gateway's --window is {window}.")
        # For "compact", the request goes on: the client compacts by its own rules.
        memory.last = Watcher(conversation.model)
        memory.counts.watch(conversation.items, memory.last)
        return Forward(request.edited(reply), memory.last)

    def _way_to_recall(self, request: ModelRequest) -> str | None:
        if request.has_recall_tool():
            return VIA_TOOL
        tools = [tool.get("function", tool) for tool in request.tools()]
        # A tool with no name is the provider's own, and most of those run on its machines.
        names = [t.get("name") or ("shell" * (t.get("type") == "local_shell")) for t in tools]
        return (
            VIA_SHELL if self._engine.shell_recall and any(map(_SHELL.fullmatch, names)) else None
        )

    def _unpruned(self, name: str, why: str) -> Forward:
        memory = self._sessions[name]
        if memory.warned != why:
            memory.warned = why
            self._engine.tell(f"{f'session {name}' if name else 'a session'} is not pruned: {why}")
        return Forward(warning=json.dumps(f"not pruned: {why}"[:500])[1:-1])


def _name_of(request: ModelRequest, conversation: Conversation, first_output: Output) -> str:
    """A session is known by how it began. Sub-agents share their parent's ids, but not that."""
    said = (i.text for i in conversation.items if isinstance(i, Text) and i.kind == "user")
    owner = [request.body.get(key) for key in ("user", "safety_identifier", "prompt_cache_key")]
    return digest(repr(owner), next(said, ""), fingerprint(first_output))[:16]


def _longest_reply(body: dict[str, Any]) -> int:
    return max((n for key in _REPLY_LIMITS if isinstance(n := body.get(key), int)), default=0)
