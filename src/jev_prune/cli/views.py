"""A prune drawn for a terminal of any width, or a pipe."""

from collections import Counter

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jev_prune.cli.terminal import one_line
from jev_prune.lab import preview
from jev_prune.model import secrets
from jev_prune.pruning.plan import Plan
from jev_prune.pruning.report import Decision, report_of

_STYLES = dict(zip(preview.FATES, ("magenta", "yellow", "blue", "cyan", "green"), strict=True))
_WIDE = 90
_SMALL = 100
"""Tokens. A smaller output is listed only on request."""


def show(console: Console, plan: Plan, rows: int | None) -> None:
    """`rows` is how many of the largest outputs to list; None lists all, in order."""
    report = report_of(plan)
    decisions = report.decisions
    console.print(report.headline(), style="bold")
    for remark in report.remarks():
        console.print(remark, style="yellow")
    console.print("", _bars(console, preview.shares(plan)), sep="\n")
    if summary := preview.fold_summary(plan):
        console.print(f"\n{one_line(summary)}", style="magenta", width=min(console.width, 100))
    if not decisions:
        console.print("\nThere is no tool output to prune.")
        return
    console.print()
    console.print(_reasons(decisions))
    listed = decisions
    if rows is not None:
        large = (decision for decision in decisions if decision.tokens_before >= _SMALL)
        listed = sorted(large, key=lambda decision: -decision.tokens_before)[:rows]
    if listed:
        console.print()
        _list(console, listed)
    if hidden := len(decisions) - len(listed):
        smaller = preview.counted(hidden, "smaller output" if listed else "small output")
        console.print(f"Not listed: {smaller}; --all lists them.", style="dim")


def show_shares(console: Console, plan: Plan) -> None:
    console.print(report_of(plan).headline(), end="\n\n")
    console.print(_bars(console, preview.shares(plan)))


def _bars(console: Console, shares: list[preview.Share]) -> Table:
    most = max((max(before, after) for _, before, after in shares), default=1)
    width = max(4, min(console.width, 100) - 36)
    stays, goes = "#." if console.options.ascii_only else "█░"
    table = _table(("", "left"), ("before", "right"), ("after", "right"))
    table.add_column(f"{stays} stays  {goes} freed" if width > 16 else "")
    for kind, before, after in shares:
        whole, kept = (round(width * tokens / most) for tokens in (before, after))
        bar = Text.assemble((stays * kept or "|", "green"), (goes * (whole - kept), "yellow"))
        table.add_row(kind, f"{before:,}", f"{after:,}", bar)
    return table


def _reasons(decisions: list[Decision]) -> Table:
    table = _table(("outputs", "right"), ("", "left"))
    table.add_column("why")
    counts = Counter((preview.fate(decision), decision.reason) for decision in decisions)
    for fate, style in _STYLES.items():
        for (met, reason), count in counts.most_common():
            if met == fate:
                table.add_row(str(count), Text(fate, style), one_line(reason))
    return table


def _list(console: Console, decisions: list[Decision]) -> None:
    is_wide = console.width >= _WIDE
    table = _table(("before", "right"), ("after", "right"))
    table.expand = True
    table.add_column("call", no_wrap=True, overflow="ellipsis", ratio=4)
    if is_wide:
        table.add_column("why", no_wrap=True, overflow="ellipsis", ratio=3)
    masked = False
    for decision in decisions:
        label, fate = preview.short_call(decision), preview.fate(decision)
        masked |= secrets.MASK in label
        why = Text(one_line(f"{fate}: {decision.reason}"), _STYLES[fate])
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
