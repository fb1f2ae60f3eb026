"""Recognising text that looks like a credential, by its shape or by the name it is given."""

import re
from collections.abc import Iterator

from jev_prune.model.conversation import Range

MASK = "[masked credential]"

# Group 1 is the credential. Each pattern opens with a literal, which the regex engine finds fast,
# and checks what stands before it afterwards.
_SHAPES = tuple(
    re.compile(pattern)
    for pattern in (
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----"
        r"(?:(?:(?!-----)(?s:.)){1,16000}+-----END [A-Z ]{1,50}-----"
        r"|(?:(?s:.){1,32}?[\w+/=]{32,}+)*+))",
        r"(sk-(?<![A-Za-z0-9]sk-)(?=[\w-]{0,60}[0-9A-Z])[\w-]{20,})",
        r"(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|gsk_[A-Za-z0-9]{40,})",
        r"(A[KS]IA[0-9A-Z]{16}|AIza[\w-]{35})",
        r"(xox[abeprs]-[\w-]{10,})",
        r"(eyJ(?<![\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*)",
        r"(npm_[A-Za-z0-9]{36})",
        r"(hf_[A-Za-z]{34})",
        r"(pypi-Ag[\w-]{50,})",
        r"k_(?<=[sr]k_)(?:live|test)_([A-Za-z0-9]{16,})",
        r"hooks\.slack\.com/services/([\w/]{20,})",
        r"://[^\s:/@'\"]{0,100}:(?![$<{%*])([^\s/@'\"]{3,200})@",
        r"B(?:earer|asic) (?=[\w.~+/=-]{0,80}[0-9=])([\w.~+/=-]{16,})",
    )
)
_NAMES = ("key", "secret", "token", "passw", "pwd", "passphrase", "credential")
_NAME = re.compile(
    r"(?:api|access|secret|private|account|signing|encryption|master|auth)[_-]?key$"
    r"|secret|token$|passw(?:or)?d$|pwd$|passphrase$|credentials?$"
)
_VALUE = re.compile(
    r"""([\w-]{0,20}?)\\?["']?(?:[ \t]{0,9}(?::=|[:=])[ \t]{0,9}|(?P<flag> ))"""
    r"""(?:\\?["'](?P<quoted>[^\s"'\\]{6,})|(?P<bare>[\w+/=.~!@#%^*-]{6,}+)(?![(\[]|::))"""
)
_PLACEHOLDER = re.compile(
    r"[$<{%*\[/.]|your|example|changeme|xxx|redacted|\w+(\.[a-z_]\w*)+$|(u?int|bytes)\d+(array)?$"
)
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


def find(text: str) -> list[Range]:
    """Where the credentials are, in order and not overlapping."""
    spans = [found.span(1) for shape in _SHAPES for found in shape.finditer(text)]
    merged: list[Range] = []
    for start, end in sorted([*spans, *_named(text)]):
        if merged and start <= merged[-1][1]:
            start, earlier_end = merged.pop()
            end = max(end, earlier_end)
        merged.append((start, end))
    return merged


def mask(text: str) -> str:
    return mask_ranges(text, find(text))


def mask_ranges(text: str, ranges: list[Range]) -> str:
    edges = [0, *(edge for span in ranges for edge in span), len(text)]
    return MASK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _named(text: str) -> Iterator[Range]:
    """Values assigned to a name such as `API_KEY` or `--password`, unless they read as code."""
    lowered = text.lower()
    if len(lowered) != len(text):  # A few letters grow when lowered, which would shift offsets.
        lowered = text.translate(_ASCII_LOWER)
    for word in _NAMES:
        at = 0
        while (at := lowered.find(word, at)) >= 0:
            before = lowered[max(0, at - 24) : at]
            at += len(word)
            found = _VALUE.match(lowered, at)
            if found is None:
                continue
            name = re.split(r"[^\w-]", before)[-1] + word + found[1]
            group = "quoted" if found["quoted"] else "bare"
            value = found[group]
            if len(value) > 200:  # Or a long run of names would be read once for each of them.
                at = found.end()
            if not _NAME.search(name) or _PLACEHOLDER.match(value):
                continue
            if found["flag"] and not name.startswith("--"):
                continue
            is_password = word.startswith("p")
            is_literal = group == "quoted" or found[0].startswith(f"{found[1]}={value}")
            if any(map(str.isdigit, value)) or (is_literal and (is_password or len(value) >= 20)):
                yield found.span(group)
                at = found.end()
