"""jev-prune beside the frameworks' own context managers. docs/frameworks.md has the method."""

import argparse
import os
import tempfile
from pathlib import Path

from tests.frameworks.isolation import environment_in
from tests.hosts.sandbox import Sandbox


def arguments():
    parser = argparse.ArgumentParser(prog="benchmarks/frameworks/run", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("fit", help="time a request that needs no prune")
    play = commands.add_parser("sessions", help="play recorded sessions through every manager")
    play.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    play.add_argument("--count", type=int, default=20, help="sessions to draw (default: 20)")
    play.add_argument("--seed", type=int, default=1)
    play.add_argument("--model", default="gpt-5.1", help="whose prices and cache to assume")
    play.add_argument(
        "--held-out",
        type=Path,
        metavar="FOLDER",
        help="has NAME.json for the sessions in each folder NAME: weights that never saw them",
    )
    play.add_argument("--only", default="", help="a pattern for the names of managers")
    play.add_argument("--jobs", type=int, default=2)
    return parser.parse_args()


def main():
    args = arguments()
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder))
        # Before any framework is imported, since some of them go online as they load.
        os.environ.clear()
        os.environ.update(environment_in(sandbox))
        if args.command == "fit":
            from benchmarks.frameworks import speed

            speed.report()
        else:
            from benchmarks.frameworks import sessions

            sessions.report(args)
        sandbox.close()


if __name__ == "__main__":
    main()
