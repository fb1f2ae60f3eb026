"""Request bodies: bounded, possibly compressed, JSON."""

import gzip
import io
import json
import zlib
from typing import Any

from aiohttp import web

from jev_prune.transcripts.streams import zstd

LIMIT = 128 * 2**20
"""The largest request body in bytes, before and after decompression."""


def decompress(raw: bytes, encoding: str, limit: int) -> bytes:
    """Raises `ValueError` if the body is damaged."""
    try:
        data = _decompress(raw, encoding.strip().lower(), limit + 1)
    except (OSError, EOFError, zlib.error, zstd().ZstdError):
        raise ValueError(f"not {encoding}") from None
    if len(data) > limit:
        raise web.HTTPRequestEntityTooLarge(limit, len(data))
    return data


def serialise(body: dict[str, Any], encoding: str) -> bytes:
    """`body`, compressed as the client compressed the original."""
    data = json.dumps(body, separators=(",", ":"), check_circular=False).encode()
    match encoding.strip().lower():
        case "gzip":
            return gzip.compress(data, compresslevel=1, mtime=0)
        case "deflate":
            return zlib.compress(data, level=1)
        case "zstd":
            return bytes(zstd().compress(data))
    return data


def _decompress(raw: bytes, encoding: str, most: int) -> bytes:
    match encoding:
        case "gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(raw)).read(most)
        case "deflate":
            return zlib.decompressobj().decompress(raw, most)
        case "zstd":
            return bytes(zstd().ZstdFile(io.BytesIO(raw)).read(most))
    return raw
