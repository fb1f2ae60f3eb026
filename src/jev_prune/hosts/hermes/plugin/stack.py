"""Hermes tells a plugin neither its agent nor who gave a command. Its callers know."""

import inspect

from .bridge import Json


def callers(*modules: str, before: str = "") -> list[Json]:
    """The variables of the functions of `modules` on the stack, innermost first."""
    found, frame = [], inspect.currentframe()
    while frame and (module := frame.f_globals.get("__name__")) != before:
        if module in modules:
            found.append(frame.f_locals)
        frame = frame.f_back
    return found
