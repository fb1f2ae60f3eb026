"""A marker as a small picture, for a result that may hold nothing but a screenshot.

The words are drawn for the model, and also stored as a comment, from which they are read back.
"""

import base64
import struct
import zlib
from functools import lru_cache

from jev_prune.formats import media
from jev_prune.model.conversation import Attachment

_SCALE = 3
_LONGEST_LINE = 80
_LONGEST_URL = 20_000
_COMMENT = b"jev-prune\0"
_COMMENT_AT = 41
"""After the signature, the header chunk, and the comment's own length and type."""

_FONT = {
    "abcdefghijklmn": """
        .###. ####. .###. ###.. ##### ##### .###. #...# .###. ..### #...# #.... #...# #...#
        #...# #...# #...# #..#. #.... #.... #...# #...# ..#.. ...#. #..#. #.... ##.## #...#
        #...# #...# #.... #...# #.... #.... #.... #...# ..#.. ...#. #.#.. #.... #.#.# ##..#
        ##### ####. #.... #...# ####. ####. #.### ##### ..#.. ...#. ##... #.... #.#.# #.#.#
        #...# #...# #.... #...# #.... #.... #...# #...# ..#.. ...#. #.#.. #.... #...# #..##
        #...# #...# #...# #..#. #.... #.... #...# #...# ..#.. #..#. #..#. #.... #...# #...#
        #...# ####. .###. ###.. ##### #.... .#### #...# .###. .##.. #...# ##### #...# #...#
    """,
    "opqrstuvwxyz01": """
        .###. ####. .###. ####. .#### ##### #...# #...# #...# #...# #...# ##### .###. ..#..
        #...# #...# #...# #...# #.... ..#.. #...# #...# #...# #...# #...# ....# #...# .##..
        #...# #...# #...# #...# #.... ..#.. #...# #...# #...# .#.#. .#.#. ...#. #..## ..#..
        #...# ####. #...# ####. .###. ..#.. #...# #...# #.#.# ..#.. ..#.. ..#.. #.#.# ..#..
        #...# #.... #.#.# #.#.. ....# ..#.. #...# #...# #.#.# .#.#. ..#.. .#... ##..# ..#..
        #...# #.... #..#. #..#. ....# ..#.. #...# .#.#. #.#.# #...# ..#.. #.... #...# ..#..
        .###. #.... .##.# #...# ####. ..#.. .###. ..#.. .#.#. #...# ..#.. ##### .###. .###.
    """,
    "23456789[]:-": """
        .###. ####. ...#. ##### ..##. ##### .###. .###. .###. .###. ..... .....
        #...# ....# ..##. #.... .#... ....# #...# #...# .#... ...#. ..#.. .....
        ....# ....# .#.#. ####. #.... ...#. #...# #...# .#... ...#. ..... .....
        ...#. .###. #..#. ....# ####. ..#.. .###. .#### .#... ...#. ..... .###.
        ..#.. ....# ##### ....# #...# .#... #...# ....# .#... ...#. ..... .....
        .#... ....# ...#. #...# #...# .#... #...# ...#. .#... ...#. ..#.. .....
        ##### ####. ...#. .###. .###. .#... .###. .##.. .###. .###. ..... .....
    """,
}
_GLYPHS = {
    letter: drawing.split()[column :: len(letters)]
    for letters, drawing in _FONT.items()
    for column, letter in enumerate(letters)
}
_SPACE = ["....."] * 7


@lru_cache(maxsize=1024)
def of(text: str) -> Attachment:
    line = f" {text.lower()[-_LONGEST_LINE:]} "
    glyphs = [_GLYPHS.get(letter, _SPACE) for letter in line]
    drawn = [".".join(glyph[row] for glyph in glyphs) for row in range(len(_SPACE))]
    margin = ["." * len(drawn[0])] * 4
    shades = {ord("#"): "\x00" * _SCALE, ord("."): "\xff" * _SCALE}
    rows = [b"\0" + row.translate(shades).encode("latin-1") for row in margin + drawn + margin]
    header = struct.pack(">IIB4x", len(rows[0]) - 1, len(rows) * _SCALE, 8)  # Eight-bit grey.
    chunks = (
        _chunk(b"IHDR", header),
        _chunk(b"tEXt", _COMMENT + text.encode()),
        _chunk(b"IDAT", zlib.compress(b"".join(row * _SCALE for row in rows))),
        _chunk(b"IEND", b""),
    )
    return Attachment("image/png", media.encoded(b"\x89PNG\r\n\x1a\n" + b"".join(chunks)))


def text_on(url: str) -> str:
    """The words of a picture that `of` made, or "" for any other."""
    if len(url) > _LONGEST_URL:
        return ""
    try:
        png = base64.b64decode(media.from_url(url).data)
    except ValueError:
        return ""
    length = int.from_bytes(png[_COMMENT_AT - 8 : _COMMENT_AT - 4])
    comment = png[_COMMENT_AT : _COMMENT_AT + length]
    return comment[len(_COMMENT) :].decode(errors="replace") if comment.startswith(_COMMENT) else ""


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
