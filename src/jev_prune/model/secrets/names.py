"""Credentials that are given a name, such as `DB_PASS`, `apiKey` or `--password`.

The name says how likely a credential is, the join says whether a value follows, and the value must
then look the part: the vaguer the name or the join, the more it has to look random.
"""

import re
from collections.abc import Iterator
from enum import IntEnum

from jev_prune.model.conversation import Range
from jev_prune.model.secrets.values import is_placeholder, is_random, words_of


class _Hint(IntEnum):
    """What a value must be like, to be taken for a credential."""

    NONE = 0
    RANDOM = 1
    NOT_WORDS = 2
    ANY = 3


_STEM = re.compile(r"key|secret|token|p(?:ass|s?w|sk|at(?![a-z]))|cred|auth|cookie|sess|salt")
_NAME_START = re.compile(r"[A-Za-z0-9_.-]*")
_NAME_END = re.compile(r"[A-Za-z0-9_-]{0,40}")
_KINDS_OF_KEY = ("api ", "access ", "secret ", "license ")
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}

_ENDINGS = {
    _Hint.ANY: re.compile(
        r"(?:passw(?:or)?d|pass ?phrase|passcode|secret|(?:db|store|key|require|ssh|\w )pass"
        r"|\w (?:pwd?|psw)|masterauth"
        r"|(?:api|access|secret|private|account|signing|encryption|master|auth|license) ?key)$"
    ),
    _Hint.NOT_WORDS: re.compile(r"(?:token|\b(?:pass|pwd?|psk|credentials?|creds|authorization))$"),
    _Hint.RANDOM: re.compile(
        r"(?:keys?|secrets?|tokens?|passw(?:or)?ds?|auth|cookie|sess(?:ion)?id|salt)\b"
        r"|\b(?:pass|pw|pwd|pat|credentials?)\b"
    ),
}
# Words that may follow the telling one and change nothing, as in `DB_PASSWORD_PROD`.
_QUALIFIERS = re.compile(
    r"(?: (?:\d+|v|b|prod|production|dev|staging|test|live|local|old|new|value|base|hex|str))+$"
)
# Names of something else: about a credential, or a key that is no secret.
_HARMLESS = re.compile(
    r" (?:ids?|names?|files?|path|dir|ur[li]|type|ref|arn|hash|digest|fingerprint|address|prefix)$"
    r"|\b(?:public|pub|cache|primary|foreign|sort|partition|idempotency|object|row) ?key"
    r"|\b(?:page|next|continuation) token|^(?:old )?pwd$(?#the working folder)"
)

_Q = r"""\\{0,3}["'`]"""
_CLOSE = rf"(?:{_Q})?\]?"
_GAP = r"[ \t]{0,40}+"
# The start of the next line, escaped or not, with the number that a tool may have put there.
_NEXT_LINE = r"(?:\r?\n|\\n)(?:[ \t]{0,9}\d{1,7}(?:[\t→|:]|\\t)|\+)?[ \t]{0,40}+"
_ALONE = r"(?=[^\s:]{1,4000}+(?:[\r\n]|$))"
_IS = r"(?:=>|:=|\?=|\|\|=|<-|===?(?=[ \"'])|=|:(?![:?-]))"
_TYPE = r"(?::[ \t]?[\w&.\[\]<>|?' ]{1,40}?| (?:string|As String|\[\]byte)|\[\w{0,20}\])"
_WRAPPER = r"(?:(?:new )?[\w.:\[\]]{1,30}\((?=\\?[\"']))?(?:[bruL@]|!!str )?"
# A call that looks a credential up is given its name, not its value.
_LOOKUP = re.compile(r"(?i)env|get|fetch|read|load|prompt|input|ask|config|require|var")

