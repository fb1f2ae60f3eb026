"""The library: prune a message list, and recall what was cut."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from jev_prune import formats, settings
from jev_prune.formats import parts
from jev_prune.live.pruner import Pruner, Target, name_for, session_name
from jev_prune.model.conversation import Attachment
from jev_prune.pruning.report import Decision as Decision
from jev_prune.pruning.report import Report, report_of
from jev_prune.scorers import Scorer
from jev_prune.store import Store, recalls

HOST = "library"


@dataclass(frozen=True, slots=True)
class Result(Report):
    messages: list[Any]
    """A new list. Messages that did not change are the caller's own objects, not copies."""
    document: Any
    """The input's shape: the whole request body if one was given, otherwise `messages`."""
    archived: dict[str, str]
    """From call id to recall id, for every shortened output. `decisions` tells apart equal ids."""
    seconds: float


@dataclass(frozen=True, slots=True)
class Overrides:
    """A caller's arguments, checked. Pins are added to the settings, and the rest replace them."""

    values: dict[str, Any]
    pin_tools: tuple[str, ...]
    pin_paths: tuple[str, ...]

    @staticmethod
    def of(scorer: object, pin_tools: object, pin_paths: object, **others: object) -> "Overrides":
        given = others | {"scorer": scorer if isinstance(scorer, str) else None}
        values = {k: settings.checked(k, value) for k, value in given.items() if value is not None}
        pins = settings.checked("pin_tools", pin_tools), settings.checked("pin_paths", pin_paths)
        return Overrides(values, *pins)

    def applied_to(self, loaded: settings.Settings) -> settings.Settings:
        tools, paths = loaded.pin_tools + self.pin_tools, loaded.pin_paths + self.pin_paths
        return replace(loaded, pin_tools=tools, pin_paths=paths, **self.values)


def prune(
    messages: Sequence[Any] | Mapping[str, Any],
    keep: float | None = None,
    *,
    target_tokens: int | None = None,
    model: str | None = None,
    session: str | None = None,
    scorer: Scorer | Literal["local", "jev"] | None = None,
    pin_tools: Sequence[str] = (),
    pin_paths: Sequence[str] = (),
    fold: bool = False,
) -> Result:
    """Shorten old tool output in a message list or request body of any API format.

    The input is left alone, and what is cut is in the archive before this returns.

    keep: the share of the whole conversation to keep. By default, a quarter of the tool output.
    target_tokens: the size to come down to, in place of `keep`.
    model: sharpens token estimates, and spares thinking on models that do not bind it.
    session: a name for this conversation, which lets `run_recall_tool` search it.
    pin_tools, pin_paths: patterns whose outputs stay whole, added to those in the settings.
    fold: also drop old thinking and fold old steps into a record, as far as the budget needs.
    """
    started = time.perf_counter()
    target = Target(keep, target_tokens)
    chosen = Overrides.of(scorer, pin_tools, pin_paths).applied_to(settings.load())
    conversation = formats.read(messages)
    conversation.model = model or conversation.model
    name = session_name(HOST, session) if session else name_for(conversation)
    with Store.open() as store:
        pruner = Pruner(store, chosen, name, None if isinstance(scorer, str) else scorer)
        plan = pruner.plan_for(conversation, target, fold)
        document = pruner.apply(plan, messages)
    report = report_of(plan)
    return Result(
        **{field.name: getattr(report, field.name) for field in fields(report)},
        messages=formats.messages_of(document),
        document=document,
        archived={
            d.call_id: d.recall_id
            for d in report.decisions
            if d.recall_id and d.action == "shortened"
        },
        seconds=time.perf_counter() - started,
    )


def recall(recall_id: str, lines: str = "") -> str:
    """The original text of a shortened output, or of some lines of it, such as "10:40"."""
    with Store.open(create=False) as store:
        text = store.get(recalls.normalised(recall_id)).output.text
    return text[slice(*recalls.span_of(text, lines))]


def recall_attachments(recall_id: str) -> tuple[Attachment, ...]:
    """The images and documents that a shortened output held."""
    with Store.open(create=False) as store:
        return store.get(recalls.normalised(recall_id)).output.attachments


def recall_tool(format: str = "chat") -> dict[str, Any]:
    """The definition of the `recall` tool, ready for the `tools` list of that format's API."""
    return formats.tool_definition(recalls.definition(), format)


def run_recall_tool(arguments: str | Mapping[str, Any], session: str | None = None) -> str:
    """Answer a model's call of that tool with one page of text. A mistake is answered in words."""
    name = session_name(HOST, session) if session else None
    with Store.open(create=False) as store:
        return recalls.answer(store, parts.arguments_of(arguments), name).as_text()
