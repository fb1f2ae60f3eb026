import pytest
from hypothesis import given
from hypothesis import strategies as st

from jev_prune.model.conversation import Call
from jev_prune.pruning.actions import action_of

PATCH = (
    "*** Begin Patch\n*** Update File: src/a.py\n@@\n-x\n+y\n*** Add File: b.md\n+z\n*** End Patch"
)


def action(name, arguments):
    return action_of(Call("1", name, arguments))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Read", {"file_path": "src/a.py"}),
        ("read", {"filePath": "src/a.py", "offset": 3}),
        ("read_file", {"path": "src/a.py"}),
        ("mcp__files__read_text_file", {"path": "src/a.py"}),
        ("str_replace_based_edit_tool", {"command": "view", "path": "src/a.py"}),
        ("tool_call", {"id": "read", "args": {"path": "src/a.py"}}),
        ("Bash", {"command": "cd app && nl -ba src/a.py | sed -n '1,80p'"}),
        ("terminal", {"command": 'LANG=C cat "src/a.py" 2>/dev/null'}),
        ("exec_command", {"cmd": "git -C app show main:src/a.py"}),
        ("shell", {"command": ["bash", "-lc", "head -n 40 src/a.py"]}),
        ("exec", "text(await tools.exec_command({cmd: \"sed -n '1,9p' src/a.py\"}))"),
        ("exec", {"input": 'await tools.exec_command({"cmd":"pwd\\ncat \\"src/a.py\\""})'}),
    ],
)
def test_every_hosts_way_to_read_a_file(name, arguments):
    found = action(name, arguments)
    assert (found.kind, found.reads, found.edits) == ("read", ("src/a.py",), ())


@pytest.mark.parametrize(
    ("name", "arguments", "edits"),
    [
        ("Edit", {"file_path": "src/a.py", "old_string": "x"}, ("src/a.py",)),
        ("patch", {"mode": "replace", "path": "src/a.py"}, ("src/a.py",)),
        ("apply_patch", PATCH, ("src/a.py", "b.md")),
        ("apply_patch", {"patchText": PATCH}, ("src/a.py", "b.md")),
        ("exec", f"tools.apply_patch({PATCH!r})", ("src/a.py", "b.md")),
        ("bash", {"command": "sed -i 's/x/y/' src/a.py"}, ("src/a.py",)),
        ("bash", {"command": "cat > src/a.py <<'END'\ncat AGENTS.md\nEND"}, ("src/a.py",)),
    ],
)
def test_edits(name, arguments, edits):
    found = action(name, arguments)
    assert (found.kind, found.edits, found.reads) == ("edit", edits, ())


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("rg -n 'cat a.py|x' src", "search"),
        ("git diff --stat", "diff"),
        ("ls -la | head", "list"),
        ("go test ./... 2>&1 | tail -20", "test"),
        ("npm run lint", "test"),
        ("python -m pytest -q", "test"),
        ("git commit -m 'cat a.py; more'", "run"),
    ],
)
def test_commands_that_read_no_file(command, kind):
    found = action("bash", {"command": command})
    assert (found.kind, found.reads, found.command) == (kind, (), command)


_WORDS = st.sampled_from([*"git -C show sed cat > << | ; ' \" a.py : x=1 cmd:".split(), "\n"])
_VALUES = st.recursive(
    st.none() | st.integers() | st.lists(_WORDS).map(" ".join),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["command", "cmd", "input", "path", "id", "args"]), inner)
    ),
)


@given(st.sampled_from(["bash", "exec", "read", "edit", "tool_call", ""]), _VALUES)
def test_any_arguments_give_an_action(name, arguments):
    found = action(name, arguments)
    assert {*found.reads, *found.edits} <= set(found.paths)
    assert all(isinstance(text, str) for text in (*found.paths, found.command))
