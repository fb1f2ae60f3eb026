"""How each host writes into an output that a call failed, exited or runs on, or is untrusted.

A host's new wording goes here and nowhere else.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from jev_prune.model.conversation import Output, Range
from jev_prune.pruning.actions import Action

_EDGE = 700
"""A host's own lines stand within this many characters of an output's start or end."""
_LONGEST_HEADER = 20_000
_LONGEST_FIELD = 400


def _lines(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"^(?:{pattern})" for pattern in patterns), re.MULTILINE)


# A group's name says what its line means: `exit`, `running` or `failed`, with a number to tell
# them apart. A line that matches without a group is kept, and decides nothing.
_CODE = r"-?\d{1,10}"
_CODEX_OPENINGS = ("Chunk ID: ", "Command: ", "Wall time", "Exit code: ", "Script ")
_CODEX_HEADER = _lines(
    rf"(?:Process exited with code|Exit code:) (?P<exit1>{_CODE})",
    r"(?P<running1>(?:Process|Script) running with (?:session|cell) ID)",
    r"(?P<failed1>Script (?:failed|terminated))",
    r"Script completed",
)
# In Codex's code mode a script prints its commands' results, any number of them.
_CODEX_SCRIPT = re.compile(rf'"exit_code": ?(?P<exit1>{_CODE})|(?P<running1>"session_id": ?\d+)')
_AT_START = _lines(
    # Claude Code
    rf"\A(?:Error: )?Exit code:? (?P<exit1>{_CODE})",
    rf"<exit_code>(?P<exit2>{_CODE})</exit_code>",
    r"(?P<failed1>\A<tool_use_error>|<status>(?:failed|killed)</status>)",
    r"(?P<running1><status>running</status>|Async agent launched|Spawned successfully"
    r"|Monitor started \(|Workflow launched in background)",
    r"<(?:task_id|status)>|Output too large \(|agent_?[iI]d: ",
    # Claude Code and OpenCode
    r"(?P<running2>Command [^\n]{0,100}?(?:in|to the|was manually) background[^\n]{0,30}?ID: )",
    # OpenCode
    r'<(?:task|subagent) [^\n>]{0,200}?state="(?:(?P<running3>running)|(?P<failed2>error))"',
    r"<(?:task|subagent) |task_id: ",
    # OpenClaw
    r"(?P<running4>Command still running \(session )",
    # Codex, and formats that have no flag for an error
    r"(?P<failed3>\A(?:Error(?::| executing)|\w+ (?:verification )?failed(?::| for )|aborted\b))",
)
_AT_END = _lines(
    # Pi, OpenCode and OpenClaw
    rf"[(\[]?(?:(?:Command|Process) e|E)xited with code (?P<exit1>{_CODE})[.)\]]*\s*\Z",
    r"(?P<failed1>[(\[]?(?:Command (?:timed out|aborted)|Killed by |Process exited with signal))",
    r"(?P<failed2>(?:bash|shell) tool terminated command|User aborted the command)",
    r"(?P<running1>Process still running\.|Command moved to the background)",
    r"Process stopped by request|\(?(?:Command|Process) exited with ",
    # Claude Code
    r"(?P<running2>Command [^\n]{0,100}?(?:in|to the) background[^\n]{0,30}?ID: )",
    r"agentId: |\[Request interrupted|<error>",
    # What an agent's own script echoes
    r"[^\n]{0,24}?(?:[Ee]xit|EXIT)(?:[ _]?(?:code|CODE|status))?(?:[=:] ?| )\d{1,3}\W{0,6}$",
    r"SESSION_ID=\d",
)
_END_HINTS = ("xit", "XIT", "ommand", "Process ", "Killed", "agentId", "[Request", "<error", "_ID=")

# Hermes and OpenClaw answer in a JSON object, as do Codex's patches and many MCP servers.
_EXIT_FIELDS = frozenset(["exit_code", "exitCode", "returncode"])
_HANDLE_FIELDS = frozenset(["session_id", "sessionId", "pid", "runId", "childSessionKey"])
_FIELDS = {*_EXIT_FIELDS, *_HANDLE_FIELDS, "status", "success", "error", "approval", "metadata"}
_FAILED = ("error", "failed", "timeout", "blocked", "killed", "interrupted", "forbidden")
_RUNNING = ("running", "accepted", "dispatched")
_KEY = re.compile(r'\s*+[{,]\s*+("([^"\\]{0,100})"\s*+:\s*+)')
_DECODER = json.JSONDecoder()

# Hermes's <untrusted_tool_result>, OpenClaw's <<<EXTERNAL_UNTRUSTED_CONTENT>>>, and their like.
_WRAPPER = re.compile(
    r"<{1,3}(?=[^<>\n]{0,200}?untrusted)(?P<name>/?[\w:-]+)[^<>\n]{0,400}>{1,3}"
    r"|\b(?:begin|start|end)(?: of)?[ _](?:\w{1,20}[ _])?untrusted\w*",
    re.IGNORECASE,
)
# Inside a JSON string its newlines are escaped.
_NEXT_LINE = re.compile(r"(?:\r?\n|\\n)([^\n\\]*+)")
_WARNING = re.compile(r"untrusted|instructions|^Source: ", re.IGNORECASE)
_WARNING_BEFORE = "SECURITY NOTICE"
_LONGEST_WARNING = 1500

# A sub-agent's report inside JSON: Codex's and Hermes's.
_REPORT_FIELD = re.compile(r'"(?:completed|summary|reply)": ?"([^"\\]*+(?:\\.[^"\\]*+)*+)"')
_REPORT_START = re.compile(r"^<(?:output|task_result|subagent [^\n>]*)>\n", re.MULTILINE)
_REPORT_END = re.compile(r"\n(?:agentId: |<usage>|</(?:output|task_result|subagent)>)")


@dataclass(slots=True)
class Status:
    """What a host says of how a call ended."""

    has_failed: bool
    is_running: bool = False
    exit_code: int = 0
    """The first that is not 0."""
    body: int = 0
    """Where the tool's own text starts, after a header of the host's."""
    lines: list[Range] = field(default_factory=list)
    """Words that say it, which make sense only with the rest of their line."""
    fields: list[Range] = field(default_factory=list)
    """JSON fields that say it, which can stand alone."""

    def note(self, found: re.Match[str]) -> None:
        meaning = (found.lastgroup or "").rstrip("0123456789")
        if meaning == "exit":
            self.exit_code = self.exit_code or int(found[found.lastgroup or 0])
        self.is_running |= meaning == "running"
        self.has_failed |= meaning == "failed"


def status_of(action: Action, output: Output) -> Status:
    text = output.text
    status = Status(output.is_error)
    if action.kind == "read" and not action.command:
        # A file's text says nothing of the call that read it.
        if text.startswith(('{"error"', "<tool_use_error>")):
            status.has_failed = True
        return status
    tail = max(len(text) - _EDGE, 0)
    if text.startswith(_CODEX_OPENINGS) and (end := text.find("\nOutput:", 0, _LONGEST_HEADER)) > 0:
        _read_codex(text, end + len("\nOutput:"), status)
    elif not _read_json(text, action, status):
        _read_lines(_AT_START.finditer(text, 0, _EDGE), status)
    if any(hint in text[tail:] for hint in _END_HINTS):
        endings = _AT_END.finditer(text, tail)
        if status.body:
            status.lines += [found.span() for found in endings]
        else:
            _read_lines(endings, status)
    return status


def _read_lines(matches: Iterator[re.Match[str]], status: Status) -> None:
    for found in matches:
        status.note(found)
        status.lines.append(found.span())


def _read_codex(text: str, body: int, status: Status) -> None:
    status.body = body
    _read_lines(_CODEX_HEADER.finditer(text, 0, body), status)
    if text.startswith("Script "):
        for found in _CODEX_SCRIPT.finditer(text, body):
            status.note(found)
            status.fields.append(found.span())


def _read_json(text: str, action: Action, status: Status) -> bool:
    """Whether the text is a host's object, rather than one that a command printed."""
    fields = {key: (value, place) for key, value, place in _top_fields(text)}
    if not fields or (action.command and fields.keys().isdisjoint(["output", "stdout", "error"])):
        return False
    for key, (value, (start, end)) in fields.items():
        if key not in _FIELDS or value is None or value == "":
            continue
        if isinstance(value, dict) and key != "error":
            value = value.get("exit_code")
            if value is None:
                continue
            key = "exit_code"
        status.fields.append((start, min(end, start + _LONGEST_FIELD)))
        if key in _EXIT_FIELDS and isinstance(value, int) and abs(value) < 2**32:
            status.exit_code = status.exit_code or int(value)
        elif key == "status":
            status.has_failed |= value in _FAILED
            status.is_running |= value in _RUNNING
        elif (key == "error" and value) or (key == "success" and value is False):
            status.has_failed = True
    status.is_running |= text.startswith('{"output": "Background process started"')
    return True


