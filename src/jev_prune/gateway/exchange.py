"""A request that holds a history, and what can become of it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jev_prune import formats
from jev_prune.errors import PruneError
from jev_prune.gateway.replies import Watcher
from jev_prune.live import recallable
from jev_prune.live.policy import Reply
from jev_prune.model.conversation import Conversation

_HELD_BY_THE_PROVIDER = ("previous_response_id", "conversation")


@dataclass(frozen=True, slots=True)
class ModelRequest:
    format: str
    headers: Mapping[str, str]
    body: dict[str, Any]
    generates: bool
    """False if the provider only counts or compacts the history."""
    read: Callable[[], Conversation]
    was_refused: bool = False
    """Whether the provider has just found this very request too large."""

    def is_partial(self) -> bool:
        """Whether the provider holds some of the history, so that we cannot see it all."""
        if any(map(self.body.get, _HELD_BY_THE_PROVIDER)):
            return True
        items = self.body.get("input")
        return isinstance(items, list) and any(
            isinstance(item, dict) and item.get("type") == "item_reference" for item in items
        )

    def way_to_recall(self, has_command: bool) -> str | None:
        """`has_command` says whether the client's shell, if it has one, can run `jev-prune`."""
        names = formats.tool_names(self.body, self.format)
        definitions = json.dumps(formats.get(self.format).tools(self.body))
        return recallable.way_to_recall(names, definitions, has_command)

    def edited(self, reply: Reply) -> dict[str, Any] | None:
        if not reply.edits:
            return None
        body: dict[str, Any] = formats.write(self.body, self.format, reply.edits)
        return body


@dataclass(slots=True)
class Forward:
    body: dict[str, Any] | None = None
    """None sends the client's own bytes."""
    watcher: Watcher | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    """Added to the reply's."""
    reconsider: bool = True
    """Whether to decide again if the provider refuses the request as too large."""
    awaits_start: bool = False
    """Whether to hold a stream back until the model begins, since a refusal may come inside it."""


@dataclass(frozen=True, slots=True)
class Answer:
    """The gateway's own reply. Nothing goes to the provider."""

    status: int
    content_type: str
    data: bytes


Handling = Forward | Answer
Decide = Callable[[ModelRequest], Handling]


def refusal(status: int, message: str) -> Answer:
    """An error in a shape that OpenAI's, Anthropic's, Google's and Amazon's clients all read."""
    message = f"jev-prune: {message.removeprefix('jev-prune: ')}"
    error = {"type": "jev_prune", "message": message}
    document = {"type": "error", "error": error, "message": message}
    return Answer(status, "application/json", json.dumps(document).encode())


def cause_of(error: Exception) -> str:
    """An unexpected error's text could quote the request."""
    expected = isinstance(error, PruneError | OSError)
    return str(error).removesuffix(".") if expected else type(error).__name__
