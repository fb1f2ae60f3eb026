"""`jev-prune recall`."""

import argparse
import base64
import mimetypes
from pathlib import Path

from jev_prune.cli import options, terminal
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
    parser.epilog = "With -o, an output's images and documents are saved beside OUT."


def run(args: argparse.Namespace) -> int:
    from jev_prune.files import write_atomically
    from jev_prune.store import Store, recalls
    from jev_prune.store.search import search

    with Store.open(create=False) as store:
        if args.search is not None:
            if args.lines or args.chars:
                raise InputError("--lines and --chars go with an ID, not with --search")
            hits = search(store, args.search, None, args.limit + 1)
            listing = "".join(recalls.describe(hit) + "\n" for hit in hits[: args.limit])
            if not hits:
                raise InputError(f"no archived output holds {args.search!r}")
            options.write(args.output, listing)
            if len(hits) > args.limit:
                terminal.note("There are older matches: add a word, or raise --limit.")
            return 0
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
