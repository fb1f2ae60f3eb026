"""What a tool call did, whatever the host calls its tools.

This is a reading of the call's text, good enough to rank output by. It is no safety check: a
command that it takes for a read may do anything.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from jev_prune.model.conversation import Call

Kind = Literal["read", "search", "list", "edit", "test", "diff", "run", "web", "agent", "other"]


@dataclass(slots=True)
class Action:
    kind: Kind
    paths: tuple[str, ...] = ()
    """Every file or folder that the call names."""
    reads: tuple[str, ...] = ()
    """The files whose text the call printed."""
    command: str = ""
    """The shell command, if it ran one."""
    edits: tuple[str, ...] = ()
    """The files that the call changed."""


def _table(names: dict[Kind, str]) -> dict[str, Kind]:
    return {name: kind for kind, words in names.items() for name in words.split()}


# In lower case, without underscores.
_TOOLS = _table(
    {
        "read": "read readfile readtextfile view viewfile openfile notebookread",
        "search": "grep grepfiles searchfiles grepsearch codesearch codebasesearch",
        "list": "ls list glob find listdir listdirectory listfiles",
        "edit": "edit multiedit write writefile editfile createfile patch applypatch notebookedit"
        " strreplace strreplaceeditor strreplacebasededittool",
        "run": "bash shell exec execcommand shellcommand localshell terminal powershell"
        " runcommand runshellcommand writestdin wait process bashoutput",
        "web": "webfetch websearch webextract fetch",
        "agent": "task agent taskoutput waitagent closeagent delegatetask subagent",
    }
)
_PROGRAMS = _table(
    {
        "read": "cat sed head tail nl bat less awk type Get-Content",
        "search": "rg grep egrep ag ack Select-String git-grep",
        "list": "ls find fd tree wc du dir Get-ChildItem git-status git-ls-files",
        "diff": "diff git-diff git-show",
        "test": "pytest jest vitest mocha rspec phpunit tox ctest tsc mypy ruff eslint",
        "web": "curl wget",
        "edit": "tee apply_patch",
    }
)
# A command of several parts counts as the first of these that any part is.
_PRECEDENCE: tuple[Kind, ...] = ("edit", "read", "test", "diff", "search", "list", "web")
_PREFIXES = frozenset(["sudo", "env", "time", "npx", "bunx", "do", "then", "xargs"])
_CHECKS = frozenset(["test", "pytest", "unittest", "check", "lint", "vet", "build", "typecheck"])
_PATH_KEYS = ("path", "file_path", "filePath", "notebook_path", "target_file", "dir_path")

_WORD = re.compile(r"""[^\s'";|&()<>]+|'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*"|\|\||[;|&\n>]""")
_ENDS_COMMAND = frozenset([";", "|", "||", "&", "\n"])
_FILE = re.compile(r"(?!-)[\w@~+./\\:\[\] -]*(?:\.[A-Za-z]\w{0,7}|[a-z]file|README|LICENSE)")
_PATCHED = re.compile(r"\*\*\* (?:Update|Add|Delete) File: ((?:[^\n\\]|\\(?!n))+)")
_SCRIPTED = re.compile(
    r"""(?:cmd|command)["']?: ?(["'`])((?:(?!\1)[^\\])*+(?:\\.(?:(?!\1)[^\\])*+)*+)"""
)
_LONGEST_PATH = 300
_LONGEST_COMMAND = 4000


def action_of(call: Call) -> Action:
    name, arguments = call.name, call.arguments
    if name == "tool_call" and isinstance(arguments, dict):  # OpenClaw's wrapper
        name, arguments = str(arguments.get("id")), arguments.get("args")
    if not isinstance(arguments, dict):
        arguments = {"input": arguments}
    kind = _TOOLS.get(name.rpartition("__")[2].replace("_", "").lower(), "other")
    if kind == "run" or (kind == "other" and "command" in arguments):
        return _of_shell(_command(arguments), kind)
    paths = tuple([path for key in _PATH_KEYS if isinstance(path := arguments.get(key), str)])
    if kind == "edit" and arguments.get("command") == "view":
        kind = "read"
    elif kind == "edit":
        paths = paths or tuple(_PATCHED.findall("\n".join(call.strings())))
        return Action(kind, paths, edits=paths)
    return Action(kind, paths, paths if kind == "read" else ())


def _command(arguments: dict[str, Any]) -> str:
    command = arguments.get("command") or arguments.get("cmd")
    if isinstance(command, list):
        words = list(map(str, command))
        return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else " ".join(words)
    if isinstance(command, str):
        return command
    # Codex's code mode: JavaScript that calls the tools.
    script = arguments.get("input")
    if not isinstance(script, str):
        return ""
    if "*** Begin Patch" in script:
        return script
    commands = "\n".join([found[2] for found in _SCRIPTED.finditer(script)])
    return commands.replace("\\n", "\n").replace('\\"', '"')


def _of_shell(command: str, otherwise: Kind) -> Action:
    if "*** Begin Patch" in command:
        patched = tuple(_PATCHED.findall(command))
        return Action("edit", patched, (), command, patched)
    kinds: list[Kind] = []
    paths: list[str] = []
    reads: list[str] = []
    edits: list[str] = []
    for words in _simple_commands(command):
        program = words[0].rpartition("/")[2]
        if program == "git":
            words = words[2:] if words[1:2] == ["-C"] else words
            program = "-".join(["git", *words[1:2]])
        kind = _PROGRAMS.get(program) or ("run" if _CHECKS.isdisjoint(words[1:4]) else "test")
        named = _paths_in(words[1:])
        if program == "git-show" and named and ":" in named[0]:
            kind, named = "read", [named[0].partition(":")[2]]
        elif program == "sed" and any(word.startswith("-i") for word in words):
            kind = "edit"
        paths += named
        if kind in ("read", "edit"):
            if ">" in words and (written := _files(_paths_in(words[words.index(">") :]))):
                kind, named = "edit", written
            if not (files := _files(named)):
                continue  # a filter, as in `make | tail`
            (reads if kind == "read" else edits).extend(files)
        kinds.append(kind)
    kind = next(filter(kinds.__contains__, _PRECEDENCE), otherwise)
    return Action(kind, tuple(paths), tuple(reads), command, tuple(edits))


def _simple_commands(command: str) -> Iterator[list[str]]:
    """The words of each command, up to the body of the first here-document."""
    before, opening, rest = command[:_LONGEST_COMMAND].partition("<<")
    words: list[str] = []
    for word in [*_WORD.findall(before + opening + rest.partition("\n")[0]), ";"]:
        if word in _ENDS_COMMAND:
            if words:
                yield words
                words = []
        elif words or not (word in _PREFIXES or "=" in word):
            words.append(word)


def _paths_in(words: list[str]) -> list[str]:
    return [
        word.strip("'\"")
        for word in words
        if ("." in word or "/" in word or word.endswith(("file", "README", "LICENSE")))
        and word[0] != "-"
        and "|" not in word
        and len(word) < _LONGEST_PATH
    ]


def _files(paths: list[str]) -> list[str]:
    return list(filter(_FILE.fullmatch, paths))
