"""`jev-prune preview`."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from jev_prune.cli import options, terminal
from jev_prune.model.conversation import Conversation, Usage

ROWS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session_file(parser)
    options.add_selection(parser)
    options.add_fold(parser, "as the fold setting says, for a host's session with a budget")
    options.add_dry_run(parser)
    parser.add_argument("--all", action="store_true", help="list every output, in order")
    parser.add_argument("--json", action="store_true", help="print the report as data")
    parser.add_argument("--html", metavar="OUT", help="also write a page that shows every line")


def run(args: argparse.Namespace) -> int:
    from jev_prune.live.branch import as_shown
    from jev_prune.live.pruner import Pruner, name_for
    from jev_prune.model import secrets
    from jev_prune.pruning.report import report_of
    from jev_prune.scorers import scorer_for
    from jev_prune.store import Store

    settings = options.settings_of(args)
    dry_run = options.dry_run_of(args, settings)
    name, source = options.load_transcript(args.file, args.html or "-")
    conversation = source.conversation
    has_budget = args.keep is not None or args.target_tokens is not None
    is_session = source.document is None
    fold = settings.fold and has_budget and is_session if args.fold is None else args.fold
    with Store.open(create=False) as store:
        pruner = Pruner(store, settings, name_for(conversation), scorer_for(settings, dry_run))
        shown = as_shown(store, conversation)
        plan = pruner.plan_for(shown.conversation, options.target_of(args), fold, shown.held)
    if dry_run:
        return options.print_dry_run(dry_run)
    about = ", ".join(filter(None, [conversation.format, conversation.model]))
    notes = _notes(conversation, bool(shown.edits), is_session and not fold)
    if args.html:
        from jev_prune.lab.pages.preview import preview_page

        told = filter(None, [about, source.warning and f"Warning: {source.warning}.", *notes])
        options.write(args.html, preview_page(plan, name, list(told)))
        if args.html == "-":
            return 0
    if args.json:
        data: dict[str, Any] = {
            "source": name,
            "format": conversation.format,
            "model": conversation.model,
        }
        data |= asdict(report_of(plan))
        for decision in data["decisions"]:
            del decision["recall_id"]  # Nothing was stored under it.
            decision["call"] = secrets.mask(decision["call"])
        data["masked"] = sum(secrets.MASK in decision["call"] for decision in data["decisions"])
        terminal.emit(json.dumps(data, indent=2) + "\n")
        return 0

    from jev_prune.cli import views

    console = terminal.console()
    console.print(terminal.one_line(f"{name} ({about})"), style="dim", soft_wrap=True)
    views.show(console, plan, None if args.all else ROWS)
    console.print("", *notes, sep="\n", style="dim")
    return 0


def _notes(conversation: Conversation, was_pruned: bool, could_fold: bool) -> list[str]:
    notes = ["Sizes are estimates. Nothing was changed or stored."]
    if was_pruned:
        notes.append("Shown as the model sees it, after this session's earlier prunes.")
    if counts := [item.input for item in conversation.items if isinstance(item, Usage)]:
        notes.append(f"The provider last counted {counts[-1]:,}, with the system prompt and tools.")
    if could_fold:
        notes.append("This shortens output only. --fold shows a prune that folds old steps too.")
    return notes
