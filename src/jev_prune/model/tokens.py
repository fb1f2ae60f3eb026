"""Token estimates that need no tokenizer.

Each byte of a text falls in one of 16 classes, and each pair of classes has a cost, fitted for
each family of tokenizers. A pair shows where words, numbers and runs of spaces begin and end,
which is what tells prose from code from base64. Every pass over the text runs in C.
"""

import binascii
import io
import json
import re
import string
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from zlib import adler32

from jev_prune.model import facts, thinking
from jev_prune.model.conversation import (
    Attachment,
    Call,
    Item,
    Output,
    Text,
    Thinking,
    last_compaction,
)

UNIT = 64
"""Costs are in 64ths of a token, so that each fits a byte."""

_CLASSES = (
    b"aeiou",
    b"bcdfghlmnprsty",
    b"jkqvwxz",
    string.ascii_uppercase.encode(),
    string.digits.encode(),
    b" ",
    b"\n",
    b"_./-",
    b"()[]{}\"',:;",
    b"!#$%&*+<=>?@\\^`|~",
    bytes(range(0x80, 0xC0)),  # The rest of a multi-byte character
    bytes(range(0xC0, 0xE0)),  # Accents, Greek, Cyrillic, Hebrew, Arabic
    bytes(range(0xE0, 0xE3)),  # Indic scripts, Thai, arrows and box drawing
    bytes(range(0xE3, 0xF0)),  # Chinese, Japanese, Korean
    bytes(range(0xF0, 0x100)),  # Emoji
    bytes(range(0x80)),  # Tabs and control characters
)
_AS_HEX = bytes(
    next(
        digit
        for digit, members in zip(b"0123456789abcdef", _CLASSES, strict=True)
        if byte in members
    )
    for byte in range(256)
)

_WORTH_REMEMBERING = 64
_MOST_REMEMBERED = 20_000
_REMEMBERED: dict[int, int] = {}

_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")

# Pixels for each token, and the most tokens that an image costs once it is scaled down.
_IMAGES = {"openai": (850, 3000), "claude": (750, 1600), "claude-4.7": (750, 4800)}
_PAGE_TOKENS = 2500
_PAGE_BYTES = 30_000
# Sound costs about 32 tokens a second, and a second of MP3 is about 16 kB. Video is much alike.
_RECORDED_BYTES = 500
_UNSEEN_RECORDING = 2000
# What the provider wraps around a call, and around a result.
_FRAMES = {"openai": (8, 8), "claude": (45, 15), "claude-4.7": (45, 15)}


@lru_cache(maxsize=64)
def family(model: str) -> str:
    """Unknown models get the middle one of the three tokenizers."""
    known = facts.of(model)
    if known.maker == "openai" or "gpt-oss" in model.lower():
        return "openai"
    return "claude-4.7" if known.maker == "anthropic" and known.version >= (4, 7) else "claude"


@cache
def _tables() -> dict[str, bytes]:
    rows = json.loads(Path(__file__).with_name("token_costs.json").read_bytes())
    return {name: bytes.fromhex("".join(table)) for name, table in rows.items()}


@lru_cache(maxsize=64)
def _costs(model: str) -> bytes:
    return _tables()[family(model)]


def pairs(text: str) -> bytes:
    """One byte for each two of the text's, holding their classes."""
    classes = text.encode("utf-8", "surrogatepass").translate(_AS_HEX)
    return binascii.a2b_hex(classes + b"5" if len(classes) & 1 else classes)


def of_text(text: str, model: str = "") -> int:
    """Each request repeats the last, so long texts are remembered. A hash keeps none alive."""
    if len(text) < _WORTH_REMEMBERING:
        return _estimated(text, model)
    key = hash((text, model))
    if (known := _REMEMBERED.get(key)) is None:
        if len(_REMEMBERED) >= _MOST_REMEMBERED:
            _REMEMBERED.clear()
        known = _REMEMBERED[key] = _estimated(text, model)
    return known


def _estimated(text: str, model: str) -> int:
    costs = pairs(text).translate(_costs(model))
    # The low half of a checksum is the sum of up to 256 bytes, ten times as fast as `sum`.
    total = adler32(costs[:256], 0) & 0xFFFF
    for start in range(256, len(costs), 256):
        total += adler32(costs[start : start + 256], 0) & 0xFFFF
    return total // UNIT + 1 if text else 0


def of_attachment(attachment: Attachment, model: str = "") -> int:
    size = len(attachment.data) * 3 // 4
    if attachment.media_type.startswith("text/"):
        return size // 3
    if attachment.media_type.startswith(("audio/", "video/")):
        return _UNSEEN_RECORDING if attachment.is_link else size // _RECORDED_BYTES + 1
    if attachment.media_type == "application/pdf":
        # Pages are hidden in a PDF that compresses its objects.
        pages = len(_PDF_PAGE.findall(_decoded(attachment.data))) or size // _PAGE_BYTES + 1
        return pages * _PAGE_TOKENS
    pixels_each, most = _IMAGES[family(model)]
    pixels = _pixels(attachment.data[:131_072])
    return min(pixels // pixels_each + 10, most) if pixels else most


def _decoded(data: str) -> bytes:
    try:
        return binascii.a2b_base64(data)
    except ValueError:
        return b""


def _pixels(head: str) -> int:
    import imagesize  # type: ignore[import-untyped]

    width, height = imagesize.get(io.BytesIO(_decoded(head)))
    return int(width * height) if width > 0 and height > 0 else 0


def framing(item: Item, model: str = "") -> int:
    """What the provider puts around an item."""
    if isinstance(item, Call):
        names = len(item.arguments) if isinstance(item.arguments, dict) else 0
        return _FRAMES[family(model)][0] + 4 * names
    if isinstance(item, Output):
        return _FRAMES[family(model)][1]
    return 4 if isinstance(item, Text) else 0


def of_item(item: Item, model: str = "") -> int:
    """An item's text and attachments, and the framing that the provider puts around it."""
    if isinstance(item, Output | Text):
        total = of_text(item.text, model)
        for attachment in item.attachments:
            total += of_attachment(attachment, model)
        if item.opaque:
            total += _of_sealed(item.opaque)
        return total + framing(item, model)
    if isinstance(item, Call):
        arguments = item.arguments
        names = arguments if isinstance(arguments, dict) else ()
        text = "\n".join([item.name, *map(str, names), *item.strings()])
        return of_text(text, model) + framing(item, model)
    if isinstance(item, Thinking):
        # The text may be only a summary.
        return max(of_text(item.text, model), _of_sealed(item.opaque))
    return 0


def _of_sealed(length: int) -> int:
    """The encrypted form holds the whole text, in base64, after a header."""
    return max(0, (length - 200) // 4)


def of_items(items: Sequence[Item], model: str = "") -> list[int]:
    """The room that each item takes in a request, which is none if the server passes it over."""
    summary = last_compaction(items)
    first_thought = thinking.fills_window_from(items, model)
    # OpenAI's compaction hands back the user's messages, to be sent before its summary.
    outlast_summary = ("system",) if facts.of(model).maker == "anthropic" else ("system", "user")

    def is_read(position: int, item: Item) -> bool:
        if isinstance(item, Thinking):
            return position >= first_thought
        if position >= summary:
            return True
        return isinstance(item, Text) and item.kind in outlast_summary and not item.is_compaction

    return [of_item(item, model) if is_read(at, item) else 0 for at, item in enumerate(items)]
