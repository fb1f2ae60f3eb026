"""`jev-prune forget`."""

import argparse
import re
import sys
import time
from typing import TYPE_CHECKING

from jev_prune.cli import terminal
from jev_prune.errors import InputError

if TYPE_CHECKING:
    from jev_prune.store.forget import Chosen

_SECONDS = {"h": 3_600, "d": 86_400, "w": 604_800}
_LISTED = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--session", metavar="NAME", help="this session's outputs and prunes, as `log` names it"
    )
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        type=age,
        help="those archived longer ago than 12h, 30d or 8w, unless a session used since has them",
    )
    parser.add_argument("--matching", metavar="TEXT", help="those that hold this text, in any case")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    parser.epilog = "An output goes if it meets every condition. The hosts' own transcripts stay."


def age(text: str) -> float:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([hdw])(?:ours?|ays?|eeks?)?", text.strip().lower())
    if found is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not an age, such as 12h, 30d or 8w")
    return float(found[1]) * _SECONDS[found[2]]


def run(args: argparse.Namespace) -> int:
    from jev_prune.store import Store, forget

    if args.session is None and args.older_than is None and args.matching is None:
        raise InputError("say what to forget: --session, --older-than or --matching")
    before = None if args.older_than is None else time.time() - args.older_than
    with Store.open(create=False) as store:
        chosen = forget.choose(store, args.session, before, args.matching)
        _show(chosen)
        if not (chosen.entries or chosen.sessions):
            if args.yes:
                forget.erase(store, chosen)  # Finishes an earlier run that could not.
            print("There is nothing to forget.")
            return 0
        if not (args.yes or _confirmed()):
            raise InputError("nothing was removed; --yes removes these without asking")
        forget.erase(store, chosen)
    print("Removed for good. Recall will say that they were forgotten.")
    return 0


def _show(chosen: "Chosen") -> None:
    from jev_prune.model import secrets

    console, entries = terminal.console(), chosen.entries
    for entry in entries[:_LISTED]:
        day = time.strftime("%Y-%m-%d", time.localtime(entry.created))
        line = f"{entry.recall_id}  {day}  {terminal.one_line(secrets.mask(entry.label))}"
        console.print(line, no_wrap=True, overflow="ellipsis")
    if len(entries) > _LISTED:
        console.print(f"and {len(entries) - _LISTED:,} more", style="dim")
    if entries:
        sessions = len({entry.session for entry in entries})
        size = sum(entry.size for entry in entries) / 1000
        console.print(f"{len(entries):,} output(s), {size:,.0f} KB, from {sessions} session(s).")
    if chosen.sessions:
        console.print(f"The prunes, pins and focus of {len(chosen.sessions):,} session(s).")
    if chosen.spared:
        console.print(
            f"Sparing {chosen.spared:,} that a fork or a recently used session points at."
        )


def _confirmed() -> bool:
    if not sys.stdin.isatty():
        return False
    print("Remove them for good? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
