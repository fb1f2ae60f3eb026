"""What every host must do, judged by the requests that the provider receives."""

import itertools
import json

import pytest

from tests.hosts.provider import DONE, SUMMARY
from tests.hosts.sandbox import until
from tests.hosts.task import PROMPT, log, markers, needle, once, shrank

GO_ON = "Please go on."


def standing(answer):
    return pytest.mark.parametrize("when_full", [answer])


def without_folds(host):
    """Then the model's own words are a bulk that no prune can free, even within one turn."""
    with (host.sandbox.state / "settings.toml").open("a") as settings:
        settings.write("\nfold = false\n")


def keeping_nothing(host):
    """Then a prune folds every step that it may, whatever the scorer makes of it."""
    host.sandbox.cli("config", "keep_output", "0")


def prunes_logged(host):
    return json.loads(host.sandbox.cli("log", "--json").stdout)


def calls_of(request):
    return [part for part in request.parts if part.kind == "call"]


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


def count_prunes(host):
    """Asserts that between them, each request starts with the very bytes of the one before."""
    prunes = 0
    for before, after in itertools.pairwise(host.provider.tasks):
        if shrank(before, after) or thinking_went(before, after):
            prunes += 1
        else:
            prefix = host.prefix(before)
            assert host.prefix(after)[: len(prefix)] == prefix
    return prunes


def thinking_went(before, after):
    return not after.text("thinking").startswith(before.text("thinking"))


def assert_recalls_a_write(host, task, session):
    content, recall_id = task.folded_write(host.provider.tasks[-1])
    by_id = host.recall({"id": recall_id})
    host.provider.script(by_id)
    session.turn("What did you write there?", "Prune")
    assert host.as_argument(content) in host.provider.tasks[-1].outputs[by_id.id]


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
    for words in ("Always prune", "Pause"):
        assert after.text().count(words) == before.text().count(words)
    assert after.text("user").count("Prune") == before.text("user").count("Prune")
    assert host.name in prunes_logged(host)[0]["session"]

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
    assert not prunes_logged(host)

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
    assert not prunes_logged(host)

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
    """The user's own words are the one bulk that no prune takes away."""
    session, choices = host.open(), None
    for number in range(1, 13):
        session.send(f"Remember this.\n{log(number, 24_000)}")
        while (choices := session.wait()) and "Prune" in first_words(choices):
            session.choose(choices, "Prune")
        if choices:
            break
    assert first_words(choices or []) == {"Compact", "Pause"}
    assert not provider.summaries
    assert all(needle(said) in provider.tasks[-1].text("user") for said in range(1, number))
    session.choose(choices, "Compact")
    session.finish("Compact")  # Codex's compactor keeps the user's words, so it may be full again.
    session.turn(GO_ON, "Compact")  # Some hosts ask once the turn has ended.
    assert SUMMARY in provider.tasks[-1].text()


def test_headless_pauses(host, task, provider):
    without_folds(host)
    provider.script(task.fill(talk=True))
    result = host.headless(PROMPT)
    assert host.paused(result)
    assert "when_full" in result.stdout + result.stderr
    assert not provider.summaries


@standing("prune-then-compact")
def test_prune_then_compact(host, task, provider):
    without_folds(host)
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
    assert calls_of(after)[: len(calls_of(before))] == calls_of(before)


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
    assert not prunes_logged(host)
    session.choose(choices, "Prune")
    session.finish()
    assert_pruned(provider)


# 7. The long run


@standing("prune")
def test_forty_rounds(host, task, provider):
    provider.script(task.fill(rounds=40))
    host.open().turn(PROMPT)
    prunes = count_prunes(host)
    assert prunes == 40
    assert len(provider.tasks) > 2 * prunes, "prunes are too shallow to leave the cache any use"
    assert not provider.refused
    assert not provider.summaries
    assert PROMPT in provider.tasks[-1].text("user")
    assert markers(provider.tasks[-1])


# 8. The fold


