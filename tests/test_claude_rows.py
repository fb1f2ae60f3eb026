import pytest

from jev_prune import formats
from jev_prune.errors import InputError
from jev_prune.model.conversation import Output, Thinking

COUNTDOWN = "<system-reminder>\n<total_tokens>9 tokens left</total_tokens>\n</system-reminder>"
NUDGE = "<system-reminder>\nThe user hasn't heard from you in a while. Speak.\n</system-reminder>"
RULE = "<system-reminder>\nNever touch the ledger.\n</system-reminder>"
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}


def row(role, text="", call=None, result=None):
    uses = [{"tool_use_id": call}] if call and result is None else []
    results = [] if result is None else [{"tool_use_id": call, "text": result}]
    return {"role": role, "text": text, "toolUses": uses, "toolResults": results}


def use(call):
    return {"type": "tool_use", "id": call, "name": "Read", "input": {}}


def text(words):
    return {"type": "text", "text": words}


def read(kind, *messages):
    items = formats.read(list(messages), "claude_rows").items
    return [item for item in items if isinstance(item, kind)]


def two_results(second, *after, rows=()):
    """Parallel calls whose rows are in the order they finished in. The second's row says "two"."""
    results = [
        {"type": "tool_result", "tool_use_id": call, "content": content}
        for call, content in (("a", "one"), ("b", second))
    ]
    return read(
        Output,
        row("assistant", call="a"),
        row("assistant", call="b"),
        row("user", call="b", result="two\n"),
        row("user", call="a", result="one"),
        *rows,
        {"role": "assistant", "content": [use("a"), use("b")]},
        {"role": "user", "content": [*results, *after]},
    )


@pytest.mark.parametrize("shown", ["two\n", f"two\n\n{COUNTDOWN}", [text("two"), text(NUDGE)]])
def test_a_result_has_its_rows_text_and_address(shown):
    outputs = two_results(shown)
    assert [(o.text, o.at, o.pin) for o in outputs] == [("one", (3,), ""), ("two\n", (2,), "")]


@pytest.mark.parametrize(
    "shown",
    [[f"two\n\n{RULE}"], [f"two\n\n{RULE}\n\n{COUNTDOWN}"], ["two", text(RULE)], ["a preview"]],
)
def test_what_no_row_accounts_for_pins_the_whole_batch(shown):
    assert [bool(output.pin) for output in two_results(*shown)] == [True, True]


def test_a_prompt_with_a_row_of_its_own_pins_nothing():
    outputs = two_results("two", text("Go on.\n"), rows=[row("user", "Go on.")])
    assert [output.pin for output in outputs] == ["", ""]


def test_a_result_with_no_row_is_pinned():
    result = {"type": "tool_result", "tool_use_id": "a", "content": "one"}
    [output] = read(Output, {"role": "user", "content": [result]})
    assert output.pin


def test_thinking_is_told_from_a_server_tools_empty_rows():
    server = {"type": "server_tool_use", "id": "s", "name": "advisor", "input": {}}
    found = read(
        Thinking,
        *(row("assistant"), row("assistant", "Ok.")),
        row("user", "More."),
        *(row("assistant"), row("assistant"), row("assistant", "Ok.")),
        {"role": "assistant", "content": [THINKING, text("Ok.")]},
        {"role": "user", "content": [text("More.")]},
        {"role": "assistant", "content": [server, THINKING, text("Ok.")]},
    )
    assert [(thinking.at, thinking.signature) for thinking in found] == [
        ((0,), "signed"),
        ((4,), "signed"),
    ]


@pytest.mark.parametrize("blanks", [0, 2])
def test_thinking_whose_row_is_in_doubt_cannot_be_dropped(blanks):
    rows = [*[row("assistant")] * blanks, row("assistant", call="a")]
    [thinking] = read(Thinking, *rows, {"role": "assistant", "content": [THINKING, use("a")]})
    assert not thinking.signature


def test_a_malformed_row_is_named():
    with pytest.raises(InputError, match="message 2 lacks the field 'text'"):
        read(Output, row("user", "Hello."), {"role": "user"})
