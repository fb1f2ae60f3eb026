"""What every host must do, judged by the requests that the provider receives."""

import itertools

import pytest

from tests.hosts.provider import DONE, SUMMARY
from tests.hosts.sandbox import until
from tests.hosts.task import PROMPT, log, markers, needle, once, shrank

GO_ON = "Please go on."


def standing(answer):
    return pytest.mark.parametrize("when_full", [answer])


def first_words(choices):
    return {label.split()[0].rstrip(":,") for label in choices}


def reach_question(host, task, *steps):
    host.provider.script(*steps, task.fill())
    session = host.open()
    session.send(PROMPT)
    choices = session.wait()
    assert choices, f"the turn ended with no question: {session.notices()}"
    return session, choices


def assert_pruned(provider):
    """The task went on with shortened output, every call and the user's words, and no summary."""
    last = provider.tasks[-1]
    assert markers(last)
    assert PROMPT in last.text("user")
    assert set(last.outputs) >= {call for request in provider.tasks for call in request.outputs}
    assert not provider.summaries
    assert not [request for request in provider.refused if not request.overflowed]


def assert_recalls(host, task, session):
    """The model gets a cut line back, by id and by search."""
    word, recall_id = task.lost_needle(host.provider.tasks[-1])
    by_id = host.recall({"id": recall_id, **task.around(word)})
    by_search = host.recall({"search": word})
    host.provider.script(by_search, by_id)
    session.turn("Who signed that batch?", "Prune")
    outputs = host.provider.tasks[-1].outputs
    assert f"signed by {word}" in outputs[by_search.id]
    assert f"signed by {word}" in outputs[by_id.id]


# 1. Prune


def test_prune(host, task, provider):
    session, choices = reach_question(host, task)
    assert first_words(choices) >= {"Prune", "Compact", "Pause"}
    before = provider.tasks[-1]
    session.choose(choices, "Prune")
    session.finish()

    after = provider.tasks[-1]
    assert after.tokens < min(before.tokens, host.limit)
    assert_pruned(provider)
    assert not provider.refused
    assert host.sandbox.happened("scorer")
    for words in ("Always prune", "Pause"):
        assert after.text().count(words) == before.text().count(words)
    assert after.text("user").count("Prune") == before.text("user").count("Prune")
    assert host.name in host.sandbox.cli("log").stdout

    assert_recalls(host, task, session)
    assert DONE in provider.tasks[-1].text("assistant")


