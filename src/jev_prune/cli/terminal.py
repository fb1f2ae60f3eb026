"""Printing for people. Text from a transcript must never drive the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")

# Control characters but tab and newline, direction overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """`text` with whatever a terminal would act on spelled out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return safe(" ".join(text.split()))


def console(stderr: bool = False) -> "Console":
    """A console that prints strings as they are: style them with `rich.text.Text` or `style=`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def progress(things: Sequence[T], doing: str) -> Iterable[T]:
    """With a bar, on a terminal. Elsewhere rich 13 would print an empty line, even if disabled."""
    from rich.progress import track

    shown_on = console(stderr=True)
    if not shown_on.is_terminal:
        return things
    return track(things, doing, console=shown_on, transient=True)


def note(text: str) -> None:
    """Tell the user something without mixing it into the command's output."""
    print(safe(text), file=sys.stderr)


def exact(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def emit(text: str | Iterable[str]) -> None:
    """Print a command's result: exactly to a file or a pipe, safely to a terminal."""
    pieces = [text] if isinstance(text, str) else text
    if sys.stdout.isatty():
        print(safe("".join(pieces)).removesuffix("\n"))
    else:
        sys.stdout.buffer.writelines(map(exact, pieces))
    sys.stdout.flush()


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return one_line(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
    return one_line(str(error))
