"""Hermes tells a plugin neither its agent nor who gave a command. Its callers know."""

import inspect
from collections.abc import Iterator
from types import FrameType

from .bridge import Json


def callers(*packages: str, before: str = "") -> list[Json]:
    """The variables of the functions of these modules or packages on the stack, innermost first."""
    found = []
    for frame in _frames():
        module = str(frame.f_globals.get("__name__"))
        if module == before:
            break
        if module in packages or module.partition(".")[0] in packages:
            found.append(frame.f_locals)
    return found


def is_called_by(function: str) -> bool:
    return any(frame.f_code.co_name == function for frame in _frames())


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back
