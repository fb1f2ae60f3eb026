"""`jev-prune replay`."""

import argparse
import json
import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from jev_prune import settings
from jev_prune.cli import options, terminal
from jev_prune.errors import InputError

if TYPE_CHECKING:
    from rich.table import Table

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
    add(
        "--no-alternatives",
        action="store_true",
        help="replay no other setting than yours, which takes under half the time",
    )
    add("--jobs", metavar="N", type=options.count, help="processes to use (default: up to 4)")
    add = parser.add_argument_group("assumptions").add_argument
    add("--summary-tokens", metavar="N", type=options.count, help="a summary's size (default: 5k)")
    add(
        "--tail-tokens",
        metavar="N",
        type=options.count,
        help="recent history kept beside a summary (default: 6k)",
    )
    add(
        "--price",
        metavar="USD",
        type=_price,
        help="for a million input tokens (default: each model's list price)",
    )
    add(
        "--when-full",
        type=str.lower,
        choices=("ask", "prune", "prune-then-compact"),
        help="the setting to replay (default: your own)",
    )
    add("--no-partial-cache", action="store_true", help="any edit uncaches the whole history")
    add("--model", help="replay as this model, with its prices, cache and rules for thinking")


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

    if args.window < _SMALLEST_WINDOW:
        raise InputError(f"--window must be at least {_SMALLEST_WINDOW:,} tokens")
    if args.jobs == 0:
        raise InputError("--jobs must be at least 1")
    if args.html == "-" and args.json:
        raise InputError("--html - and --json cannot share standard output")
    if args.html and (Path(args.html).is_dir() or not Path(args.html).parent.is_dir()):
        raise InputError(f"--html must name a file in a folder that exists, not {args.html}")
    paths = transcripts.find(args.paths)
    for path in paths:
        options.refuse_overwriting(str(path), args.html or "-")
    comparison = _comparison(args)
    _replay(comparison, paths, args)
    results = comparison.results()
    # The page comes first, since the reader of the terminal's output may stop early.
    if args.html:
        from jev_prune.lab.pages.replay import replay_page

        options.write(args.html, replay_page(results))
    for warning in results.warnings:
        terminal.note(f"jev-prune: {warning}")
    if args.json:
        terminal.emit(json.dumps(wording.as_data(results), indent=2) + "\n")
    elif args.html != "-":
        _show(results)
    return 0


def _comparison(args: argparse.Namespace) -> "Comparison":
    from jev_prune.lab.replay.assumptions import Assumptions
    from jev_prune.lab.replay.compare import Comparison, Study, alternatives_to
    from jev_prune.scorers import scorer_for

    given = {key: vars(args)[key] for key in ("summary_tokens", "tail_tokens", "price", "model")}
    assumed = Assumptions(
        args.window,
        partial_cache=not args.no_partial_cache,
        **{key: value for key, value in given.items() if value is not None},
    )
    own, warnings = settings.load(Path.cwd()), []
    own = replace(own, scorer=args.scorer, when_full=args.when_full or own.when_full)
    if own.when_full == "off":
        own = replace(own, when_full="ask")
        warnings.append('your when_full is "off", which is the row Summary; "ask" was replayed')
    scorer_for(own)  # Bad weights or a missing key are to fail now, not at the first prune.
    # Each further setting would send as much to a paid service again.
    is_alone = args.no_alternatives or own.scorer != "local"
    alternatives = () if is_alone else alternatives_to(own)
    return Comparison(Study(assumed, own, alternatives, bool(args.html)), warnings=warnings)


def _replay(comparison: "Comparison", paths: list[Path], args: argparse.Namespace) -> None:
    """A session that was merely found may be skipped; one that the user named may not."""
    from jev_prune.lab.replay import workers

    jobs = args.jobs or (workers.usual_jobs(len(paths)) if args.scorer == "local" else 1)
    with closing(workers.replay_all(comparison.study, paths, jobs)) as outcomes:
        for path, outcome in zip(terminal.progress(paths, "Replaying"), outcomes, strict=True):
            if not isinstance(outcome, InputError):
                if outcome:
                    comparison.add(outcome)
            elif path in map(Path, args.paths):
                raise outcome
            else:
                comparison.warnings.append(f"skipped: {terminal.describe(outcome)}")
    if not comparison.sessions:
        for warning in comparison.warnings:
            terminal.note(f"jev-prune: {warning}")
        raise InputError("there is nothing to replay: no session holds a reply from a model")


def _show(results: "Results") -> None:
    from rich.table import Table

    from jev_prune.lab.replay import advice, wording
    from jev_prune.model import secrets

    console = terminal.console()
    width = min(console.width, 100)
    console.print(wording.scope(results), style="dim")
    console.print(wording.own_setting(results), style="dim", end="\n\n")
    console.print(wording.headline(results), style="bold", end="\n\n")
    console.print(_table(wording.main_table(results), width), "", sep="\n")
    console.print(advice.recommendation(results), style="bold", end="\n\n")
    console.print(_table(wording.table(results, wording.DETAILS), width), "", sep="\n")
    ranked = results.worst_first()
    if len(ranked) > 1:
        for title, session in (("Worst", ranked[0]), ("Best", ranked[-1])):
            name = terminal.one_line(secrets.mask(session.name))
            change = wording.dollars(session.extra_cost, "+")
            console.print(f"{title} session, {change} against summary: {name}", soft_wrap=True)
    for finding in wording.findings(results):
        console.print(finding, width=width)
    console.print("\nAssumptions", style="bold")
    listed = Table.grid(padding=(0, 1))
    for assumption in wording.assumptions(results):
        listed.add_row("-", assumption)
    console.print(listed, style="dim", width=width)


def _table(rows: list[list[str]], width: int) -> "Table":
    """In a narrow terminal the headings wrap, and no figure is clipped."""
    from rich.table import Table

    header, own, *others = rows
    is_narrow = width < 90
    table = Table(box=None, pad_edge=False, collapse_padding=width < 70, header_style="dim")
    table.add_column(overflow="fold")
    for label in header[1:]:
        title = label.replace(" ", "\n") if is_narrow else label
        table.add_column(title, justify="right", overflow="fold")
    table.add_row(*own, style="green")
    for row in others:
        table.add_row(*row)
    return table
