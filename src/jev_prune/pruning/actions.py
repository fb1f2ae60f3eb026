"""What a tool call did, whatever the host calls its tools.

This is a reading of the call's text, good enough to rank output by. It is no safety check: a
command that it takes for a read may do anything.
"""

import re
from dataclasses import dataclass
from typing import Any, Literal

from jev_prune.model.conversation import Call
from jev_prune.pruning import shell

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
    folder: str = ""
    """Where a command went to run, if it says."""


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
        "agent": "task agent taskoutput waitagent closeagent delegatetask subagent"
        " listagents sessionsspawn sessionssend",
    }
)
_PROGRAMS = _table(
    {
        "read": "cat sed head tail nl bat batcat less more tac awk type Get-Content gc",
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
_CHECKS = frozenset(["test", "pytest", "unittest", "check", "lint", "vet", "build", "typecheck"])
_PATH_KEYS = (
    *("path", "file_path", "filePath", "absolute_path"),
    *("notebook_path", "target_file", "dir_path"),
)
_EVERY_LINE = ("", "^", ".", ".*")
"""A search for one of these prints the file."""

_FILE = re.compile(
    r"[\w@~+./\\:\[\] ${}*-]*"
    r"(?:\.[A-Za-z]\w{0,7}|[a-z]file|README|LICENSE|rules|hints|rules/[\w*-]+|(?<![^/])\*)"
)
# A file that a line of Python or JavaScript prints.
_PRINTED = re.compile(
    r"""(?:print|log)\([\w.()'"]{0,30}?(?:open|Path|FileSync)\(\\?['"]([^'"\\]{1,300})"""
)
_PLACEHOLDER = re.compile(r"\{\}|\$\w*")
_PATCHED = re.compile(r"\*\*\* (?:Update|Add|Delete) File: ((?:[^\n\\]|\\(?!n))+)")
_SCRIPTED = re.compile(
    r"""(?:cmd|command)["']?: ?(["'`])((?:(?!\1)[^\\])*+(?:\\.(?:(?!\1)[^\\])*+)*+)"""
)
_LONGEST_PATH = 300


def action_of(call: Call) -> Action:
    name, arguments = call.name, call.arguments
    if name == "tool_call" and isinstance(arguments, dict):  # OpenClaw's wrapper
        name, arguments = str(arguments.get("id")), arguments.get("args")
    if not isinstance(arguments, dict):
        arguments = {"input": arguments}
    kind = _TOOLS.get(name.rpartition("__")[2].replace("_", "").lower(), "other")
    if kind == "run" or (kind == "other" and "command" in arguments):
        action = _of_shell(_command(arguments), kind)
        action.folder = action.folder or str(arguments.get("workdir") or "")
        return action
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
    found: list[str] = []
    reads_found = False
    folder = ""
    for words in shell.commands_in(command):
        kind, named = _of_words(words)
        paths += named
        if words[0] == "cd":
            folder = words[-1]
        elif kind == "list" or "--files" in words:
            found += _files(named)
        if kind in ("read", "edit"):
            if ">" in words and (written := _files(_paths_in(words[words.index(">") :]))):
                kind, named = "edit", written
            if not (files := _files(named)):
                # A filter, as in `make | tail`, or a reader of what another command finds.
                reads_found |= kind == "read" and any(map(_PLACEHOLDER.fullmatch, words[1:]))
                continue
            (reads if kind == "read" else edits).extend(files)
        kinds.append(kind)
    printed = _files(_PRINTED.findall(command)) if ".read" in command else []
    paths += printed
    if indirect := printed + (found if reads_found else []):
        reads += indirect
        kinds.append("read")
    kind = next(filter(kinds.__contains__, _PRECEDENCE), otherwise)
    return Action(kind, tuple(paths), tuple(reads), command, tuple(edits), folder)


def _of_words(words: list[str]) -> tuple[Kind, list[str]]:
    """What one simple command does, and the paths that it names."""
    program = shell.program_of(words)
    if program == "git":
        words = [word for word in words if word != "--no-pager"]
        words = words[2:] if words[1:2] == ["-C"] else words
        program = "-".join(["git", *words[1:2]])
    kind = _PROGRAMS.get(program) or ("run" if _CHECKS.isdisjoint(words[1:4]) else "test")
    named = _paths_in(words[1:])
    if program == "git-show" and named and ":" in named[0]:
        return "read", [named[0].partition(":")[2]]
    if program in ("sed", "perl") and any(word.startswith(("-i", "-pi", "-0pi")) for word in words):
        return "edit", named
    if kind == "search":
        pattern = next((word for word in words[1:] if not word.startswith("-")), None)
        if pattern in _EVERY_LINE and "-c" not in words and "--files" not in words:
            return "read", named
    return kind, named


def _paths_in(words: list[str]) -> list[str]:
    return [
        word
        for word in words
        if ("." in word or "/" in word or word.endswith(("file", "README", "LICENSE", "*")))
        and word[0] != "-"
        and "|" not in word
        and len(word) < _LONGEST_PATH
    ]


def _files(paths: list[str]) -> list[str]:
    return list(filter(_FILE.fullmatch, paths))
