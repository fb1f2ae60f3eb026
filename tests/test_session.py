"""`jev_prune.Session`, as an agent's author uses it."""

import asyncio
import copy
import importlib
import json
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import jev_prune
from jev_prune import ContextFullError, InputError, Session
from tests.builders import ALL_FORMATS, Use, conversation, reads, source
from tests.shim import writes

LIMIT = 12_000


def size(messages):
    return jev_prune.prune(messages, 1).tokens_before


@pytest.mark.parametrize("api", ALL_FORMATS)
def test_a_growing_history_fits_and_keeps_its_prefix_between_prunes(api):
    steps = [use for pair in zip(reads(20), writes(20), strict=True) for use in pair]
    previous, prunes = [], 0
    for count in range(1, len(steps) + 1, 2):
        history = conversation(steps[:count], api, closing=None)
        untouched = copy.deepcopy(history)
        session = Session("ticket", LIMIT)
        sent = session.fit(history)
        # `size` counts all recall ids alike, and a session counts the random ones that it sends.
        assert history == untouched and size(sent) < LIMIT * 1.005
        prunes += session.last_prune is not None
        assert session.last_prune or sent[: len(previous)] == previous
        previous = sent
    assert 2 < prunes < 15
    assert "Never touch the schema." in json.dumps(sent)
    assert "total_part1_7" in session.run_recall_tool('{"search": "total_part1_7"}')


def test_a_history_with_room_comes_back_as_it_is_in_its_own_shape():
    body = {"model": "gpt-5.5", "temperature": 0, "messages": conversation(reads(3))}
    session = Session("s", LIMIT)
    assert session.fit(body) == body and session.last_prune is None


def test_another_process_sends_the_same_bytes(saved):
    history = conversation(writes(30), closing=None)
    code = "import json, sys, jev_prune as j; print(json.dumps(j.Session('s', 12000).fit(json.load(open(sys.argv[1])))))"  # noqa: E501
    sent = Session("s", LIMIT).fit(history)
    done = subprocess.run([sys.executable, "-c", code, saved(history)], capture_output=True)
    assert json.loads(done.stdout) == sent != history


@pytest.mark.parametrize(
    "usage",
    [11_900, {"prompt_tokens": 11_900}, {"usage": {"prompt_tokens": 11_900}, "choices": []}],
)
def test_the_providers_count_decides(usage):
    history, session = conversation(reads(5), closing=None), Session("s", LIMIT)
    assert session.fit(history) == history
    sent = session.fit(history, usage=usage)
    assert sent != history and session.fit(history, usage=usage) == sent


def test_an_overflow_prunes_and_any_other_error_is_raised_again():
    history, session = conversation(reads(8), closing=None), Session("s", 100_000)
    with pytest.raises(TimeoutError):
        session.fit(history, error=TimeoutError("slow"))
    refusal = RuntimeError("This model's maximum context length is 9000 tokens.")
    assert size(session.fit(history, error=refusal)) < 0.7 * size(history)
    assert session.limit < 9000
    with pytest.raises(ContextFullError):
        session.fit(conversation(["An essay. " * 500], closing=None), error=refusal)


def test_words_that_cannot_fit_raise_an_error_that_names_them():
    history = conversation([*reads(3), "An essay. " * 9000, *reads(2, first=3)])
    with pytest.raises(ContextFullError, match="filled by: your messages") as raised:
        Session("s", LIMIT).fit(history)
    assert raised.value.tokens_by_kind["user"] > LIMIT


def test_a_failure_is_raised_as_itself_and_a_typo_undoes_nothing(home):
    history = conversation(reads(20))
    with pytest.raises(jev_prune.ScorerError, match="TYPESAFE_API_KEY"):
        Session("s", LIMIT, scorer="jev").fit(history)
    sent = Session("s", LIMIT).fit(history)
    (home / "settings.toml").write_text("# mine\nkeep_ouptut = 0.3\n")
    assert Session("s", LIMIT).fit(history) == sent
    with pytest.raises(InputError, match=r"settings\.toml, line 2"):
        Session("other", LIMIT).fit(history)


