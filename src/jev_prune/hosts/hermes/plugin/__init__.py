"""The plugin that Hermes loads. It imports the standard library and Hermes, and nothing else."""

from typing import Any


def register(ctx: Any) -> None:
    from . import command, engine, turns

    ctx.register_context_engine(engine.Engine())
    ctx.register_middleware("llm_execution", turns.execute)
    ctx.register_command("prune", command.prune, "Cut stale tool output", args_hint="[undo]")
    ctx.register_cli_command(
        "jev-prune", "Check the jev-prune plugin", lambda _: None, engine.self_check
    )