# What may stand between a name and its value, and the most that such a join can suggest.
_JOINS = tuple(
    (re.compile(pattern), hint)
    for pattern, hint in (
        # name: Final[str] = "value"
        (rf"{_TYPE} ?= ?(?:{_NEXT_LINE})?{_WRAPPER}(?={_Q})", _Hint.ANY),
        # YAML's name: &anchor value, or name: | and the value on the next line
        (rf":{_GAP}(?:[&!]\w{{1,40}} |(?:[|>][+-]?)?{_NEXT_LINE}(?:- )?{_ALONE})", _Hint.NOT_WORDS),
        # Authorization: Scheme value
        (
            rf"{_CLOSE}{_GAP}(?:{_IS}|,){_GAP}(?:{_Q})?(?i:bearer|basic|token|bot|api-?key|ssws) ",
            _Hint.NOT_WORDS,
        ),
        # name=value, "name": "value", 'name' => 'value', name = Secret("value")
        (
            rf"{_CLOSE}(?:\*\*)?{_GAP}{_IS}(?:\*\* )?{_GAP}(?:\(?{_NEXT_LINE}(?={_Q}))?"
            rf"(?:{_WRAPPER}(?={_Q}))?",
            _Hint.ANY,
        ),
        # - name: NAME, then value: value; key="NAME" value="value"
        (
            rf"(?:{_Q})?(?:,| \{{)?{_GAP}(?:{_NEXT_LINE})?(?:{_Q})?(?:\w{{0,9}}[Vv]alue|default)"
            rf"(?:{_Q})?{_GAP}[:=]{_GAP}",
            _Hint.ANY,
        ),
        # <name>value</name>, and a property list's <key>name</key><string>value</string>
        (
            rf"(?:{_Q})?>(?=[^<\s]{{4,200}}</)|</(?:key|name)>(?:{_NEXT_LINE})?<(?:string|value)>",
            _Hint.ANY,
        ),
        # define("NAME", "value"), env.NAME || "value", ${NAME:-value}
        (rf"(?:{_Q})?, ?(?:default ?= ?)?(?={_Q})", _Hint.NOT_WORDS),
        (rf"{_CLOSE}\)? (?:\|\||\?\?|\?:|or) (?={_Q})|:-", _Hint.ANY),
        # setName("value"), #define NAME "value", PASSWORD 'value', --name value
        (rf"\((?={_Q})|[ \t]{{1,40}}+(?=[^\s|=:])", _Hint.NOT_WORDS),
        # the name is value, | name | value |
        (rf"(?:{_Q})? (?:is:?|to|{_GAP}\|) ", _Hint.NOT_WORDS),
    )
)
_SAMPLE = 200
"""How much of a value is judged. One that passes is masked to its end."""
_OPENING_QUOTE = re.compile(r"""\\{0,3}("{3}(?!")|["'`])""")
_QUOTED = {
    quote: re.compile(rf"""(?:[^{quote}\\\r\n]|\\(?![\\"'n]))*+""") for quote in ('"', "'", "`")
}
_BARE = re.compile(r"""(?:[^\s"'`\\&;,<]|[&;,](?![\w.-]{1,40}[=:]|[\s"'\\&]|$)|<(?!/))*+""")
_CODE = re.compile(
    r"[&*!@:]{0,2}[A-Za-z_$][\w$]*(?:(?:\??\.|::|->)[A-Za-z_$][\w$]*)*(?:!?[(\[<].*|[?!:.)\]}]*)"
)
_TYPES_AND_FLAGS = frozenset(
    "str string bytes bool boolean int number any object text none null nil undefined true false "
    "yes required optional unknown await async new function lambda inherit read write".split()
)
_LINE_END = re.compile(r"[ \t]{0,40}(?:$|[\r\n#]|\\n)")
_COOKIES = re.compile(rf"""{_CLOSE}:? {{1,9}}(?:{_Q})?([\w.-]{{1,60}}=[^\r\n"'\\]{{1,4000}})""")
_COOKIE_VALUE = re.compile(r"=([^;\s]+)")


def find(text: str) -> Iterator[Range]:
    lowered = text.lower()
    if len(lowered) != len(text):  # A few letters grow when lowered, which would shift offsets.
        lowered = text.translate(_ASCII_LOWER)
    at = 0
    while stem := _STEM.search(lowered, at):
        before = text[max(stem.start() - 40, 0) : stem.start()]
        start = stem.start() - _end_of(_NAME_START, before[::-1], 0)
        at = _end_of(_NAME_END, text, stem.end())
        name = text[start:at]
        if before.lower().endswith(_KINDS_OF_KEY):
            name = before.split()[-1] + "_" + name
        if name.lower().endswith("cookie") and (header := _COOKIES.match(text, at)):
            cookies = _COOKIE_VALUE.finditer(text, *header.span(1))
            yield from (one.span(1) for one in cookies if is_random(one[1], 12))
            at = header.end()
        elif name == "PASS" and not text.startswith("=", at):
            continue  # A test's result.
        elif (hint := _hint_of(name)) and (value := _value_after(text, at, name, hint)):
            yield value
            at = value[1]


