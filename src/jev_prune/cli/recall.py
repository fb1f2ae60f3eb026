"""`jev-prune recall`."""

import argparse
import base64
import contextlib
import mimetypes
import time
from datetime import datetime
from pathlib import Path

from jev_prune.cli import forget, options, terminal
from jev_prune.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("id", metavar="ID", nargs="?", help="the recall id in a marker")
    what.add_argument("--search", metavar="TEXT", help="find outputs that hold all these words")
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--lines", metavar="A:B", default="", help="only these lines, from 1")
    part.add_argument("--chars", metavar="A:B", default="", help="only these characters, from 1")
    parser.add_argument(
        "--limit", metavar="N", type=options.count, default=20, help="matches to list (default: 20)"
    )
    options.add_output(parser)
    only = parser.add_argument_group("narrowing a search")
    only.add_argument("--host", metavar="NAME", help="from this host, such as codex")
    only.add_argument("--project", metavar="FOLDER", help="from sessions in or under this folder")
    only.add_argument(
        "--since",
        metavar="WHEN",
        type=_moment,
        help="since a day (2026-03-31) or an age (12h, 30d)",
    )
    only.add_argument("--before", metavar="WHEN", type=_moment, help="before that day or age")
    parser.epilog = "With -o, an output's images and documents are saved beside OUT."


def _moment(text: str) -> float:
    with contextlib.suppress(argparse.ArgumentTypeError):
        return time.time() - forget.age(text)
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        message = f"{text!r} is neither a day, such as 2026-03-31, nor an age, such as 30d"
        raise argparse.ArgumentTypeError(message) from None


def run(args: argparse.Namespace) -> int:
    from jev_prune.files import write_atomically
    from jev_prune.store import Store, recalls

    if args.search is not None:
        return _search(args)
    if (args.host, args.project, args.since, args.before) != (None,) * 4:
        raise InputError("--host, --project, --since and --before go with --search, not with an ID")
    with Store.open(create=False) as store:
        output = store.get(recalls.normalised(args.id)).output
    text = output.text[slice(*recalls.span_of(output.text, args.lines, args.chars))]
    options.write(args.output, text)
    for number, attachment in enumerate(output.attachments, 1):
        if attachment.is_link:
            terminal.note(f"Attachment {number} is at {attachment.data}")
        elif args.output == "-":
            terminal.note(f"Attachment {number} is {attachment.media_type}; -o OUT saves it.")
        else:
            suffix = mimetypes.guess_extension(attachment.media_type) or ".bin"
            path = Path(f"{args.output}.{number}{suffix}")
            try:
                write_atomically(path, base64.b64decode(attachment.data))
            except ValueError:
                raise InputError(f"attachment {number} was archived as invalid base64") from None
            terminal.note(f"Wrote {path}")
    return 0


def _search(args: argparse.Namespace) -> int:
    from jev_prune.store import Store, recalls
    from jev_prune.store.search import Filter, search

    if args.lines or args.chars:
        raise InputError("--lines and --chars go with an ID, not with --search")
    only = Filter(args.host, args.project, args.since, args.before)
    with Store.open(create=False) as store:
        hits = search(store, args.search, None, args.limit + 1, only)
    if not hits:
        narrowed = "" if only == Filter() else " and meets those conditions"
        raise InputError(f"no archived output holds {args.search!r}{narrowed}")
    listing = (recalls.describe(hit, with_origin=True) + "\n" for hit in hits[: args.limit])
    options.write(args.output, "".join(listing))
    if len(hits) > args.limit:
        terminal.note("There are older matches: add a word, or raise --limit.")
    return 0
