"""`jev-prune status`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from jev_prune import hosts, settings
from jev_prune.cli import config, terminal
from jev_prune.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the status as data")


def run(args: argparse.Namespace) -> int:
    loaded = settings.inspect(Path.cwd())
    states = {name: _state_of(hosts.installer(name)) for name in hosts.NAMES}
    with Store.open(create=False) as store:
        totals, location = store.totals(), store.location
    rows = config.in_force(loaded)
    if args.json:
        archive = {"location": location, **asdict(totals)}
        data = {"hosts": states, "settings": rows, "archive": archive}
        terminal.emit(json.dumps(data, indent=2) + "\n")
        return config.report_faults(loaded)

    print("Agents (`jev-prune doctor` tries them)")
    for name, state in states.items():
        print(f"  {name:<13}{state}")
    print("\nSettings")
    config.print_rows(rows, "  ")
    print("\nArchive")
    if totals.size:
        print(terminal.safe(f"  {location}"))
    print(f"  {totals.size / 1e6:,.1f} MB, {totals.outputs:,} outputs and steps")
    print(
        f"  prunes: {totals.prunes:,}, summaries avoided: {totals.summaries_avoided:,}, "
        f"recalls: {totals.recalls:,}"
    )
    return config.report_faults(loaded)


def _state_of(installer: hosts.Installer) -> str:
    """Without starting the agent, which can take seconds."""
    if installer.installed():
        return "set up" if installer.found() else "set up, but its program is not on the PATH"
    if installer.found():
        return f"not set up: run `jev-prune install {installer.name}`"
    return "not found"
