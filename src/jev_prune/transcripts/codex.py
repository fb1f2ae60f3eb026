"""Codex's rollouts: Responses API items among events."""

import glob
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jev_prune.errors import InputError
from jev_prune.formats import responses
from jev_prune.model.conversation import Item, Text, Usage
from jev_prune.transcripts.files import JsonFile
from jev_prune.transcripts.records import (
    Found,
    Stretch,
    counted,
    files,
    home,
    malformed,
    seconds,
    with_notes_marked,
)

NAME = "codex"

_THREAD = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NOTES = (
    "# AGENTS.md instructions",
    "<environment_context>",
    "<hook_prompt",
    "<recommended_plugins>",
    "<skill>",
    "<subagent_notification>",
    "<turn_aborted>",
    "<user_instructions>",
)


def recognises(record: Any) -> bool:
    return "payload" in record and record.get("type") in ("session_meta", "response_item")


def sessions() -> Iterator[Found]:
    """Of a thread that was rewound, only its newest file."""
    newest = {}
    for found in sorted(files(_home(), "sessions/**/rollout-*.jsonl*"), key=lambda f: f.time):
        thread = _THREAD.search(found.path.name)
        newest[thread[0] if thread else str(found.path)] = found
    return iter(newest.values())


def _home() -> Path:
    return home("CODEX_HOME", "~/.codex")


@dataclass(slots=True)
class _Window:
    """The raw items from one compaction to the next."""

    meta: Any = field(default_factory=dict)
    model: str = ""
    kept: list[Any] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)
    usage: dict[int, Usage] = field(default_factory=dict)
    """By the place of the reply's first item."""
    turns: list[int] = field(default_factory=list)

    def roll_back(self, count: int) -> None:
        end = self.turns[-count] if count <= len(self.turns) else 0
        del self.items[end:], self.turns[-count:]
        self.usage = {at: usage for at, usage in self.usage.items() if at < end}


def stretches(records: Iterable[Any], path: Path | None, original: bool) -> Iterator[Stretch]:
    for window in _windows(records, path):
        fresh: list[Item] = []
        for at, item in enumerate(window.items):
            if at in window.usage:
                fresh.append(window.usage[at])
            fresh += responses.items(item, at)
        carried = _instructions(window.meta) + responses.read(window.kept)
        carried, fresh = with_notes_marked(carried, _NOTES), with_notes_marked(fresh, _NOTES)
        yield Stretch(carried, fresh, window.meta.get("id", ""), window.model)


def current_items(path: Path) -> list[Any]:
    """The thread's history as Codex would send it: Responses items, untouched."""
    with malformed(f"{path} is not a well-formed rollout"):
        window = deque(_windows(JsonFile(path), path), maxlen=1)[0]
    return window.kept + window.items


def _windows(records: Iterable[Any], path: Path | None) -> Iterator[_Window]:
    window = _Window()
    reply: int | None = None  # Where the reply that awaits its count starts.
    replied_at, total = 0.0, None
    for record in _with_ancestors(records, path, ()):
        payload = record.get("payload") or {}
        match record.get("type"), payload.get("type"):
            case "session_meta", _:
                window.meta = payload
            case "turn_context", _:
                window.model = payload.get("model") or window.model
            case "response_item", kind if kind != "ghost_snapshot":
                if _is_reply(payload) and (reply is None or not _is_reply(window.items[-1])):
                    reply, replied_at = len(window.items), seconds(record.get("timestamp"))
                window.items.append(payload)
            case "event_msg", "token_count" if info := payload.get("info"):
                # A count follows its reply, and is repeated when only the rate limits change.
                repeated, total = info == total, info
                usage = counted(info["last_token_usage"], window.model, replied_at)
                if reply is not None and usage and not repeated:
                    window.usage[reply], reply = usage, None
            case "event_msg", "task_started":
                window.turns.append(len(window.items))
            case "event_msg", "thread_rolled_back" if payload["num_turns"] > 0:
                window.roll_back(payload["num_turns"])
                reply = None
            case "compacted", _:
                yield window
                summary = {"role": "user", "content": payload.get("message")}
                kept = payload.get("replacement_history") or [summary]
                window, reply = _Window(window.meta, window.model, kept), None
    yield window


def _is_reply(item: Any) -> bool:
    kind: str = item.get("type", "")
    return kind.endswith(("reasoning", "_call")) or item.get("role") == "assistant"


def _instructions(meta: Any) -> list[Item]:
    prompt = (meta.get("base_instructions") or {}).get("text")
    tools = meta.get("dynamic_tools")
    texts = (prompt, tools and json.dumps(tools))
    return [Text("system", text, is_setup=True) for text in texts if text]


def _with_ancestors(
    records: Iterable[Any], path: Path | None, children: tuple[Path, ...]
) -> Iterator[Any]:
    """A fork's file names the part of its parent's that it starts from, and does not copy it."""
    for index, record in enumerate(records):
        base = (record.get("payload") or {}).get("history_base") if index == 0 else None
        if base:
            parent = rollout(base["thread_id"], path)
            if parent in children:
                raise InputError(f"{parent} is a fork of itself")
            inherited = _before(JsonFile(parent), base["end_ordinal_exclusive"])
            yield from _with_ancestors(inherited, parent, (*children, parent))
        yield record


def _before(records: Iterable[Any], end: int) -> Iterator[Any]:
    for index, record in enumerate(records):
        if record.get("ordinal", index) >= end:
            return
        yield record


def current_rollout(thread: str) -> Path:
    """The file that a thread now writes to."""
    rewound = _home().glob(f"*sessions/**/rollout-*{glob.escape(Path(thread).name)}_*.jsonl*")
    # A rewind starts a new file, named after the thread and then an id that sorts by time.
    return max(rewound, key=lambda path: path.name.rpartition("_")[2], default=None) or rollout(
        thread
    )


def rollout(thread: str, fork: Path | None = None) -> Path:
    """A thread's file: beside the file of its `fork`, or in Codex's home."""
    name = f"rollout-*{glob.escape(Path(thread).name)}.jsonl*"
    above = fork.resolve().parents if fork else ()
    homes = [folder.parent for folder in above if folder.name.endswith("sessions")]
    places = [(folder, name) for folder in above[:1]]
    places += [(folder, f"*sessions/**/{name}") for folder in (*homes[:1], _home())]
    for folder, pattern in places:
        for found in folder.glob(pattern):
            return found
    origin = f", which {fork} was forked from," if fork else ""
    raise InputError(f"the rollout of Codex thread {thread}{origin} is missing")
