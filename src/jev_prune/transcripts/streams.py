"""A file or standard input as bytes: decompressed, and no more of them than the limit."""

import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from jev_prune.errors import InputError

LIMIT = 1 << 30
"""The largest input in bytes, after decompression."""

PIECE = 1 << 20
_MEASURED_FROM = 32 << 20
"""An archive that unpacks to more is measured first, as that is much quicker than parsing it."""


def zstd() -> ModuleType:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


@contextmanager
def opened(path: Path | None, name: str) -> Iterator[io.BufferedReader]:
    """With no path, standard input, which stays open."""
    if path is None:
        yield io.BufferedReader(_Limited(sys.stdin.buffer, name), PIECE)
        return
    _check_size(path.stat().st_size, name)
    with _unpacked(path, name) as stream:
        is_archive = path.is_file() and not isinstance(stream, io.BufferedReader)
        yield io.BufferedReader(_Limited(stream, name, path if is_archive else None), PIECE)


class _Limited(io.RawIOBase):
    def __init__(self, stream: Any, name: str, unmeasured: Path | None = None) -> None:
        self._stream, self._name, self._unmeasured = stream, name, unmeasured
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        self._size += count
        _check_size(self._size, self._name)
        if self._unmeasured and self._size > _MEASURED_FROM:
            _measure(self._unmeasured, self._name)
            self._unmeasured = None
        return count


def _measure(archive: Path, name: str) -> None:
    with _unpacked(archive, name) as stream:
        _check_size(stream.seek(LIMIT + 1), name)  # Seeking stops at the end.


def _check_size(size: int, name: str) -> None:
    if size > LIMIT:
        raise InputError(f"{name} is larger than the limit of 1 GiB")


@contextmanager
def _unpacked(path: Path, name: str) -> Iterator[Any]:
    suffix = path.suffix.lower()
    stream: Any
    failures: tuple[type[Exception], ...]
    if suffix == ".gz":
        import gzip

        stream, failures = gzip.GzipFile(path), (EOFError, zlib.error, gzip.BadGzipFile)
    elif suffix == ".xz":
        import lzma

        stream, failures = lzma.LZMAFile(path), (EOFError, lzma.LZMAError)  # noqa: SIM115
    elif suffix == ".zst":
        stream, failures = zstd().ZstdFile(path), (EOFError, zstd().ZstdError)
    else:
        stream, failures = path.open("rb"), ()
    try:
        with stream:
            yield stream
    except failures:
        raise InputError(f"{name} is a truncated or damaged {suffix} archive") from None
