"""`jev-prune copy`."""

import argparse
import time
from pathlib import Path

from jev_prune.cli import terminal
from jev_prune.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", help="a SQLite archive (default: this machine's)"
    )
    parser.epilog = (
        "The setting `store` or JEV_PRUNE_STORE names the server. Recall ids stay the same, "
        "the file is kept, and running it again adds only what is new."
    )


def run(args: argparse.Namespace) -> int:
    from jev_prune.store import Store, default_path, location
    from jev_prune.store.copying import copy

    file = Path(args.file).expanduser() if args.file else default_path()
    if isinstance(location.resolve(None), Path):
        raise InputError('first name the server: set store = "postgresql://user@host/database"')
    if not file.is_file() or file.stat().st_size == 0:
        raise InputError(f"there is no archive at {file}")
    spoke = time.monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal spoke
        if time.monotonic() - spoke > 2:
            spoke = time.monotonic()
            terminal.note(f"{done:,} of {total:,} outputs")

    with Store(file) as source, Store.open() as target:
        before = target.totals()
        copy(source, target, progress)
        after = target.totals()
    outputs, prunes = after.outputs - before.outputs, after.prunes - before.prunes
    print(
        terminal.safe(f"Copied {outputs:,} output(s) and {prunes:,} prune(s) to {target.location}")
    )
    return 0
