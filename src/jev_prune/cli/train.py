"""`jev-prune train`."""

import argparse
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from jev_prune.cli import options, terminal
from jev_prune.errors import InputError, PruneError
from jev_prune.model.conversation import Conversation


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="FOLDER", nargs="+", help="session files or folders")
    parser.add_argument(
        "-o", "--output", metavar="WEIGHTS", required=True, help="the file to write"
    )


def run(args: argparse.Namespace) -> int:
    require_libraries()
    from jev_prune import transcripts
    from jev_prune.lab.training.examples import examples_of
    from jev_prune.lab.training.fit import fit

    paths = transcripts.find(args.paths)
    for path in paths:
        options.refuse_overwriting(str(path), args.output)
    if Path(args.output).is_dir() or not Path(args.output).parent.is_dir():
        raise InputError(f"cannot write {args.output}: give a file in a folder that exists")
    read = stretches(paths, args.paths, "Reading")
    cuts = [cut for path, stretch in read for cut in examples_of(stretch, path.parent.name)]
    options.write(args.output, fit(cuts).dumps())
    terminal.note(
        f"Trained on {len(paths):,} session(s). To use the weights, give"
        " their path as the `weights` setting."
    )
    return 0


def require_libraries() -> None:
    if not (find_spec("numpy") and find_spec("lightgbm")):
        raise PruneError("training needs LightGBM and NumPy: install jev-prune's `train` extra")


def stretches(
    paths: Sequence[Path], named: Sequence[str], doing: str
) -> Iterator[tuple[Path, Conversation]]:
    """Each context between compactions. Only a session that the user named must be sound."""
    from jev_prune import transcripts

    for path in terminal.progress(paths, doing):
        try:
            for stretch in transcripts.stretches("-" if str(path) == "-" else path):
                yield path, stretch
        except InputError as error:
            if path in map(Path, named):
                raise
            terminal.note(f"jev-prune: skipped: {terminal.describe(error)}")
