"""The simple commands of a shell script, with quotes removed and its own variables filled in.

This is no full parser. It must be quick, since every call of a history is read at each prune, and
it must make what it can of any text, PowerShell and half-escaped JavaScript included.
"""

import re
from collections.abc import Iterator
from itertools import islice

_LONGEST_SCRIPT = 16_000
"""In characters, here-documents aside. The rest is not read."""
_MOST_VALUES = 32
_LONGEST_VALUE = 300
_DEEPEST = 3

_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? ?['"\\]?([A-Za-z_]\w{0,40})""")
_QUOTED = r"""'[^']*+'|"[^"\\]*+(?:\\.[^"\\]*+)*+\""""
_WORD = re.compile(
    rf"""\#[^\n]*+|(?:[^\s'";|&()<>`\\]++|{_QUOTED}|\\[^\n])++|(?<!\\)\n|[;|&()`>]""", re.DOTALL
)
_QUOTE = re.compile(rf"\\.|{_QUOTED}", re.DOTALL)
_ENDS_COMMAND = frozenset(";|&()`\n")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*+)(?:\[[@*]\])?\}?")
_BRACES = re.compile(r"(?<!\$)\{([\w./-]*+(?:,[\w./-]*+)++)\}")
_PREFIXES = frozenset(
    "sudo env time timeout command exec rtk npx bunx export local "
    "if while until do then else ! {".split()
)
_SHELLS = frozenset(["sh", "bash", "zsh", "dash", "ksh", "fish", "pwsh", "powershell", "cmd"])
_SCRIPT_OPTION = re.compile(r"-[a-z]*c|-command|/c", re.IGNORECASE)

_FOUND = "{}"
"""Stands for the files that `xargs` hands to a command, as it does in `find -exec`."""


def commands_in(script: str, depth: int = 0) -> Iterator[list[str]]:
    """The words of each command, the program first. The only operator among them is `>`."""
    variables: dict[str, list[str]] = {}
    for words in _split(_without_here_documents(script)[:_LONGEST_SCRIPT]):
        if variables or any("{" in word for word in words):
            words = [value for word in words for value in _expanded(word, variables)]
        words = _from_program(words, variables)
        if words[:1] == ["for"] and len(words) > 3:
            variables[words[1]] = words[3:]
        elif words:
            yield from _with_inner_commands(words, depth)


def program_of(words: list[str]) -> str:
    return words[0].rpartition("/")[2].removesuffix(".exe")


def _with_inner_commands(words: list[str], depth: int) -> Iterator[list[str]]:
    program = program_of(words)
    scripts: list[str] = []
    if program == "xargs":
        inner = [word for word in words[1:] if word[:1] not in "-0123456789" and word != _FOUND]
        if inner and depth < _DEEPEST:
            yield from _with_inner_commands([*inner, _FOUND], depth + 1)
        return
    if program == "find" and "-exec" in words[:-1] and depth < _DEEPEST:
        at = words.index("-exec")
        yield words[:at]
        yield from _with_inner_commands(words[at + 1 :], depth + 1)
        return
    if program in _SHELLS:
        options = (n for n, word in enumerate(words) if _SCRIPT_OPTION.fullmatch(word))
        scripts = [" ".join(words[n + 1 :]) for n in islice(options, 1)]
    elif program in ("echo", "printf"):
        scripts = [word.partition("$(")[2] for word in words if "$(" in word]
    yield words
    for script in scripts if depth < _DEEPEST else ():
        yield from commands_in(script, depth + 1)


def _without_here_documents(script: str) -> str:
    parts = []
    position = 0
    while opening := _HERE_DOCUMENT.search(script, position):
        body = script.find("\n", opening.end())
        if body < 0:
            break
        parts.append(script[position:body])
        position = _after_line(script, opening[1], body)
    return "".join([*parts, script[position:]])


def _after_line(script: str, word: str, start: int) -> int:
    """The end of the first line from `start` that is just this word, or of the script."""
    while (start := script.find(word, start)) >= 0:
        end = start + len(word)
        if script[start - 1] in "\n\t" and script[end : end + 1] in "\r\n\"'":
            return end
        start = end
    return len(script)


def _split(script: str) -> Iterator[list[str]]:
    words: list[str] = []
    for word in _WORD.findall(script):
        if word in _ENDS_COMMAND:
            if words:
                yield words
                words = []
        elif "'" in word or '"' in word:
            if word[0] != "#":
                words.append(_QUOTE.sub(_unquoted, word))
        elif word[0] != "#":
            words.append(word)
    if words:
        yield words


def _unquoted(quoted: re.Match[str]) -> str:
    if quoted[0].startswith("\\"):
        return quoted[0]
    return quoted[0][1:-1].replace('\\"', '"')


def _from_program(words: list[str], variables: dict[str, list[str]]) -> list[str]:
    """Skips what stands before the program, and notes the assignments among it."""
    for index, word in enumerate(words):
        if assignment := _ASSIGNMENT.match(word):
            variables[assignment[1]] = [assignment[2]]
        elif word and word not in _PREFIXES and word[0] not in "-0123456789":
            return words[index:]
    return []


def _expanded(word: str, variables: dict[str, list[str]]) -> list[str]:
    """A word for each value of its variables and brace lists. Unknown variables stay as written."""
    if ("$" not in word and "{" not in word) or len(word) > _LONGEST_VALUE:
        return [word]
    words = [word]
    for found in _VARIABLE.finditer(word):
        if values := variables.get(found[1]):
            words = _substituted(words, found[0], values)
    if found_list := _BRACES.search(word):
        words = _substituted(words, found_list[0], found_list[1].split(","))
    return words


def _substituted(words: list[str], old: str, values: list[str]) -> list[str]:
    made = (word.replace(old, value, 1)[:_LONGEST_VALUE] for word in words for value in values)
    return list(islice(made, _MOST_VALUES))
