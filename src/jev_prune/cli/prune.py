"""`jev-prune prune`."""

import argparse
import json

from jev_prune.cli import options, terminal
from jev_prune.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an API message list or request body, or -")
    options.add_output(parser)
    options.add_selection(parser)
    options.add_fold(parser, "only tool output changes")
    options.add_dry_run(parser)
    parser.add_argument("--model", help="the model that will read the result (default: FILE's own)")


def run(args: argparse.Namespace) -> int:
    from jev_prune.live.pruner import Pruner, name_for
    from jev_prune.pruning.report import report_of
    from jev_prune.scorers import scorer_for
    from jev_prune.store import Store

    settings = options.settings_of(args)
    dry_run = options.dry_run_of(args, settings)
    name, source = options.load_transcript(args.file, args.output)
    conversation = source.conversation
    if source.document is None:
        raise InputError(
            f"{name} is {conversation.format}'s own session, which only its host may change: "
            "`jev-prune install` prunes live sessions, and `jev-prune handoff` starts a fresh one"
        )
    conversation.model = args.model or conversation.model
    with Store.open(create=not dry_run) as store:
        pruner = Pruner(store, settings, name_for(conversation), scorer_for(settings, dry_run))
        plan = pruner.plan_for(conversation, options.target_of(args), bool(args.fold))
        if dry_run:
            return options.print_dry_run(dry_run)
        pruned = pruner.apply(plan, source.document)
    documents = pruned if source.lines else [pruned]
    options.write(args.output, (json.dumps(document) + "\n" for document in documents))

    report = report_of(plan)
    terminal.note(f"{report.headline()}; {len(plan.outputs)} output(s) shortened.")
    for remark in report.remarks():
        terminal.note(remark)
    if plan.outputs or plan.fold:
        terminal.note("Give the agent a recall tool: see `jev-prune mcp` or `recall_tool()`.")
    return 0
