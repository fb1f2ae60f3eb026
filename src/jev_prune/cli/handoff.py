"""`jev-prune handoff`."""

import argparse
from dataclasses import replace

from jev_prune.cli import options, terminal
from jev_prune.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session_file(parser, ", explicit blocks")
    parser.add_argument("--goal", metavar="TEXT", help="what the next session is to do")
    options.add_output(parser)
    parser.add_argument("--json", action="store_true", help="write JSON (default for OUT.json)")
    options.add_selection(parser, "about 20,000 tokens")
    parser.add_argument(
        "--no-fold",
        action="store_true",
        help="keep every message and call (default: fold old steps, down to 20,000 tokens)",
    )
    options.add_dry_run(parser)


def run(args: argparse.Namespace) -> int:
    from jev_prune import handoff
    from jev_prune.pruning.report import scoring_remarks
    from jev_prune.scorers import judge_for, scorer_for
    from jev_prune.store import Store

    settings, target = options.settings_of(args), options.target_of(args)
    if args.no_fold:
        settings = replace(settings, fold=False)
    dry_run = options.dry_run_of(args, settings)
    _, source = options.load(args.file, args.output)
    if source.conversation.format == "blocks":
        if (
            args.keep is not None
            or args.target_tokens is not None
            or args.pin_tool
            or args.pin_path
        ):
            raise InputError("explicit blocks follow the strict policy: no budget, and own pins")
        goal = args.goal or source.document.get("goal")
        made = handoff.from_blocks(goal, source.document["blocks"], dry_run or judge_for(settings))
        for note in made.notes:
            terminal.note(note)
    elif not args.goal:
        raise InputError("a handoff needs --goal TEXT: what the next session is to do")
    else:
        scorer = scorer_for(settings, dry_run)
        with Store(None) if dry_run else Store.open() as store:
            made = handoff.from_transcript(
                source.conversation, args.goal, target, store, settings, scorer
            )
    if dry_run:
        return options.print_dry_run(dry_run)
    as_json = args.json or args.output.lower().endswith(".json")
    options.write(args.output, made.json() if as_json else made.markdown())
    if made.missed:
        terminal.note(made.missed)
    for remark in scoring_remarks(made.scoring):
        terminal.note(remark)
    if args.output != "-":
        terminal.note(f"Wrote {args.output}: {len(made.blocks)} of {len(made.decisions)} blocks.")
    return 0
