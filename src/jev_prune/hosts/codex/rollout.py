"""What a request does not say about its thread, read from the rollout as it grows."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from jev_prune import formats, transcripts
from jev_prune.errors import PruneError
from jev_prune.hosts.codex import config
from jev_prune.model.conversation import Conversation, Usage
from jev_prune.transcripts import codex

_USABLE, _COMPACTS_AT = 0.95, 0.9
"""Shares of a model's window: what Codex reports, and where it compacts."""
_SMALLEST_BUNDLED = 272_000
_OUTPUT_LIMIT, _REPLY = 10_000, 2_000
_KINDS = (b'"session_meta"', b'"task_started"', b'"turn_context"', b'"token_count"')


class Rollout:
    def __init__(self) -> None:
        self.model = self.parent = ""
        self.usage: Usage | None = None
        self.declines_by_itself = True
        """Whether Codex turns a question down without showing it."""
        self._path: Path | None = None
        self._may_have_moved = False
        self._offset = self._window = 0
        self._config: dict[str, Any] = {}

    def find(self, thread: str) -> Path:
        if self._may_have_moved or not (self._path and self._path.exists()):
            found, self._may_have_moved = codex.current_rollout(thread), False
            if found != self._path:
                self._path, self._offset, self.usage = found, 0, None
            return found
        return self._path

    def look_again(self) -> None:
        """Between turns, a rewind may have moved the thread to a new file."""
        self._may_have_moved = True

    def history(self, thread: str) -> Conversation:
        """What the thread's next request would hold, apart from the prompt and the tools."""
        self.follow(thread)
        path = self.find(thread)
        # The file of a fork or a rewind has no model or count of its own at first.
        recorded = transcripts.read(path)
        counts = (item for item in reversed(recorded.items) if isinstance(item, Usage))
        self.usage = next(counts, None)
        conversation = formats.read(codex.current_items(path), "responses")
        conversation.model = recorded.model
        return conversation

    def follow(self, thread: str) -> None:
        """Read what is new. An ephemeral thread has no rollout, and goes by the settings alone."""
        with suppress(PruneError, OSError), self.find(thread).open("rb") as lines:
            lines.seek(self._offset)
            for line in lines:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if any(kind in line[:200] for kind in _KINDS):
                    with suppress(ValueError, LookupError, TypeError):
                        self._note(json.loads(line))
        with suppress(PruneError, OSError):
            self._config = self._config or config.read()

    def window(self, fallback: int = 0) -> int:
        stated = self._config.get("model_context_window") or fallback or _SMALLEST_BUNDLED
        return self._window or int(stated * _USABLE)

    def limit(self, fallback: int = 0) -> int:
        """Where the gate must act for Codex's own limit to stay out of the next output's reach.

        Codex checks after a tool has run and before we see the result, and nothing can call off
        the compaction that it then wants.
        """
        native = int(self.window(fallback) / _USABLE * _COMPACTS_AT)
        native = min(native, self._config.get("model_auto_compact_token_limit") or native)
        output = int(1.2 * (self._config.get("tool_output_token_limit") or _OUTPUT_LIMIT))
        return max(native - max(output + _REPLY, native // 8), native // 2)

    def _note(self, record: Any) -> None:
        payload = record["payload"]
        match record["type"], payload.get("type"):
            case "session_meta", _:
                self.parent = payload.get("forked_from_id") or ""
            case "turn_context", _:
                self.model = payload["model"]
                self.declines_by_itself = payload["approval_policy"] not in (
                    "on-request",
                    "untrusted",
                )
            case "event_msg", "task_started":
                self._window, self._config = payload["model_context_window"] or 0, {}
            case "event_msg", "token_count":
                last = payload["info"]["last_token_usage"]
                self.usage = Usage(last["input_tokens"], last["output_tokens"], model=self.model)
