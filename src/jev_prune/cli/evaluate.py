"""`jev-prune evaluate`."""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jev_prune import settings
from jev_prune.cli import options, terminal, train
from jev_prune.errors import InputError

if TYPE_CHECKING:
    from jev_prune.lab.training.measure import Outcome
    from jev_prune.scorers import Scorer


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_recorded_sessions(parser)
    add = parser.add_argument
    add(
        "--share",
        metavar="FRACTION",
        type=options.fraction,
        action="append",
        help="the share of the tool output to keep; may be repeated (default: 0.25)",
    )
    weights = parser.add_mutually_exclusive_group().add_argument
    weights("--weights", metavar="FILE", help="a file from `jev-prune train`")
    weights(
        "--hold-out",
        metavar="PATTERN",
        type=_pattern,
        help="group sessions by what this regular expression matches in their folder's name"
        " ('.+' for the whole name), and score each group with weights trained on the others",
    )
    add("--json", action="store_true", help="print the figures as data")


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def run(args: argparse.Namespace) -> int:
    from jev_prune import transcripts
    from jev_prune.lab.training import measure
    from jev_prune.scorers import scorer_for

    loaded = settings.load()
    chosen = replace(loaded, scorer=args.scorer, weights=args.weights or loaded.weights)
    if args.hold_out and args.scorer != "local":
        raise InputError("--hold-out retrains the local scorer; leave it out to measure Jev")
    scorer = scorer_for(chosen)
    paths = transcripts.find(args.paths)
    groups = {path: _group(path, args.hold_out) for path in paths} if args.hold_out else {}
    held_out = _held_out(groups, args.paths) if groups else None

    outcomes: dict[float, dict[tuple[str, str], list[Outcome]]] = {
        share: defaultdict(list) for share in args.share or [0.25]
    }
    for path, stretch in train.stretches(paths, args.paths, "Measuring"):
        labels = [("all", ""), ("formats", stretch.format)]
        labels += [("held_out", groups[path])] if groups else []
        for case in measure.scored_cases(stretch):
            for share, by_label in outcomes.items():
                used = held_out(groups[path]) if held_out else scorer
                outcome = measure.outcome_of(case, used, share, chosen)
                for label in labels:
                    by_label[label].append(outcome)
    if not any(outcomes.values()):
        raise InputError(
            f"nothing to measure: no session runs past {measure.FIRST_CUT:,} characters and then"
            f" uses old output in {measure.FEWEST_LATER_CALLS} or more further calls"
        )

    reports = []
    for share, by_label in outcomes.items():
        report: dict[str, Any] = {"share": share, "all": measure.summary(by_label.pop(("all", "")))}
        for section, name in sorted(by_label):
            report.setdefault(section, {})[name] = measure.summary(by_label[section, name])
        reports.append(report)
    if args.json:
        terminal.emit(json.dumps({"scorer": args.scorer, "results": reports}, indent=2) + "\n")
    else:
        _show(reports)
    return 0


def _group(path: Path, pattern: re.Pattern[str]) -> str:
    folder = path.absolute().parent.name
    if found := pattern.search(folder):
        return found[0]
    raise InputError(f"--hold-out matches nothing in the folder name {folder!r}")


def _held_out(groups: dict[Path, str], named: list[str]) -> "Callable[[str], Scorer]":
    """Gives, for a group, a scorer that has seen none of its sessions."""
    if len(set(groups.values())) < 2:
        raise InputError("--hold-out needs sessions in two or more groups of folders")
    train.require_libraries()
    from functools import cache

    from jev_prune.lab.training.examples import examples_of
    from jev_prune.lab.training.fit import fit
    from jev_prune.scorers.local import LocalScorer

    read = train.stretches(list(groups), named, "Reading")
    cuts = [
        (groups[path], cut)
        for path, stretch in read
        for cut in examples_of(stretch, path.parent.name)
    ]
    return cache(lambda group: LocalScorer(fit([cut for own, cut in cuts if own != group])))


def _show(reports: list[dict[str, Any]]) -> None:
    from rich.table import Table

    console = terminal.console()
    for report in reports:
        title = f"Keeping {report['share']:.0%} of the tool output"
        table = Table(title=title, title_justify="left", box=None, pad_edge=False)
        table.add_column(overflow="fold")
        for label in ("Cuts", "Kept", "Facts lost", "Rule", "Ratio", "Calls hit", "Rule", "Ratio"):
            table.add_column(label, justify="right")
        held_out = report.get("held_out", {}).items()
        for name, row in (*held_out, *report["formats"].items(), ("all", report["all"])):
            cells = [terminal.one_line(name), str(row["cases"]), f"{row['output_kept']:.0%}"]
            for kind in ("facts", "calls"):
                ratio = row[f"{kind}_ratio"]
                cells += [f"{row[f'{kind}_lost']:.1%}", f"{row[f'{kind}_lost_by_rule']:.1%}"]
                cells.append("-" if ratio is None else f"{ratio:.2f}")
            table.add_row(*cells, style="bold" if row is report["all"] else "")
        console.print(table, "")
    console.print(
        "A fact is a line or name that a later call copied from old output; a call is hit if it"
        " lacks one. Rule: the loss of the better of keeping the newest output and keeping both"
        " ends of each, in the same room. This measures copying, not task success.",
        style="dim",
    )