def _end_of(pattern: re.Pattern[str], text: str, start: int, most: int | None = None) -> int:
    found = pattern.match(text, start, len(text) if most is None else start + most)
    return found.end() if found else start


def _hint_of(name: str) -> _Hint:
    words = _QUALIFIERS.sub("", " ".join(words_of(name)))
    if name in ("Pwd", "pwd"):  # As in a connection string.
        return _Hint.NOT_WORDS
    if _HARMLESS.search(words):
        return _Hint.NONE
    return next((hint for hint, ending in _ENDINGS.items() if ending.search(words)), _Hint.NONE)


def _value_after(text: str, at: int, name: str, hint: _Hint) -> Range | None:
    for pattern, most in _JOINS:
        join = pattern.match(text, at)
        if join is None:
            continue
        likely = min(hint, most)
        if join[0].isspace():
            likely = _after_a_space(text, at, name, hint)
        elif "(" in join[0] and _LOOKUP.search(join[0] if join[0] != "(" else name):
            likely = _Hint.RANDOM
        quote = _OPENING_QUOTE.match(text, join.end())
        start, extent = (quote.end(), _QUOTED[quote[1][0]]) if quote else (join.end(), _BARE)
        end = _end_of(extent, text, start, _SAMPLE)
        value = text[start:end]
        if not quote and not is_random(value, 12) and _CODE.fullmatch(value):
            is_line = bool(_LINE_END.match(text, end))
            if not _is_literal(name, join[0], value, is_line):
                continue
        elif not quote and re.match(r"[\w$.:&]*[(\[<]", value) and not _is_tight(name, join[0]):
            continue
        if join[0] == ":-":  # The default ends with its variable.
            value = value.partition("}")[0]
            return (start, start + len(value)) if _fits(value, likely) else None
        if _fits(value, likely):
            return start, _end_of(extent, text, start)
    return None


def _after_a_space(text: str, at: int, name: str, hint: _Hint) -> _Hint:
    """A space alone joins an option or a setting to its value, but also any two words of prose."""
    if name.startswith("-"):
        return hint
    is_quoted = text[at + 1 : at + 2] in ("'", '"')
    is_setting = name.isupper() or "_" in name or name in ("password", "requirepass", "masterauth")
    if hint == _Hint.ANY and is_quoted and name.isupper():
        return hint
    if hint > _Hint.RANDOM and is_setting:
        return _Hint.NOT_WORDS
    return _Hint.RANDOM if hint > _Hint.RANDOM or name.isupper() else _Hint.NONE


def _is_tight(name: str, join: str) -> bool:
    """`NAME=value` or `--name value`, where no variable could stand without a `$`."""
    return (join == "=" and name.isupper()) or name.startswith("-")


def _is_literal(name: str, join: str, value: str, is_line: bool) -> bool:
    """Whether an unquoted value that could be a variable or a type is meant as it stands."""
    if value.lower() in _TYPES_AND_FLAGS:
        return False
    if _is_tight(name, join) or (join.endswith((">", ":-")) and "=" not in join):
        return True
    if re.search(r"[.(\[<]\w|[(\[]|::|->", value):
        return False
    if re.fullmatch(r"(?i)(?:u?int|[uif]|float|bytes|sha|base|ed|utf)\d+[a-z]*\W*", value):
        return False
    if any(map(str.isdigit, value)) and not _STEM.search(value.lower()):
        return True
    return is_line and value.isalnum() and (value.islower() or value[-1].isdigit())


def _fits(value: str, hint: _Hint) -> bool:
    if hint == _Hint.NONE or len(value) < 4 or is_placeholder(value):
        return False
    if is_random(value):
        return True
    if hint == _Hint.RANDOM or value.lower() in _TYPES_AND_FLAGS:
        return False
    has_digit = any(map(str.isdigit, value))
    if hint == _Hint.NOT_WORDS:
        is_mixed = has_digit and any(map(str.isalpha, value))
        return is_mixed and len(value) >= 6 and " " not in value
    # `ACCESS_TOKEN = "access_token"` and `"password": "Wrong password"` name one, and hold none.
    is_label = not has_digit and _hint_of(value) != _Hint.NONE
    is_sentence = " " in value and not re.fullmatch(r"\w[\w!@#$%&*-]*(?: [a-z\d]\w*){1,7}", value)
    return not is_label and not is_sentence and any(map(str.isalnum, value))