def _top_fields(text: str) -> Iterator[tuple[str, Any, Range]]:
    """As far as the object is sound: hosts cut long ones short, and append notes."""
    # Hermes puts its wrapper and a warning around the object.
    position = text.find("\n\n") + 1 if text.startswith("<untrusted_tool_result") else 0
    if not text.startswith(("{", "\n{"), position):
        return
    while key := _KEY.match(text, position):
        try:
            value, position = _DECODER.raw_decode(text, key.end())
        except (ValueError, RecursionError):
            return
        yield key[2], value, (key.start(1), position)


def wrappers_in(text: str) -> list[Range]:
    """The tags that mark text as untrusted, with the warnings that go with them."""
    if "ntrusted" not in text and "NTRUSTED" not in text:
        return []
    ranges: list[Range] = []
    names = set()
    for tag in _WRAPPER.finditer(text):
        start, end = tag.span()
        if not ranges:
            notice = text.find(_WARNING_BEFORE, max(start - _LONGEST_WARNING, 0), start)
            start = notice if notice >= 0 else start
        following = _NEXT_LINE.match(text, end, end + _LONGEST_WARNING)
        if following and _WARNING.search(following[1]):
            end = following.end()
        ranges.append((start, end))
        names.add(tag["name"])
    # Where only an attribute says it, the closing tag does not.
    for closing in re.finditer(r"</([\w:-]{1,60})>", text):
        if closing[1] in names:
            ranges.append(closing.span())
    return ranges


def reports_in(text: str, status: Status) -> list[Range]:
    """What sub-agents wrote, in the output of a tool that starts or awaits them."""
    if text.startswith("{") and (found := [each.span(1) for each in _REPORT_FIELD.finditer(text)]):
        return found
    if status.is_running or text.find("<task_type>local_bash", 0, _EDGE) >= 0:
        return []
    opening = _REPORT_START.search(text, 0, _EDGE)
    start = opening.end() if opening else status.body
    closing = _REPORT_END.search(text, max(len(text) - _EDGE, start))
    return [(start, closing.start() if closing else len(text))]
