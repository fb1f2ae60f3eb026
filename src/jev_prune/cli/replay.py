"""`jev-prune replay`."""

import argparse
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from jev_prune import settings
from jev_prune.cli import options, terminal
from jev_prune.errors import InputError

if TYPE_CHECKING:
    from jev_prune.lab.replay.compare import Comparison, Results

_SMALLEST_WINDOW = 2_000


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recorded_sessions(parser)
    add = parser.add_argument
    add(
        "--window",
        metavar="TOKENS",
        type=options.count,
        default=167_000,
        help="the size at which the host compacts (default: 167k)",
    )
    add("--json", action="store_true", help="print the report as data")
    add("--html", metavar="OUT", help="also write the report as one self-contained page")
    add = parser.add_argument_group("assumptions").add_argument
    add("--summary-tokens", metavar="N", type=options.count, help="a summary's size (default: 5k)")
    add(
        "--tail-tokens",
        metavar="N",
        type=options.count,
        help="recent history kept beside a summary (default: 6k)",
    )
    add("--price", metavar="USD", type=_price, help="for a million input tokens (default: 3)")
    add(
        "--when-full",
        type=str.lower,
        choices=("prune-then-compact", "ask"),
        default="prune-then-compact",
        help="the setting to replay (default: prune-then-compact)",
    )
    add("--no-partial-cache", action="store_true", help="any edit uncaches the whole history")
    add("--model", help="replay as this model, whose thinking a prune may have to drop")


def _price(text: str) -> float:
    try:
        price = float(text.removeprefix("$"))
    except ValueError:
        price = math.nan
    if not 0 < price < 1e6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a price above zero")
    return price


def run(args: argparse.Namespace) -> int:
    from jev_prune import transcripts
    from jev_prune.lab.replay import wording
    from jev_prune.lab.replay.compare import Comparison
    from jev_prune.lab.replay.context import Assumptions
    from jev_prune.scorers import scorer_for

    if args.window < _SMALLEST_WINDOW:
        raise InputError(f"--window must be at least {_SMALLEST_WINDOW:,} tokens")
    if args.html == "-" and args.json:
        raise InputError("--html - and --json cannot share standard output")
    given = {key: vars(args)[key] for key in ("summary_tokens", "tail_tokens", "price", "model")}
    assumed = Assumptions(
        args.window,
        args.when_full,
        partial_cache=not args.no_partial_cache,
        **{key: value for key, value in given.items() if value is not None},
    )
    paths = transcripts.find(args.paths)
    for path in paths:
        options.refuse_overwriting(str(path), args.html or "-")
    chosen = replace(settings.load(), scorer=args.scorer)
    comparison = Comparison(assumed, chosen, scorer_for(chosen))
    _replay(comparison, paths, named=args.paths)
    results = comparison.results()
    if args.json:
        terminal.emit(json.dumps(wording.as_data(results), indent=2) + "\n")
    elif args.html != "-":
        _show(results)
    if args.html:
        from jev_prune.lab.pages.replay import replay_page

        options.write(args.html, replay_page(results))
    return 0


def _replay(comparison: "Comparison", paths: list[Path], named: list[str]) -> None:
    """A session that was merely found may be skipped; one that the user named may not."""
    from rich.progress import track

    from jev_prune import transcripts

    console = terminal.console(stderr=True)
    quiet = not console.is_terminal
    for path in track(paths, "Replaying", console=console, transient=True, disable=quiet):
        try:
            history = transcripts.history("-" if str(path) == "-" else path)
        except InputError as error:
            if path in map(Path, named):
                raise
            terminal.note(f"jev-prune: skipped: {terminal.describe(error)}")
        else:
            comparison.add(str(path), history)
    if not comparison.sessions:
        raise InputError("there is nothing to replay: no session holds a reply from a model")


def _show(results: "Results") -> None:
    from rich.table import Table

    from jev_prune.lab.replay import wording

    console = terminal.console()
    console.print(wording.scope(results), style="dim")
    console.print(wording.headline(results), style="bold", end="\n\n")
    header, *rows = wording.table(results)
    table = Table(box=None, pad_edge=False, collapse_padding=console.width < 66)
    table.add_column(overflow="fold")
    for label in header[1:]:
        style = "green" if label == header[1] else ""
        table.add_column(label, justify="right", style=style, no_wrap=True)
    for row in rows:
        table.add_row(*row)
    console.print(table)
    console.print()
    for finding in wording.findings(results):
        console.print(finding)
    console.print("\nAssumptions", style="bold")
    listed = Table.grid(padding=(0, 1))
    for assumption in wording.assumptions(results):
        listed.add_row("-", assumption)
    console.print(listed, style="dim", width=min(console.width, 100))
