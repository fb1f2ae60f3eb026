"""A transcript folded to the size of a first message."""

import json
import re

import pytest
from markdown_it import MarkdownIt

import jev_prune
from jev_prune.model import tokens
from tests.builders import source

KEY = "Zq4tH8wnB3xK7pLd2Rv9"


def says(role, text):
    return {"role": role, "content": text}


def step(key, tool, output, **arguments):
    call = {
        "id": key,
        "type": "function",
        "function": {"name": tool, "arguments": json.dumps(arguments)},
    }
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": key, "content": output},
    ]


def session(*early, turns=30):
    messages = [
        says("system", "You are the old host. Ask before deleting."),
        says("user", "Start."),
    ]
    messages += [message for each in early for message in each]
    for n in range(turns):
        messages.append(says("user", f"Request {n}: keep rule {n}."))
        messages += step(f"r{n}", "Read", source(f"old{n}"), file_path=f"src/old{n}.py")
        messages += step(
            f"w{n}", "Write", "Done", file_path=f"src/new{n}.py", content=source(f"new{n}")
        )
        messages.append(says("assistant", f"Finished request {n}."))
    return messages


@pytest.fixture
def handoff(cli, saved):
    def run(messages, *options):
        status, out, err = cli("handoff", saved(messages), "--goal", "Carry on", *options)
        assert status == 0, err
        return out

    return run


def sections(markdown):
    """The quoted text under each of the handoff's own headings."""
    found, parsed = {}, MarkdownIt().parse(markdown)
    for token, following in zip(parsed, [*parsed[1:], None], strict=True):
        if token.type == "heading_open" and token.tag == "h2":
            quoted = found[following.content] = []
        elif token.type == "fence":
            quoted.append(token.content.removesuffix("\n"))
    return found


@pytest.mark.parametrize(("options", "size"), [([], 20_000), (["--target-tokens", "6k"], 6000)])
def test_a_long_session_fits_and_leads_with_what_matters(handoff, options, size):
    markdown = handoff(session(), *options)
    assert 0.7 * size < tokens.of_text(markdown, "") <= size
    found = sections(markdown)
    assert list(found) == [
        "Goal",
        "The user's messages",
        "Files changed",
        "Where the work stood",
        "Record",
    ]
    assert found["The user's messages"] == [
        "Start.",
        *(f"Request {n}: keep rule {n}." for n in range(30)),
    ]
    assert set(found["Files changed"][0].split()) == {f"src/new{n}.py" for n in range(30)}
    assert found["Where the work stood"] == ["Finished request 29."]
    assert "old host" not in markdown and "not met" not in markdown


def test_every_step_is_shown_or_can_be_recalled(handoff, cli):
    markdown = handoff(session(), "--target-tokens", "4000")
    texts, waiting = {"": markdown}, [markdown]
    while waiting:
        for key in re.findall(r"recall ([a-z2-7]{13})", waiting.pop()):
            if key not in texts:
                texts[key] = cli("recall", key)[1]
                waiting.append(texts[key])
    for name in (f"{age}{n}" for age in ("old", "new") for n in range(30)):
        assert any(source(name) in text for text in texts.values())


def test_json_keeps_its_keys_and_decides_on_every_block(handoff):
    made = json.loads(handoff(session(), "--json"))
    assert list(made) == "goal policy source blocks decisions notes scoring measurements".split()
    assert [decision["id"] for decision in made["decisions"]] == [f"b{n}" for n in range(1, 183)]
    quoted = {block["id"] for block in made["blocks"]}
    assert len(quoted) == len(made["blocks"])
    for decision in made["decisions"][1:]:
        assert (decision["id"] in quoted) == (decision["action"] != "dropped")
        assert decision["id"] in quoted or decision["recall_id"]
    assert made["measurements"]["markdown_bytes"] == len(handoff(session()).encode())


@pytest.mark.parametrize("more", [[], ["--no-fold"]])
def test_a_target_that_cannot_be_met_is_reported(cli, saved, more):
    pasted = source("pasted", 400)
    path = saved(session([says("user", pasted)], turns=3))
    status, out, err = cli("handoff", path, "--goal", "g", "--target-tokens", "1000", *more)
    assert status == 0 and pasted in out
    assert "1,000 tokens is not met" in out and "1,000 tokens is not met" in err


def test_the_users_answers_and_the_plan_stay_and_the_hosts_notes_go(handoff):
    rules = "\n".join(f"Rule {n}: keep the tables in order." for n in range(3000))
    messages = session(
        step("a", "AskUserQuestion", "Use Postgres.", questions=source("options")),
        step("b", "Read", rules, file_path="AGENTS.md"),
        step("c", "update_plan", "Updated", plan="Then migrate the totals."),
        [says("user", "<permissions instructions>Sandboxed.</permissions instructions>")],
        [says("user", "<system-reminder>Be brief.</system-reminder>Use tabs.")],
    )
    markdown = handoff(messages)
    found = sections(markdown)
    assert found["The user's messages"][:3] == ["Start.", "Use Postgres.", "Use tabs."]
    assert found["Where the work stood"][0] == "plan: Then migrate the totals."
    assert found["Instructions"] == ["AGENTS.md"]
    assert not re.search("Sandboxed|Be brief|Rule 2000|not met", markdown)
    assert rules in handoff(messages, "--pin-path", "AGENTS.md")


def test_a_huge_last_call_does_not_break_the_target(handoff, cli):
    unanswered = step("z", "Write", "", file_path="big.py", content=source("big", 3000))[:1]
    markdown = handoff([*session(turns=2), *unanswered])
    assert tokens.of_text(markdown, "") <= 20_000 and "middle of a turn" in markdown
    key = re.search(r"A call of .Write.*recall (\w+)", markdown)[1]
    assert source("big", 3000) in cli("recall", key)[1]


def test_a_session_that_was_folded_live_still_gives_every_message_and_file(handoff):
    folded = jev_prune.prune(session(), target_tokens=8000, fold=True).messages
    assert "jev-prune record" in json.dumps(folded)
    before, after = sections(handoff(session())), sections(handoff(folded))
    for title in ("The user's messages", "Files changed", "Where the work stood"):
        assert after[title] == before[title]


def test_a_key_is_masked_in_lines_and_where_it_stands_bare(handoff):
    early = step(
        "a", "Bash", "ok", command=f"mysql -u app -p{KEY} orders", note=source("long", 400)
    )
    markdown = handoff(
        [*session(early, turns=8), says("user", f"Is {KEY} still right?")], "--keep", "0.3"
    )
    assert KEY not in markdown and '- Bash "mysql -u app -p[masked credential] orders' in markdown


def test_a_short_session_is_carried_whole_but_for_the_hosts_reminders(handoff):
    read = step(
        "a", "Read", "x = 1\n<system-reminder>\nBe wary.\n</system-reminder>\n", path="a.py"
    )
    made = json.loads(handoff(session(read, turns=1), "--json"))
    assert made["blocks"][2]["text"] == "x = 1"
    assert {decision["action"] for decision in made["decisions"][1:]} <= {"kept", "pinned"}
