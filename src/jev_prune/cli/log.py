"""`jev-prune log`."""

import argparse
import json
import time
from dataclasses import asdict

from jev_prune.cli import options, terminal


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--limit", metavar="N", type=options.count, default=20, help="how many (default: 20)"
    )
    parser.add_argument("--json", action="store_true", help="print the log as data")


def run(args: argparse.Namespace) -> int:
    from jev_prune.store import Store

    with Store.open(create=False) as store:
        events = store.events(args.limit)
    if args.json:
        terminal.emit(json.dumps([asdict(event) for event in events], indent=2) + "\n")
        return 0
    console = terminal.console()
    if not events:
        console.print("Nothing has been pruned yet.")
    for event in reversed(events):
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(event.time))
        freed = event.tokens_before - event.tokens_after
        changed = [f"{event.outputs} output(s)"]
        if event.thinking_dropped:
            changed.append(f"{event.thinking_dropped} thinking block(s)")
        if event.steps_folded:
            changed.append(f"{event.steps_folded} folded step(s)")
        # Never wrapped: the name is for copying into `forget --session`.
        console.print(f"{when}  {terminal.one_line(event.session)}", style="dim", soft_wrap=True)
        console.print(
            f"  {terminal.one_line(event.trigger)}: {event.tokens_before:,} -> "
            f"{event.tokens_after:,} tokens, {abs(freed):,} {'freed' if freed >= 0 else 'restored'}"
            f" in {', '.join(changed)}",
            soft_wrap=True,
        )
    return 0