def test_undo_and_forget():
    history, session = conversation(reads(20)), Session("s", LIMIT)
    recall_id = re.search(r"recall (\w{13})", json.dumps(session.fit(history)))[1]
    assert session.undo(history) and Session("s", 10**6).fit(history) == history
    assert not session.undo(history)
    session.forget()
    assert "forgotten" in session.run_recall_tool({"id": recall_id})


def test_one_session_never_searches_anothers_archive():
    sent = Session("mine", LIMIT, fold=False).fit(conversation(reads(20)))
    other = Session("yours", LIMIT)
    other.fit(sent)
    assert "part2_step_9" not in other.run_recall_tool({"search": "part2_step_9"})


def test_threads_and_tasks_agree_on_one_prune():
    history, session = conversation(writes(30), closing=None), Session("s", LIMIT)

    async def several():
        return await asyncio.gather(*(session.afit(history) for _ in range(3)))

    with ThreadPoolExecutor(3) as pool:
        threaded = pool.map(session.fit, [history] * 3)
        results = [*asyncio.run(several()), *threaded]
    assert all(sent == results[0] != history for sent in results)


def test_arguments_choose_the_store_and_the_settings(tmp_path, home):
    history = conversation(reads(20))
    session = Session("s", LIMIT, store=tmp_path / "mine.sqlite", pin_paths=["part0.py"])
    assert source("part0") in [message["content"] for message in session.fit(history)]
    assert (tmp_path / "mine.sqlite").exists() and not (home / "archive.sqlite").exists()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(("", 100), "name"), ((None, 100), "name"), (("s", 0), "limit"), (("s", 1e5), "limit")],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises(InputError, match=named):
        Session(*arguments)


@pytest.mark.parametrize("argument", ["model", "store", "scorer", "usage", "error", "overhead"])
def test_an_argument_of_the_wrong_type_is_named(argument):
    wrong = {argument: 1.5}
    with pytest.raises(InputError, match=f"{argument} must be"):
        if argument in ("model", "store", "scorer"):
            Session("s", LIMIT, **wrong)
        else:
            Session("s", LIMIT).fit([], **wrong)


def test_a_frameworks_own_overflow_error_is_known_by_its_class():
    class ContextWindowExceededError(Exception):
        pass

    assert jev_prune.is_overflow(ContextWindowExceededError("in words that we do not know"))


def test_a_stated_limit_is_met_by_one_prune():
    history, session = conversation(reads(60), closing=None), Session("s", 10**6)
    refusal = RuntimeError("This model's maximum context length is 9000 tokens.")
    assert size(session.fit(history, error=refusal)) < 9000


@pytest.mark.parametrize("api", ALL_FORMATS)
def test_recalls_are_answered_for_a_client_and_stay_the_same_as_the_archive_grows(api):
    session = Session("s", LIMIT)
    search = Use("asked", "Unknown tool", "recall", {"search": "order.price"})
    session.fit(conversation(reads(14), api, closing=None))
    history = conversation([*reads(14), search], api, closing=None)
    answered = session.answer_recalls(history)
    assert answered[:-1] == history[:-1] and "order.price" in json.dumps(answered[-1])
    first_answer = session.run_recall_tool({"search": "order.price"})
    session.fit(conversation(reads(40), api, closing=None))
    assert session.run_recall_tool({"search": "order.price"}) != first_answer
    assert session.answer_recalls(history) == answered


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("langchain", "langchain", "langchain"),
        ("litellm", "litellm", "litellm"),
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("strands", "strands", "strands"),
    ],
)
def test_a_missing_framework_names_its_extra(monkeypatch, module, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=re.escape(f'pip install "jev-prune[{extra}]"')):
        importlib.import_module(f"jev_prune.integrations.{module}")
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert extra in project["optional-dependencies"]
