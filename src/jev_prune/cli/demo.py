"""`jev-prune demo`."""

import argparse
import tomllib
from pathlib import Path

from jev_prune.cli import terminal
from jev_prune.model.conversation import Call, Conversation, Item, Output, Text

_SHOWN_CALL = "call_2"
_QUERY = "rider=20417"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It uses the default settings, and archives what it cuts as the session demo."


def run(args: argparse.Namespace) -> int:
    from jev_prune.cli import views
    from jev_prune.live.pruner import Pruner, Target, session_name
    from jev_prune.pruning import excerpt
    from jev_prune.settings import Settings
    from jev_prune.store import Store, recalls
    from jev_prune.store.search import search

    console = terminal.console()

    def quote(text: str, style: str = "") -> None:
        for line in text.expandtabs(4).splitlines():
            console.print(f"  {line}", style=style, no_wrap=True, overflow="ellipsis")

    conversation = _session()
    with Store.open() as store:
        pruner = Pruner(store, Settings(), session_name("demo", "demo"))
        plan = pruner.plan_for(conversation, Target())
        pruner.commit(plan, "demo")
        console.print("An agent has just fixed a billing bug. This is a prune of its session.\n")
        views.show(console, plan, None)

        shown = next(e for e in plan.survey.exchanges if e.output.call_id == _SHOWN_CALL)
        lines = shown.output.text.count("\n")
        console.print(f"\nThe first test run had {lines} lines. The model now sees:", style="bold")
        for is_marker, piece in excerpt.pieces(shown.output, plan.cuts[shown.position]):
            quote(piece, "yellow" if is_marker else "")

        console.print("\nNothing is lost. The agent can get it back, and so can you:", style="bold")
        hit = search(store, _QUERY, pruner.session, 1)[0]
        console.print(f"$ jev-prune recall --search {_QUERY}", style="cyan")
        quote(recalls.describe(hit))
        around = f"{hit.lines[0][0] - 1}:{hit.lines[0][0] + 1}"
        console.print(f"$ jev-prune recall {hit.recall_id} --lines {around}", style="cyan")
        quote(recalls.answer(store, {"id": hit.recall_id, "lines": around}, None).text)
    console.print("\nNext: `jev-prune preview` in a project's folder, then `jev-prune install`.")
    return 0


def _session() -> Conversation:
    script = tomllib.loads(Path(__file__).with_name("demo_session.toml").read_text("utf-8"))
    items: list[Item] = []
    for number, step in enumerate(script["step"]):
        if "user" in step:
            items.append(Text("user", step["user"]))
        if "say" in step:
            items.append(Text("assistant", step["say"]))
        if "tool" in step:
            call = Call(f"call_{number}", step["tool"], step["arguments"])
            items += [call, Output(call.id, step["output"])]
    return Conversation(items)
