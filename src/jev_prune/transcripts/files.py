"""A file or standard input as a stream of JSON values."""

import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

from jev_prune.errors import InputError

LIMIT = 1 << 30
"""The largest input, after decompression."""

_PIECE = 1 << 20
_WIDE = re.compile(r"[^\x00-\x7f]+")
_VISIBLE = re.compile(r"\S")
_PREAMBLE = 20
"""How many lines of something else may stand before the first JSON value."""


class JsonFile:
    """JSON Lines, one JSON document, or several indented ones.

    Lines that do not parse are left out and listed in `damaged`: whether that is acceptable
    depends on what the file turns out to be.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = None if path == "-" else Path(path)
        self.name = "standard input" if path == "-" else str(path)
        self.damaged: list[int] = []
        self._line = 0
        self._size = 0

    def __iter__(self) -> Iterator[Any]:
        try:
            with ExitStack() as stack:
                yield from self._values(self._open(stack))
        except UnicodeError:
            raise self.error("is not UTF-8 or UTF-16 text; save it as UTF-8") from None
        except RecursionError:
            raise self.error("is nested too deeply") from None
        except OSError as error:
            raise self.error(f"cannot be read: {error.strerror or error}") from None

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.name} {cause}")

    def _open(self, stack: ExitStack) -> TextIO:
        raw: Any = sys.stdin.buffer
        if self.path:
            raw = stack.enter_context(self.path.open("rb"))
            self._limit(self.path.stat().st_size)
            raw = stack.enter_context(self._decompressed(raw, self.path.suffix.lower(), stack))
        elif not hasattr(raw, "peek"):
            raw = io.BufferedReader(raw)
        text = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]))
        stack.callback(text.detach)  # Standard input is not ours to close.
        return text

    def _decompressed(self, raw: Any, suffix: str, stack: ExitStack) -> Any:
        failures: tuple[type[Exception], ...] = (EOFError, zlib.error)
        if suffix == ".gz":
            import gzip

            raw = gzip.GzipFile(fileobj=raw)
        elif suffix == ".xz":
            import lzma

            raw, failures = lzma.LZMAFile(raw), (EOFError, lzma.LZMAError)  # noqa: SIM115
        elif suffix == ".zst":
            import zstandard

            raw, failures = io.BufferedReader(zstandard.open(raw)), (zstandard.ZstdError,)

        def translate(_kind: object, error: BaseException | None, _trace: object) -> None:
            if isinstance(error, failures):
                raise self.error(f"is a truncated or damaged {suffix} archive") from None

        stack.push(translate)
        return raw

    def _limit(self, size: int) -> None:
        if size > LIMIT:
            raise self.error("is larger than the limit of 1 GiB")

    def _take(self, text: TextIO, *, line: bool) -> str:
        """The next line, or all that is left."""
        pieces: list[str] = []
        while True:
            try:
                piece = text.readline(_PIECE) if line else text.read(_PIECE)
            except UnicodeDecodeError as error:
                if not self._line or error.reason not in (
                    "unexpected end of data",
                    "truncated data",
                ):
                    raise
                # The writer stopped in the middle of a character.
                self.damaged.append(self._line + 1)
                return ""
            if "\0" in piece and not self._line:
                raise self.error("is a binary file, not JSON")
            self._size += len(piece)
            self._limit(self._size)
            last = not piece or (line and piece.endswith("\n"))
            # One emoji would make Python hold a whole document at four bytes a character.
            narrow = (last and not pieces) or piece.isascii()
            pieces.append(piece if narrow else _WIDE.sub(lambda m: json.dumps(m[0])[1:-1], piece))
            if last:
                return "".join(pieces)

    def _values(self, text: TextIO) -> Iterator[Any]:
        found = False
        while line := self._take(text, line=True):
            self._line += 1
            if line.isspace():
                continue
            try:
                value = json.loads(line)
            except ValueError:
                if not found and line.lstrip()[0] in "{[":
                    yield from self._indented(line + self._take(text, line=False))
                    return
                self.damaged.append(self._line)
                if not found and len(self.damaged) > _PREAMBLE:
                    break
            else:
                found = True
                del line  # It may be the whole document.
                yield value
            if self.damaged and self.damaged[-1] > self._line:
                break
        if not found:
            raise self.error("is not JSON" if self.damaged else "is empty")

    def _indented(self, text: str) -> Iterator[Any]:
        decoder, end = json.JSONDecoder(), 0
        while start := _VISIBLE.search(text, end):
            try:
                value, end = decoder.raw_decode(text, start.start())
            except json.JSONDecodeError as error:
                line = self._line + error.lineno - 1
                cut = error.msg.startswith("Unterminated") or not _VISIBLE.search(text, error.pos)
                if not cut:
                    raise self.error(f"is not valid JSON: {error.msg} (line {line})") from None
                if not end:
                    raise self.error(f"is truncated: its JSON stops at line {line}") from None
                self.damaged.append(line)
                return
            except ValueError:
                raise self.error("holds a number with too many digits") from None
            yield value