@standing("prune")
def test_fold(host, task, provider):
    """Calls and thinking run to five times the window."""

    def is_five_windows(request):
        sizes = [earlier.tokens for earlier in provider.tasks]
        return sum(max(0, b - a) for a, b in itertools.pairwise(sizes)) >= 5 * host.window

    provider.script(task.write_until(is_five_windows))
    session = host.open()
    session.turn(PROMPT)
    last = provider.tasks[-1]
    assert is_five_windows(last), session.notices()
    assert last.text("user").count(PROMPT) == 1
    assert len(last.outputs) < len(task.written) / 2
    assert len(provider.tasks) > 2 * count_prunes(host), "the folds do not last"

    assert_recalls_a_write(host, task, session)
    assert not provider.summaries
    assert not provider.refused


def test_fold_survives(host, task, provider):
    """An undo, a kill, a fork, a resume, a rewind and a native compaction, one after another."""
    # With more than a quarter of the room left, /prune folds nothing.
    nearly_fill = task.write_until(lambda request: request.tokens > 0.8 * host.limit)
    provider.script(nearly_fill)
    session = host.open()
    session.turn(PROMPT)
    session.turn(GO_ON)
    whole, original = provider.tasks[-1], session.id

    session.command("/prune")
    session.turn(GO_ON)
    assert len(provider.tasks[-1].outputs) < len(whole.outputs)
    session.command("/prune undo")
    session.turn(GO_ON)
    assert calls_of(provider.tasks[-1]) == calls_of(whole)
    assert provider.tasks[-1].text("user").count(PROMPT) == 1

    provider.script(nearly_fill)  # An undo may leave the thinking out.
    session.turn(GO_ON)
    session.command("/prune")
    session.turn(GO_ON)
    folded = provider.tasks[-1]
    lost = task.folded_write(folded)

    def assert_still_folded():
        assert calls_of(provider.tasks[-1]) == calls_of(folded)
        assert task.folded_write(provider.tasks[-1]) == lost
        assert provider.tasks[-1].text("user").count(PROMPT) == 1

    session.kill()
    session = host.open(resume=original, fork=True)
    session.turn(GO_ON)
    assert_still_folded()
    assert_recalls_a_write(host, task, session)
    session.close()

    session = host.open(resume=original)
    session.turn("A wrong turn.")
    assert_still_folded()
    if host.can_rewind:
        session = host.rewind(session, "A wrong turn.")
        session.turn(GO_ON)
        assert "A wrong turn." not in provider.tasks[-1].text()
        assert_still_folded()

    assert not provider.summaries
    provider.script(*(task.write() for _ in range(5)))  # Some hosts will not summarise less.
    session.turn(GO_ON, "Prune")
    session.command("/compact")
    by_id = host.recall({"id": lost[1]})
    provider.script(by_id)
    session.turn(GO_ON)
    assert SUMMARY in provider.tasks[-1].text()
    assert host.as_argument(lost[0]) in provider.tasks[-1].outputs[by_id.id]
    assert not provider.refused


# 9. Seeing and steering


def test_status_pin_and_focus(host, task, provider):
    reads = [task.read(host.chunk // 3) for _ in range(6)]
    provider.script(*map(task.reply, reads))
    session = host.open()
    session.turn(PROMPT)
    whole = provider.tasks[-1]

    session.command("/prune pin logs/0002.txt")
    session.command("/prune focus the quarterly audit")
    seen = len(session.notices())
    session.command("/prune status")
    status = session.notices()[seen:]
    assert "logs/0002.txt" in status
    assert "the quarterly audit" in status
    session.command("/prune")
    assert provider.tasks[-1] is whole

    session.turn(GO_ON)
    assert_pruned(provider)
    assert provider.tasks[-1].outputs[reads[1].id] == whole.outputs[reads[1].id]


# Install, doctor and uninstall


def test_install_and_uninstall(bare_host, task, provider):
    host, cli = bare_host, bare_host.sandbox.cli
    untouched = host.settings()
    assert cli("doctor", host.name, check=False).returncode == 1
    assert "Checked: " in cli("install", host.name, "--yes").stdout
    installed = host.settings()
    assert installed != untouched
    host.install()
    assert host.settings() == installed
    assert "a request shrank" in cli("doctor", host.name).stdout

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
