"""Pins, by the reason that each output gets."""

import json

import pytest

from jev_prune.model.conversation import CANNOT_SHORTEN, Call, Conversation, Output, Text
from jev_prune.pruning import pins
from jev_prune.pruning.survey import survey
from jev_prune.settings import Settings

RULES = "Keep every migration reversible.\n" * 20


def reasons(*steps, settings=None):
    items = []
    for name, arguments, text in steps:
        items += [Call("", name, arguments), Output("", text)]
    return reasons_in(items, settings)


def reasons_in(items, settings=None):
    conversation = Conversation([*items, Text("assistant", "Done.")])
    return [each.pin for each in survey(conversation, {}, settings or Settings()).exchanges]


def run(command, text=RULES):
    return "bash", {"command": command}, text


@pytest.mark.parametrize(
    "command",
    [
        'cat "${CODEX_HOME:-$HOME/.codex}"/AGENTS.md',
        'F=docs/CLAUDE.md; head -n 90 "$F"',
        "for f in README.md AGENTS.md; do echo $f; cat $f; done",
        "sh -c \"bash -lc 'nl -ba AGENTS.md' | head\"",
        "cat < AGENTS.md | fold",
        "cat {README,AGENTS}.md",
        "find . -name AGENTS.md -exec cat {} +",
        "git ls-files '*/AGENTS.md' | xargs -n 1 cat",
        'find .. -name CLAUDE.md | while read -r f; do cat "$f"; done',
        "cat $(find . -name AGENTS.md)",
        'echo "$(cat AGENTS.md)"',
        "[ -f AGENTS.md ] && (timeout 5 cat AGENTS.md) # it's short",
        "if test -f AGENTS.md; then \\\n cat AGENTS.md; fi",
        "python - <<'END'\nprint(1)\nEND\ncat AGENTS.md",
        "python3 -c \"print(open('AGENTS.md').read())\"",
        "grep -n '' AGENTS.md",
        "git --no-pager show main:AGENTS.md",
        'powershell.exe -Command "Get-Content -Raw .\\AGENTS.md"',
        "cat .windsurfrules",
        "cat .rules",
        "cat .clinerules/style",
        "cd .cursor/rules && cat *",
        "tail -n +1 .claude/rules/api/*.md",
    ],
)
def test_instructions_are_pinned_however_they_were_read(command):
    assert reasons(run(command)) == [pins.RULES]


@pytest.mark.parametrize(
    "command",
    [
        "git add AGENTS.md && git commit -m 'cat AGENTS.md' | tail -3",
        "wc -l AGENTS.md | head",
        "ls AGENTS.md; cat notes.md",
        "git commit -F - <<END\ncat AGENTS.md\nEND",
        "grep -n tests AGENTS.md",
        "cat src/rules.py",
    ],
)
def test_naming_them_is_not_reading_them(command):
    assert reasons(run(command)) == [""]


@pytest.mark.parametrize(
    "words",
    [
        json.dumps({"status": "approved", "feedback": "Leave the invoices alone."}),
        json.dumps({"ok": True, "user_response": "Leave the invoices alone."}),
        "The user provided the following feedback: leave the invoices alone.",
        f"{RULES}<feedback>\nLeave the invoices alone.\n</feedback>",
        f"{RULES}[OUT-OF-BAND USER MESSAGE] Leave the invoices alone.",
    ],
)
def test_the_users_words_pin_the_result_that_carries_them(words):
    assert reasons(run("make", f"{words}\n{RULES}"))[0] in (pins.RIDER, pins.DECISION)


def test_a_skill_is_the_reason_only_where_there_is_no_other():
    skill = run("cat skills/ship/SKILL.md")
    assert reasons(skill) == reasons(("Skill", {}, RULES)) == [pins.SKILL]
    assert reasons(run("cat skills/ship/SKILL.md AGENTS.md")) == [pins.RULES]
    assert reasons(skill, settings=Settings(pin_paths=("skills",))) == [pins.BY_USER]


def test_a_later_identical_copy_frees_the_earlier():
    read = run("cat AGENTS.md")
    assert reasons(read, read, run("cat AGENTS.md", RULES * 2)) == ["", pins.RULES, pins.RULES]
    assert reasons(read, run("cat copy.md")) == [pins.RULES, ""]
    headed = [run("cat AGENTS.md", f"Chunk ID: {n}\nOutput:\n{RULES}") for n in range(2)]
    assert reasons(*headed) == ["", pins.RULES]


def test_the_same_refusal_of_another_call_is_no_copy():
    refusal = "The user doesn't want to proceed with this tool use."
    assert reasons(run("rm a", refusal), run("rm b", refusal)) == [pins.DECISION] * 2


def test_an_unchanged_stub_pins_the_read_that_it_points_at():
    def read(offset, text=RULES):
        return "Read", {"file_path": "a.py", "offset": offset}, text

    stub = "File unchanged since last read."
    assert reasons(read(1), read(50), read(1, stub)) == [pins.BEHIND_STUB, "", ""]
    assert reasons(read(1), read(50), read(9, stub)) == [pins.BEHIND_STUB, pins.BEHIND_STUB, ""]


def test_only_what_cannot_be_paired_is_pinned():
    call, output = Call("0", "bash", {}), Output("0", RULES)
    assert reasons_in([call, output, call, call, output, output]) == ["", "", ""]
    assert reasons_in([call, call, output, Output("9", RULES)]) == [pins.UNPAIRED] * 2


def test_any_other_reason_outranks_a_shape_that_cannot_be_shortened():
    output = Output("0", RULES, pin=CANNOT_SHORTEN)
    items = [Call("0", "bash", {}), output, Call("0", "Skill", {}), output]
    assert reasons_in(items) == [CANNOT_SHORTEN, pins.SKILL]


def test_an_output_before_the_providers_summary_is_left_alone():
    step = [Call("0", "bash", {}), Output("0", RULES)]
    summary = Text("system", "So far: nothing.", is_compaction=True)
    assert reasons_in([*step, summary, *step]) == [pins.SUMMARISED, ""]
