"""Whether a value reads as a credential, or as code, a label or a placeholder."""

import re

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SPEAKABLE = re.compile(r"(?i)(?=.*[aeiouy])(?!.*(?:[^aeiouy]{5}|q[^ul]|[jz][^aeiouyz]))[a-z]{3,}")
_PLACEHOLDER = re.compile(
    r"\$(?:[{(]|[a-z_]+\d?\b[\w.:>/-]*$|[A-Z_][A-Z_\d]*(?:$|[:/.,)}])|\d$)|[%#]\{|%[sd(]|%\w+%|\.*$"
    r"|[<{\[(]+[\w .:/|'-]*(?:[>}\]),]|$)"
    r"|~?\.{0,2}/[a-z_.-]+(?:/|$)|\w+://|\d{4}-\d\d-\d\d|.*(?:\.\.\.|…|\*\*\*|\$\{|\{\{)"
    r"|(?i:your|.*(?:example|change[_-]?me|placeholder|xxxx|redacted))"
)


def words_of(name: str) -> list[str]:
    """`apiKey`, `API_KEY` and `api-key` are the same two words."""
    return [word.lower() for word in _WORD.findall(name)]


def is_placeholder(value: str) -> bool:
    """A variable, a path, a template or a blank to fill in."""
    return bool(_PLACEHOLDER.match(value))


def is_random(value: str, least: int = 16) -> bool:
    """Whether it is long, and not mostly made of words."""
    if len(value) < least or " " in value or not value.isascii():
        return False
    pieces = _WORD.findall(value[:64])
    spoken = sum(len(piece) for piece in pieces if _SPEAKABLE.fullmatch(piece))
    length = sum(map(len, pieces))
    is_choppy = length < 3 * len(pieces) or sum(map(str.isdigit, pieces)) >= 4
    return any(map(str.isalpha, pieces)) and (is_choppy or spoken < length / 2)
