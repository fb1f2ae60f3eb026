"""`jev-prune demo`."""

import argparse
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from jev_prune.cli import terminal
from jev_prune.model.conversation import Call, Conversation, Output, Text, Thinking

if TYPE_CHECKING:
    from rich.console import Console

    from jev_prune.live.pruner import Pruner
    from jev_prune.pruning.plan import Plan

_MODEL = "claude-opus-4-8"
_STEPS_OF_THE_FIX = 10
_FIRST_TEST_RUN = "call_2"
_AFTER_CUTS, _AFTER_FOLD = 1_800, 2_000
"""Tokens. The session is tiny, so its budgets are too."""
_QUERY = "rider=20417"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It ignores your settings, and archives what it cuts as the session demo."


def run(args: argparse.Namespace) -> int:
    from jev_prune.live.pruner import Pruner, session_name
    from jev_prune.settings import Settings
    from jev_prune.store import Store

    console = terminal.console()
    with Store.open() as store:
        pruner = Pruner(store, Settings(), session_name("demo", "demo"))
        first = _cuts(console, pruner)
        _fold(console, pruner, first)
        _recall(console, pruner)
    console.print("\nNext: `jev-prune preview` in a project's folder, then `jev-prune install`.")
    return 0


def _cuts(console: "Console", pruner: "Pruner") -> "Plan":
    from jev_prune.live.pruner import Target
    from jev_prune.pruning import excerpt
    from jev_prune.pruning.report import report_of

    plan = pruner.plan_for(_session(_STEPS_OF_THE_FIX), Target(tokens=_AFTER_CUTS))
    pruner.commit(plan, "demo")
    console.print("1. An agent has fixed a billing bug. A prune cuts old output.", style="bold")
    shown = next(e for e in plan.survey.exchanges if e.output.call_id == _FIRST_TEST_RUN)
    lines = shown.output.text.count("\n")
    console.print(
        f"{report_of(plan).headline()}. Of the first test run's {lines} lines, it leaves:\n"
    )
    for is_marker, piece in excerpt.pieces(shown.output, plan.cuts[shown.position]):
        _quote(console, piece, "yellow" if is_marker else "")
    return plan


def _fold(console: "Console", pruner: "Pruner", earlier: "Plan") -> None:
    from jev_prune.cli import views
    from jev_prune.live.pruner import Target

    session = _session()
    session.items = [earlier.outputs.get(at, item) for at, item in enumerate(session.items)]
    plan = pruner.plan_for(session, Target(tokens=_AFTER_FOLD), fold=True)
    pruner.commit(plan, "demo")
    title = "2. It writes files, and no cut can shrink a call. So old steps are folded."
    console.print(f"\n{title}", style="bold")
    views.show_shares(console, plan)
    console.print("\nIn place of a summary there is a record, with your words as you typed them:\n")
    record = plan.fold.stored.record if plan.fold else ""
    heading, _introduction, _blank, *lines = record.split("\n")
    _quote(console, f"{heading}\n(how to read this, and how to recall)", "magenta")
    is_yours = False
    for line in lines:
        is_tag = line.startswith("<")
        is_yours = line.startswith("<user") if is_tag else is_yours
        if is_yours and not is_tag:
            _quote(console, line, "green", is_whole=True)
        else:
            _quote(console, line, "magenta" if is_tag or line.startswith("[") else "")


def _recall(console: "Console", pruner: "Pruner") -> None:
    from jev_prune.store import recalls
    from jev_prune.store.search import search

    console.print("\n3. Nothing is lost. The agent can get it back, and so can you.", style="bold")
    hit = search(pruner.store, _QUERY, pruner.session, 1)[0]
    console.print(f"$ jev-prune recall --search {_QUERY}", style="cyan")
    _quote(console, recalls.describe(hit))
    around = f"{hit.lines[0][0] - 1}:{hit.lines[0][0] + 1}"
    console.print(f"$ jev-prune recall {hit.recall_id} --lines {around}", style="cyan")
    _quote(console, recalls.answer(pruner.store, {"id": hit.recall_id, "lines": around}, None).text)


def _quote(console: "Console", text: str, style: str = "", is_whole: bool = False) -> None:
    """A line that is too long is clipped, unless it is to be shown whole."""
    from rich.padding import Padding
    from rich.text import Text as Styled

    for line in text.expandtabs(4).splitlines():
        styled = Styled(line, style, no_wrap=not is_whole, overflow="ellipsis")
        console.print(Padding.indent(styled, 2))


def _session(steps: int | None = None) -> Conversation:
    """The bundled session's first steps, or all. Each item is a message of its own."""
    script = tomllib.loads(Path(__file__).with_name("demo_session.toml").read_text("utf-8"))

    def items() -> Iterator[Text | Thinking | Call | Output]:
        for number, step in enumerate(script["step"][:steps]):
            if "user" in step:
                yield Text("user", step["user"])
            if "think" in step:
                yield Thinking(step["think"], f"seal_{number}")
            if "say" in step:
                yield Text("assistant", step["say"])
            if "tool" in step:
                yield Call(f"call_{number}", step["tool"], step["arguments"])
                yield Output(f"call_{number}", step["output"])

    return Conversation([replace(item, at=(at,)) for at, item in enumerate(items())], model=_MODEL)
