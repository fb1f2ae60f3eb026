"""The command line. Each command is a module with `configure(parser)` and `run(args) -> int`."""

import argparse
import importlib
import io
import os
import sys

from jev_prune.errors import PruneError

# Only the chosen command's module is imported, so that the program starts quickly.
COMMANDS = {
    "demo": "prune a bundled session and recall something that was cut",
    "preview": "show what a prune would do, storing nothing",
    "prune": "prune an API message list or request body",
    "recall": "print an archived output, or search the archive",
    "handoff": "write a handoff for a fresh session or another agent",
    "install": "set up live pruning in your coding agents",
    "uninstall": "remove live pruning from your coding agents",
    "doctor": "check that the plugins load and the archive works",
    "status": "show each agent's state, the settings, the archive and what pruning has done",
    "config": "list the settings and where each came from, or save one",
    "log": "list past prunes and what they freed",
    "forget": "remove outputs from the archive for good",
    "copy": "copy a SQLite archive into the shared PostgreSQL one",
    "replay": "show what pruning would have done to recorded sessions",
    "evaluate": "measure what selection loses on recorded sessions",
    "train": "retrain the local scorer on recorded sessions",
    "mcp": "serve recall and handoff over MCP on standard streams",
    "gateway": "run a loopback proxy that prunes API requests",
}


def parser_for(command: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jev-prune",
        description="Keep a coding agent's context small by selecting from it, with no summary.",
        epilog="Start with `jev-prune demo`, then `jev-prune preview` in a project's folder.",
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        child = commands.add_parser(name, help=summary, description=description)
        if name == command:
            module = importlib.import_module(f"jev_prune.cli.{name}")
            module.configure(child)
            child.set_defaults(run=module.run)
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = parser_for(argv[0] if argv else None)
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print(f"jev-prune {version('jev-prune')}")
        return 0
    if "run" not in args:
        parser.print_help()
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every console can show every path.
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone (`| head`); keep Python's final flush from complaining too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (PruneError, OSError) as error:
        from jev_prune.cli.terminal import describe

        print(f"jev-prune: {describe(error)}", file=sys.stderr)
        return 1
    except MemoryError:
        print("jev-prune: there is not enough memory for this input", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
