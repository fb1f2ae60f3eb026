"""Options that several commands share, and what they mean."""

import argparse
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from jev_prune import settings
from jev_prune.cli import terminal
from jev_prune.errors import InputError

if TYPE_CHECKING:
    from jev_prune.live.pruner import Target
    from jev_prune.scorers.jev.client import DryRun
    from jev_prune.transcripts import Source


def add_session_file(parser: argparse.ArgumentParser, also: str = "") -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        help=f"a session file, a message list{also} or - (default: this folder's latest session)",
    )


def add_recorded_sessions(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="*", help="session files or folders (default: all your own)")
    add(
        "--scorer",
        type=str.lower,
        choices=settings.SCORERS,
        default="local",
        help="jev sends excerpts of every session to TypeSafe (default: local, whatever is set)",
    )


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="the file to write")


def add_selection(
    parser: argparse.ArgumentParser, default: str = "a quarter of the tool output"
) -> None:
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument(
        "--keep",
        metavar="FRACTION",
        type=fraction,
        help=f"the share of the whole conversation to keep (default: {default})",
    )
    budget.add_argument("--target-tokens", metavar="N", type=count, help="the size to come down to")
    parser.add_argument(
        "--scorer",
        type=str.lower,
        choices=settings.SCORERS,
        help="jev sends excerpts to TypeSafe for a second opinion (default: local)",
    )
    for kind, what in (("tool", "of tools that match"), ("path", "of calls on paths that match")):
        parser.add_argument(
            f"--pin-{kind}",
            metavar="PATTERN",
            action="append",
            default=[],
            help=f"never shorten the output {what}",
        )


def add_fold(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--fold",
        action=argparse.BooleanOptionalAction,
        help="drop old thinking and fold old steps if the budget needs it; with no budget, keep a "
        f"quarter of the whole (default: {default})",
    )


def add_dry_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="with --scorer jev: print the requests that would be sent, and send nothing",
    )


def count(text: str) -> int:
    """A whole number, written as 50000, 50,000 or 50k."""
    found = re.fullmatch(r"(\d{1,12}|\d{1,3}(?:[,_]\d{3}){1,3})([km]?)", text.strip().lower())
    if found is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, such as 50000 or 50k")
    return int(found[1].replace(",", "")) * {"": 1, "k": 1_000, "m": 1_000_000}[found[2]]


def fraction(text: str) -> float:
    try:
        return settings.fraction(text)
    except ValueError as expected:
        raise argparse.ArgumentTypeError(f"{text!r} is not {expected}") from None


def settings_of(args: argparse.Namespace) -> settings.Settings:
    loaded = settings.load(Path.cwd())
    return replace(
        loaded,
        scorer=args.scorer or loaded.scorer,
        pin_tools=(*loaded.pin_tools, *args.pin_tool),
        pin_paths=(*loaded.pin_paths, *args.pin_path),
    )


def target_of(args: argparse.Namespace) -> "Target":
    from jev_prune.live.pruner import Target

    return Target(args.keep, args.target_tokens)


def dry_run_of(args: argparse.Namespace, chosen: settings.Settings) -> "DryRun | None":
    if not args.dry_run:
        return None
    if chosen.scorer != "jev":
        raise InputError(
            "--dry-run shows what --scorer jev would send; the local scorer sends nothing"
        )
    from jev_prune.scorers.jev.client import DryRun

    return DryRun()


def print_dry_run(dry_run: "DryRun") -> int:
    from jev_prune.scorers.jev.client import ENDPOINT

    terminal.emit(json.dumps(dry_run.bodies, indent=2, ensure_ascii=False) + "\n")
    terminal.note(
        f"Nothing was sent. These {len(dry_run.bodies)} request(s) would go to {ENDPOINT}."
    )
    return 0


def load(file: str | None, output: str = "-") -> tuple[str, "Source"]:
    """The input's name and content. `output` is checked first, so that no work is wasted."""
    from jev_prune import transcripts

    name = file or str(transcripts.latest(Path.cwd()))
    refuse_overwriting(name, output)
    source = transcripts.load(name)
    if source.warning:
        terminal.note(f"jev-prune: {source.warning}")
    return name, source


def load_transcript(file: str | None, output: str) -> tuple[str, "Source"]:
    name, source = load(file, output)
    if source.conversation.format == "blocks":
        raise InputError(f"{name} holds explicit blocks, which are for `jev-prune handoff`")
    return name, source


def refuse_overwriting(name: str, output: str) -> None:
    if output == "-" or not Path(output).is_file():
        return
    # A session inside a database is named STORE#ID.
    sources = ["/dev/stdin"] if name == "-" else [name, name.rpartition("#")[0]]
    if any(path.is_file() and path.samefile(output) for path in map(Path, sources)):
        raise InputError(f"{output} is the input; write the result to another file")


def write(output: str, text: str | Iterable[str]) -> None:
    pieces = [text] if isinstance(text, str) else text
    if output == "-":
        terminal.emit(pieces)
        return
    from jev_prune.files import write_atomically

    write_atomically(Path(output), map(terminal.exact, pieces))
