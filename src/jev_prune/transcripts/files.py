"""A file or standard input as a stream of JSON values."""

import codecs
import io
import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jev_prune.errors import InputError
from jev_prune.transcripts import streams

_WIDE = re.compile(r"[^\x00-\x7f]+")
_VISIBLE = re.compile(r"\S")
_PREAMBLE = 20
"""How many lines of something else may stand before the first JSON value."""

# No valid text decodes to a lone surrogate, so one can stand for bytes that did not decode. Whether
# they spoil one torn line or the whole file is decided once the line has been parsed.
_UNDECODED = "\udcff"
codecs.register_error("jev-prune", lambda error: (_UNDECODED, getattr(error, "end", 0)))


class NotJson(InputError):
    """Text of some other kind."""


@dataclass(slots=True)
class _Line:
    number: int
    text: str


class JsonFile:
    """JSON Lines, one JSON document, or several indented ones.

    Lines that do not parse are left out and named in `damage`: whether that is acceptable depends
    on what the file turns out to be.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = None if path == "-" else Path(path)
        self.name = "standard input" if path == "-" else str(path)
        self._damaged = 0
        self._first_damaged = 0

    def __iter__(self) -> Iterator[Any]:
        try:
            with streams.opened(self.path, self.name) as raw:
                encoding = json.detect_encoding(raw.peek(4)[:4])
                yield from self._values(_Lines(io.TextIOWrapper(raw, encoding, "jev-prune")))
        except UnicodeError:
            raise self.error("is not UTF-8 or UTF-16 text; save it as UTF-8") from None
        except RecursionError:
            raise self.error("is nested too deeply") from None
        except MemoryError:
            raise self.error("is too large for the memory that is free") from None
        except OSError as error:
            raise self.error(f"cannot be read: {error.strerror or error}") from None

    @property
    def damage(self) -> str:
        """Which lines have been left out so far, or "" for none."""
        if not self._damaged:
            return ""
        more = f" and {self._damaged - 1} more" if self._damaged > 1 else ""
        return f"truncated or invalid JSON at line {self._first_damaged}{more}"

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.name} {cause}")

    def _leave_out(self, number: int) -> None:
        self._first_damaged = self._first_damaged or number
        self._damaged += 1

    def _values(self, lines: "_Lines") -> Iterator[Any]:
        found = False
        while line := lines.take():
            try:
                value = json.loads(line.text)
            except ValueError:
                if not found and "\0" in line.text:
                    raise self.error("is a binary file, not JSON") from None
                if not found and line.text[0] in "{[" and not _records_follow(lines):
                    yield from self._indented(lines.rest_from(line), line.number)
                    return
                self._leave_out(line.number)
                if not found and self._damaged > _PREAMBLE:
                    break
            else:
                _check_decoded(line.text)
                found = True
                del line  # It may be the whole document.
                yield value
        if not found:
            raise NotJson(f"{self.name} is not JSON") if self._damaged else self.error("is empty")

    def _indented(self, text: str, first_line: int) -> Iterator[Any]:
        decoder, end = json.JSONDecoder(), 0
        while start := _VISIBLE.search(text, end):
            try:
                value, end = decoder.raw_decode(text, start.start())
            except json.JSONDecodeError as error:
                line = first_line + error.lineno - 1
                if "\n" in text[error.pos :].rstrip() or not _is_cut_short(error):
                    raise self.error(f"is not valid JSON: {error.msg} (line {line})") from None
                if not end:
                    raise self.error(f"is truncated: its JSON stops at line {line}") from None
                self._leave_out(line)
                return
            except ValueError:
                raise self.error("holds a number with too many digits") from None
            _check_decoded(text, start.start(), end)
            yield value


def _check_decoded(text: str, start: int = 0, end: int | None = None) -> None:
    if text.find(_UNDECODED, start, end) >= 0:
        raise UnicodeError


def _is_cut_short(error: json.JSONDecodeError) -> bool:
    """Whether the text ends inside a string, a word or a number, or where more must follow."""
    rest = error.doc[error.pos : error.pos + 40].strip()
    return error.msg.startswith("Unterminated") or not re.search(r"[\s,:\]}]", rest)


def _records_follow(lines: "_Lines") -> bool:
    """Whether the line just taken is a torn record, and not the opening of a document."""
    second = lines.peek(0)
    try:
        if second is None or not isinstance(json.loads(second.text), dict):
            return False
    except ValueError:
        return False
    third = lines.peek(1)
    return third is None or third.text[0] not in "]},"


class _Lines:
    """A text's lines that are not blank, without their indentation."""

    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text
        self._piece = ""
        self._at = 0
        self._number = 1
        self._peeked: deque[_Line] = deque()

    def take(self) -> _Line | None:
        return self._peeked.popleft() if self._peeked else self._read()

    def peek(self, ahead: int) -> _Line | None:
        while len(self._peeked) <= ahead and (line := self._read()):
            self._peeked.append(line)
        return self._peeked[ahead] if ahead < len(self._peeked) else None

    def rest_from(self, taken: _Line) -> str:
        """A line that was just taken, and all that follows it, with the same line numbers."""
        pieces: list[str] = []
        number = taken.number
        for line in (taken, *self._peeked):
            pieces += "\n" * (line.number - number), _narrowed(line.text)
            number, line.text = line.number, ""
        pieces += "\n" * (self._number - number), _narrowed(self._piece[self._at :])
        while self._advance():
            pieces.append(_narrowed(self._piece))
        return "".join(pieces)

    def _advance(self) -> bool:
        self._piece, self._at = self._text.read(streams.PIECE), 0
        return bool(self._piece)

    def _read(self) -> _Line | None:
        while not (visible := _VISIBLE.search(self._piece, self._at)):
            self._number += self._piece.count("\n", self._at)
            if not self._advance():
                return None
        self._number += self._piece.count("\n", self._at, visible.start())
        self._at = visible.start()
        pieces = []
        while (end := self._piece.find("\n", self._at)) < 0:
            pieces.append(_narrowed(self._piece[self._at :]))
            if not self._advance():
                return _Line(self._number, "".join(pieces))
        last, self._at = self._piece[self._at : end], end
        return _Line(self._number, "".join([*pieces, _narrowed(last)]) if pieces else last)


def _narrowed(piece: str) -> str:
    """With its few wide characters escaped: one emoji makes Python use four bytes for them all."""
    if piece.isascii() or _UNDECODED in piece or len(piece.encode()) > 1.1 * len(piece) + 100:
        return piece
    return _WIDE.sub(lambda wide: json.dumps(wide[0])[1:-1], piece)
