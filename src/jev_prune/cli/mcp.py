"""`jev-prune mcp`."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "An MCP client starts this itself. Give it the command: jev-prune mcp"


def run(args: argparse.Namespace) -> int:
    from jev_prune.mcp import build

    build().run()
    return 0
