"""Print the commands' help as a page: `python scripts/cli_reference.py > docs/cli.md`."""

import contextlib
import io
import os

from jev_prune.cli import COMMANDS, main

INTRODUCTION = """# Commands

This page is each command's `--help`; `scripts/cli_reference.py` writes it. A command exits with 0
on success, 1 with a line that names the cause of a failure, and 2 on a mistaken option.
"""


def help_of(*command):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([*command, "--help"])
    return f"```\n{text.getvalue()}```\n"


if __name__ == "__main__":
    os.environ |= {"COLUMNS": "100", "NO_COLOR": "1"}
    sections = [f"## {name}\n\n{help_of(name)}" for name in COMMANDS]
    print("\n".join([INTRODUCTION, help_of(), *sections]), end="")
