"""A report drawn for a terminal of any width, or a pipe."""

import re
from collections import Counter

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jev_prune.cli.terminal import one_line
from jev_prune.model import secrets
from jev_prune.pruning.report import Decision, Report

_KINDS = {
    "system": "system",
    "user": "user",
    "assistant": "assistant",
    "thinking": "thinking",
    "calls": "tool calls",
    "output": "tool output",
}
_STYLES = {"shortened": "yellow", "folded": "magenta", "pinned": "cyan", "kept": "green"}
_WIDE = 90
# The folders that would push a file's name out of its column.
_DEEP_PATH = re.compile(r"(?<!\S)(?:~|[A-Za-z]:)?(?:[/\\][^\s/\\]+){2,}(?=(?:[/\\][^\s/\\]+){2})")


def show(console: Console, report: Report, rows: int | None) -> None:
    """`rows` is how many of the largest outputs to list; None lists all, in order."""
    console.print(report.headline(), style="bold")
    for remark in report.remarks():
        console.print(remark, style="yellow")
    console.print()
    console.print(_bars(console, report))
    if not report.decisions:
        console.print("\nThere is no tool output to prune.")
        return
    console.print()
    console.print(_reasons(report.decisions))
    listed = report.decisions
    if rows is not None and len(listed) > rows:
        listed = sorted(listed, key=lambda decision: -decision.tokens_before)[:rows]
    if listed:
        console.print()
        _list(console, listed)
        if hidden := len(report.decisions) - len(listed):
            console.print(f"and {hidden} smaller output(s); --all lists them", style="dim")


def _bars(console: Console, report: Report) -> Table:
    before = report.tokens_by_kind
    after = report.tokens_by_kind_after
    most = max(*before.values(), *after.values())
    width = max(4, min(console.width, 100) - 34)
    stays, goes = "#." if console.options.ascii_only else "█░"
    table = _table(("", "left"), ("before", "right"), ("after", "right"))
    table.add_column(f"{stays} stays  {goes} freed" if width > 16 else "")
    for kind, label in _KINDS.items():
        if before[kind] or after[kind]:
            whole, kept = (round(width * n[kind] / most) for n in (before, after))
            bar = Text.assemble((stays * kept or "|", "green"), (goes * (whole - kept), "yellow"))
            table.add_row(label, f"{before[kind]:,}", f"{after[kind]:,}", bar)
    return table


def _reasons(decisions: list[Decision]) -> Table:
    table = _table(("outputs", "right"), ("", "left"))
    table.add_column("why")
    counts = Counter((decision.action, decision.reason) for decision in decisions)
    for action, style in _STYLES.items():
        for (done, reason), count in counts.most_common():
            if done == action:
                table.add_row(str(count), Text(action, style), one_line(reason))
    return table


def _list(console: Console, decisions: list[Decision]) -> None:
    is_wide = console.width >= _WIDE
    table = _table(("before", "right"), ("after", "right"))
    table.expand = True
    table.add_column("call", no_wrap=True, overflow="ellipsis", ratio=3)
    if is_wide:
        table.add_column("why", no_wrap=True, overflow="ellipsis", ratio=2)
    masked = False
    for decision in decisions:
        label = secrets.mask(decision.call)
        masked |= label != decision.call
        label = _DEEP_PATH.sub("...", label)
        why = Text(one_line(decision.reason), _STYLES[decision.action])
        sizes = f"{decision.tokens_before:,}", f"{decision.tokens_after:,}"
        if is_wide:
            table.add_row(*sizes, Text(one_line(label)), why)
        else:
            table.add_row(*sizes, Text.assemble(one_line(label), "\n  ", why))
    console.print(table)
    if masked:
        console.print("Text that looks like a credential is masked.", style="dim")


def _table(*columns: tuple[str, str]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title, side in columns:
        table.add_column(title, justify="right" if side == "right" else "left", no_wrap=True)
    return table
