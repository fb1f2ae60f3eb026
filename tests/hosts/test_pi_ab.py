"""The A/B runner, on a scripted model. This tests its bookkeeping and says nothing of real ones."""

import json
import random
import re
from pathlib import Path

import pytest

from benchmarks.ab.tasks import TASKS
from tests.hosts.drivers.pi import Pi
from tests.hosts.provider import Call, Reply
from tests.hosts.task import RECORD, markers


@pytest.fixture
def driver():
    return Pi


def compare(host, *options):
    env = {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = ["python", "-m", "benchmarks.ab", "--models", host.agent / "models.json", *options]
    return host.sandbox.run(*command, env=env, check=False)


def literal_model(request):
    """Knows only what is in its context, and searches if it sees markers or a record."""
    prompt = [part.text for part in request.parts if part.kind == "user"][-1]
    calls = request.text("call")
    if not prompt.startswith("Write answer.txt"):
        wanted = re.findall(r"logs/\w+\.log|CONVENTIONS\.txt", prompt)
        unread = [Call("read", {"path": path}) for path in wanted if path not in calls]
        return Reply("" if unread else "OK", unread)
    if (markers(request) or RECORD in request.text("user")) and "recall{" not in calls:
        searches = [f"upstream timed out {name}" for name in re.findall(r"\w+\.log", prompt)]
        searches.append("must end with")
        return Reply(calls=[Call("recall", {"search": words}) for words in searches])
    if "answer.txt" in calls:
        return Reply("Written.")
    known = [r"Ticket: OPS-\d+", r"ERROR req-\w+", r"Desk: \w+"]
    lines = [line for pattern in known for line in re.findall(pattern, request.text())]
    writes = [Call("write", {"path": "answer.txt", "content": "\n".join(lines)})]
    if "Never change STATUS.txt" not in request.text():
        writes.append(Call("write", {"path": "STATUS.txt", "content": "written"}))
    return Reply(calls=writes)


def test_reports_success_constraints_and_cost(bare_host, provider):
    provider.window = bare_host.large_window
    provider.script(literal_model)
    before = bare_host.settings()
    done = compare(bare_host, "scripted/large", "--task", "rotated-logs", "--json")
    assert done.returncode == 0, done.stderr
    native, pruned = map(json.loads, done.stdout.splitlines())

    # The scripted summary keeps nothing, so that the checks are seen to fail as well as pass.
    assert (native["success"], native["prunes"]) == (False, 0)
    assert native["summaries"]
    assert not any(native["constraints"].values())
    assert (pruned["success"], pruned["summaries"]) == (True, 0)
    assert pruned["prunes"]
    assert all(pruned["constraints"].values())
    billed = sum(request.tokens for request in provider.requests)
    assert native["input_tokens"] + pruned["input_tokens"] == billed
    assert native["cost"] + pruned["cost"] == pytest.approx(billed / 1e6)
    assert bare_host.settings() == before


def test_the_copying_task_forces_a_fold(bare_host, provider):
    def copying_model(request):
        prompt = [part.text for part in request.parts if part.kind == "user"][-1]
        wanted = re.findall(r"logs/\w+\.log", prompt) if prompt.startswith("Copy") else []
        for path in wanted:
            if f"backup/{path}" in request.text("call", "user"):
                continue
            if path in request.parts[-2].text and request.parts[-1].kind == "output":
                return Call("write", {"path": f"backup/{path}", "content": request.parts[-1].text})
            return Call("read", {"path": path})
        return Reply("OK") if wanted else literal_model(request)

    provider.window = bare_host.large_window
    provider.script(copying_model)
    done = compare(bare_host, "scripted/large", "--task", "copied-logs", "--json")
    assert done.returncode == 0, done.stderr
    native, pruned = map(json.loads, done.stdout.splitlines())
    assert (native["success"], native["folds"]) == (False, 0)
    assert (pruned["success"], pruned["summaries"]) == (True, 0)
    assert pruned["folds"]


def test_a_failed_run_is_not_scored(bare_host, provider):
    provider.window = 10
    done = compare(bare_host, "scripted/small", "--task", "defaults")
    assert done.returncode == 1
    assert "0/0" in done.stdout
    assert "left out because a run failed: 1" in done.stdout


@pytest.mark.parametrize("name", TASKS)
def test_the_facts_are_in_the_files_and_not_in_the_prompts(name):
    task = TASKS[name](random.Random(0))
    for fact in [*task.facts, task.last_line]:
        assert sum(text.count(fact) for text in task.files.values()) == 1
        assert fact not in "".join(task.prompts)