def test_manual_prune_and_undo(host, task, provider):
    provider.script(*(task.reply(task.read(host.chunk // 3)) for _ in range(6)))
    session = host.open()
    session.turn(PROMPT)
    whole, sent = provider.tasks[-1], len(provider.tasks)

    session.command("/prune")
    assert len(provider.tasks) == sent
    session.turn(GO_ON)
    assert_pruned(provider)
    assert provider.tasks[-1].tokens < whole.tokens

    session.command("/prune undo")
    assert len(provider.tasks) == sent + 1
    session.turn(GO_ON)
    assert provider.tasks[-1].outputs == whole.outputs
    assert "/prune" not in provider.tasks[-1].text("user")
    assert not provider.summaries


def test_headless_prunes(host, task, provider):
    provider.script(task.fill())
    result = host.headless(PROMPT)
    assert result.returncode == 0, result.stderr
    assert DONE in result.stdout
    assert not host.paused(result)
    assert_pruned(provider)

    # The session that the host just wrote is found without being named.
    assert "%" in host.sandbox.cli("preview").stdout
    assert PROMPT in host.sandbox.cli("handoff", "--goal", "Go on").stdout


# 2. Compact and Pause


def test_compact(host, task, provider):
    session, choices = reach_question(host, task)
    session.choose(choices, "Compact")
    session.finish()
    assert provider.summaries
    last = provider.tasks[-1]
    assert SUMMARY in last.text()
    assert not markers(last)
    assert not host.sandbox.happened("scorer")

    assert needle(1) not in last.text()
    search = host.recall({"search": needle(1)})
    provider.script(search)
    session.turn("Who signed the first batch?")
    assert f"signed by {needle(1)}" in provider.tasks[-1].outputs[search.id]


@pytest.mark.parametrize("how", ["pause", "dismiss"])
def test_pause(host, task, provider, how):
    session, choices = reach_question(host, task)
    sent = len(provider.tasks)
    session.choose(choices, "Pause") if how == "pause" else session.answer(None)
    session.finish()
    assert len(provider.tasks) == sent
    assert not provider.summaries
    assert not provider.refused
    assert not host.sandbox.happened("scorer")

    assert session.turn(GO_ON, "Prune") == 1
    assert GO_ON in provider.tasks[-1].text("user")
    assert_pruned(provider)


@standing("off")
def test_off(host, task, provider):
    provider.script(task.fill())
    host.open().turn(PROMPT)
    assert provider.summaries
    assert not any(map(markers, provider.requests))


# 3. Not enough, and failures


def test_not_enough(host, task, provider):
    session, choices = reach_question(host, task, task.fill(talk=True))
    while "Prune" in first_words(choices):
        session.choose(choices, "Prune")
        choices = session.wait()
        assert choices, f"the turn ended: {session.notices()}"
    assert first_words(choices) == {"Compact", "Pause"}
    assert not provider.summaries
    provider.script()
    session.choose(choices, "Compact")
    session.finish()
    assert SUMMARY in provider.tasks[-1].text()


def test_headless_pauses(host, task, provider):
    provider.script(task.fill(talk=True))
    result = host.headless(PROMPT)
    assert host.paused(result)
    assert "when_full" in result.stdout + result.stderr
    assert not provider.summaries


@standing("prune-then-compact")
def test_prune_then_compact(host, task, provider):
    provider.script(task.fill(talk=True))
    result = host.headless(PROMPT)
    assert result.returncode == 0, result.stderr
    assert DONE in result.stdout
    assert SUMMARY in provider.tasks[-1].text()


@pytest.mark.parametrize("fault", ["missing", "crash", "hang"])
def test_failure(host, task, provider, fault):
    if fault == "hang":
        host.sandbox.env["JEV_PRUNE_BRIDGE_TIMEOUT"] = "0.3"
    provider.script(task.fill())
    with host.sandbox.fault(fault):
        session = host.open()
        session.turn(PROMPT)
        assert not provider.summaries
        assert not any(map(markers, provider.requests))
        assert "jev-prune" in session.notices()
        provider.script()
        session.command("/compact")
        assert provider.summaries


# 4. The other triggers


def test_overflow(host, task, provider):
    """The provider's window is smaller than the host believes."""
    provider.window = int(host.limit * 0.8)
    provider.script(task.fill())
    assert host.open().turn(PROMPT, "Prune") == 1
    assert provider.refused
    assert not provider.requests[-1].error
    assert_pruned(provider)


def test_smaller_model(host, task, provider):
    provider.script(task.read_to(host.window))
    session = host.open(model=host.large_model)
    session.turn(PROMPT)
    assert provider.tasks[-1].tokens >= host.window
    session.switch_model(host.model)
    assert session.turn(GO_ON, "Prune") == 1
    assert provider.tasks[-1].model == host.model
    assert GO_ON in provider.tasks[-1].text("user")
    assert not provider.refused
    assert_pruned(provider)


def test_subagent(host, task, provider):
    errand, finished = "Errand: read all the logs.", []
    provider.script(task.fill(), once(finished.append), when=errand)
    call = host.delegate(errand)
    provider.script(call)
    host.open().turn(PROMPT, "Prune")
    [last] = until(lambda: finished, "the sub-agent's end")
    assert markers(last)
    assert any(call.id in request.outputs for request in provider.tasks)
    assert not provider.summaries
    assert not provider.refused


# 5. Resume, fork and kill


def test_resume_and_fork(host, task, provider):
    session, choices = reach_question(host, task)
    session.choose(choices, "Prune")
    session.finish()
    pruned, original = provider.tasks[-1], session.id
    session.close()

    for fork in (True, False):
        session = host.open(resume=original, fork=fork)
        session.turn(GO_ON)
        assert (session.id != original) == fork
        assert provider.tasks[-1].outputs == pruned.outputs
        assert_recalls(host, task, session)
        session.close()
    assert not provider.summaries
    assert not provider.refused


@pytest.mark.parametrize("fault", ["before-commit", "after-commit"])
def test_kill_in_commit(host, task, provider, fault):
    with host.sandbox.fault(fault):
        session, choices = reach_question(host, task)
        session.choose(choices, "Prune")
        session.finish("Pause")
    assert host.sandbox.happened("killed")
    original = session.id
    session.kill()

    session = host.open(resume=original)
    asked = session.turn(GO_ON, "Prune")
    assert asked == (fault == "before-commit")
    assert_pruned(provider)
    assert_recalls(host, task, session)


# 6. What must survive


def test_survivors(host, task, provider):
    rules = host.read(host.sandbox.write("service/AGENTS.md", log(9000, 4000)))
    # Three copies of one text, so that whatever the scorer likes, it has no use for them all.
    copies = [host.sandbox.write(f"{name}.txt", log(9001, host.chunk // 2)) for name in "abc"]
    parallel = [host.read(path) for path in copies]
    session, choices = reach_question(host, task, task.reply(rules), task.reply(*parallel))
    before = provider.tasks[-1]
    queued = "Also: keep the ledger's totals as they are."
    session.queue(queued)
    session.choose(choices, "Prune")
    session.finish("Prune")
    if queued not in provider.tasks[-1].text():
        session.finish()  # Some hosts give a queued message a turn of its own.

    after = provider.tasks[-1]
    assert_pruned(provider)
    assert after.text().count(queued) == 1
    assert after.outputs[rules.id] == before.outputs[rules.id]
    assert needle(9000) in after.outputs[rules.id]
    assert {call.id for call in parallel} & set(markers(after))
    unseen = set(after.outputs) - set(before.outputs)
    first_pruned = next(filter(markers, provider.tasks))
    assert unseen
    assert not unseen & set(markers(first_pruned))
    calls = [part for part in before.parts if part.kind == "call"]
    assert [part for part in after.parts if part.kind == "call"][: len(calls)] == calls


def test_permissions(host, task, provider):
    ledger = host.sandbox.project / "ledger"
    first, second = host.forbidden(ledger), host.forbidden(ledger)
    provider.script(first, task.fill(), second)
    assert host.open().turn(PROMPT, "Prune") == 1
    assert_pruned(provider)
    refusal = next(r.outputs[first.id] for r in provider.tasks if first.id in r.outputs)
    assert provider.tasks[-1].outputs[first.id] == refusal
    assert second.id in provider.tasks[-1].outputs
    assert not ledger.exists()


def test_disconnect(host, task, provider):
    session = host.open()
    session.turn("Hello.")
    provider.script(task.fill())
    session.send(PROMPT)
    assert session.wait()
    original, sent = session.id, len(provider.tasks)
    session.kill()

    session = host.open(resume=original)
    session.send(GO_ON)
    choices = session.wait()
    assert choices
    assert len(provider.tasks) == sent
    assert not host.sandbox.happened("scorer")
    session.choose(choices, "Prune")
    session.finish()
    assert_pruned(provider)


# 7. The long run


@standing("prune")
def test_forty_rounds(host, task, provider):
    provider.script(task.fill(rounds=40))
    host.open().turn(PROMPT)
    prunes = 0
    for before, after in itertools.pairwise(provider.tasks):
        if shrank(before, after):
            prunes += 1
        else:
            prefix = host.prefix(before)
            assert host.prefix(after)[: len(prefix)] == prefix
    assert prunes == 40
    assert len(provider.tasks) > 2 * prunes, "prunes are too shallow to leave the cache any use"
    assert not provider.refused
    assert_pruned(provider)


# Install, doctor and uninstall


def test_install_and_uninstall(bare_host, task, provider):
    host, cli = bare_host, bare_host.sandbox.cli
    untouched = host.settings()
    assert cli("doctor", host.name, check=False).returncode == 1
    host.install()
    installed = host.settings()
    assert installed != untouched
    host.install()
    assert host.settings() == installed
    cli("doctor", host.name)

    session, choices = reach_question(host, task)
    session.choose(choices, "Prune")
    session.finish()
    original = session.id
    session.close()

    for _ in range(2):
        cli("uninstall", host.name, "--yes")
        assert host.settings() == untouched
    provider.window = host.large_window  # Some hosts are back to the whole history.
    host.open(resume=original).turn(GO_ON)
    assert GO_ON in provider.tasks[-1].text("user")
