"""`jev-prune config`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jev_prune import settings
from jev_prune.cli import terminal
from jev_prune.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("key", metavar="KEY", nargs="?", help="the setting to show or change")
    parser.add_argument(
        "value", metavar="VALUE", nargs="?", help="its new value; separate a list's with commas"
    )
    parser.add_argument("--unset", action="store_true", help="return KEY to its default")
    parser.add_argument("--json", action="store_true", help="print the settings as data")


def run(args: argparse.Namespace) -> int:
    key = (args.key or "").lower().replace("-", "_")
    if args.unset and (not key or args.value is not None):
        raise InputError("--unset takes a KEY and no VALUE")
    if args.unset:
        settings.unset(key)
    elif args.value is not None:
        settings.save(key, _value_to_save(key, args.value))
    loaded = settings.inspect(Path.cwd())
    rows = in_force(loaded)
    if key and key not in rows:
        raise InputError(f"unknown setting {args.key!r}; there are {', '.join(rows)}")
    rows = {key: rows[key]} if key else rows
    if args.json:
        terminal.emit(json.dumps(rows, indent=2) + "\n")
    else:
        print_rows(rows)
    is_changed = args.unset or args.value is not None
    if is_changed and rows[key]["from"] not in (str(settings.path()), "default"):
        terminal.note(f"Saved in {settings.path()}, but here {key} comes from {rows[key]['from']}.")
    return report_faults(loaded)


def in_force(loaded: settings.Loaded) -> dict[str, dict[str, Any]]:
    values = asdict(loaded.settings)
    if values["store"]:
        values["store"] = "postgresql://..."  # The rest may hold a password.
    return {
        key: {"value": value, "from": loaded.origins.get(key, "default")}
        for key, value in values.items()
    }


def print_rows(rows: dict[str, dict[str, Any]], indent: str = "") -> None:
    assignments = {key: f"{key} = {json.dumps(row['value'])}" for key, row in rows.items()}
    width = min(40, max(map(len, assignments.values())))
    for key, assignment in assignments.items():
        print(terminal.safe(f"{indent}{assignment:<{width}}  # {rows[key]['from']}"))


def report_faults(loaded: settings.Loaded) -> int:
    for problem in filter(None, [*loaded.remarks, loaded.fault]):
        terminal.note(f"jev-prune: {problem}")
    return 1 if loaded.fault else 0


def _value_to_save(key: str, typed: str) -> Any:
    """Hosts run in other folders, so a file is saved by its full path."""
    if key == "weights" and typed:
        from jev_prune.scorers import scorer_for

        file = str(Path(typed).expanduser().absolute())
        scorer_for(settings.Settings(weights=file))
        return file
    if key in ("pin_tools", "pin_paths") and typed.lstrip().startswith('["'):
        try:
            return json.loads(typed)
        except ValueError as error:
            raise InputError(f"{key} is not a list: {error}") from None
    return typed
