"""The plugin that Hermes loads. It imports the standard library and Hermes, and nothing else.

The engine is registered in another file. Later versions of Hermes search this one for that call,
and would then load a second copy of the plugin as a bare engine, with no middleware.
"""

import sys
from functools import partial
from typing import Any


def register(ctx: Any) -> None:
    add_check = partial(ctx.register_cli_command, "jev-prune", "Check the plugin", lambda _: None)
    try:
        from . import command, engine

        engine.register(ctx)
    except (ImportError, AttributeError) as error:
        obstacle = f"jev-prune cannot prune in this Hermes: {error}."
        print(f"{obstacle} Run `jev-prune doctor`.", file=sys.stderr)
        add_check(lambda _: sys.exit(obstacle))
        return
    about = "Free room in the context without a summary"
    ctx.register_command("prune", command.prune, about, args_hint=command.USAGE)
    add_check(engine.self_check)
