"""The Jev scorer, through the real SDK and an injected transport. No test reaches the service."""

import asyncio
import json
import logging

import httpx2
import pytest

import jev_prune
from jev_prune.handoff import from_blocks
from jev_prune.scorers.jev import JevScorer
from jev_prune.scorers.jev.client import Jev
from jev_prune.scorers.local import LocalScorer
from jev_prune.store import Store
from tests.builders import Use, blocks, conversation, reads, source, texts_in

MESSAGES = conversation(reads(14))
SECRET = "ghp_" + "a1B2" * 9


@pytest.fixture(autouse=True)
def key(home, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "dummy-key")


def reply(answers):
    typed = {name: {"type": "noul", "noul": value} for name, value in answers.items()}
    usage = {"input_tokens": 1000, "output_tokens": 1}
    return httpx2.Response(200, json={"model": "jev-1.13.0", "answers": typed, "usage": usage})


class Service:
    """Answers one half to everything, unless told what to do with a request's body."""

    def __init__(
        self, respond=lambda body: reply(dict.fromkeys(body["questions"], 0.5)), **options
    ):
        self.requests, self.respond = [], respond
        self.judge = Jev(httpx2.MockTransport(self.handle), **options)
        self.scorer = JevScorer(LocalScorer(), self.judge)

    def handle(self, request):
        self.requests.append(request)
        return self.respond(json.loads(request.content))

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]


def size(value):
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def test_jev_decides_between_contested_spans_and_its_cost_is_reported():
    def kept(service):
        result = jev_prune.prune(MESSAGES, 0.5, scorer=service.scorer)
        shown = "\n".join(texts_in(result.messages))
        asked = {k: e for body in service.bodies for k, e in body["state"]["excerpts"].items()}
        return result, {key for key, excerpt in asked.items() if excerpt["text"].strip() in shown}

    _, locally = kept(Service())
    service = Service(lambda body: reply({k: float(k not in locally) for k in body["questions"]}))
    result, contrary = kept(service)
    assert len(contrary - locally) > len(contrary & locally)
    count = len(service.requests)
    assert (result.scoring["requests"], result.scoring["input_tokens"]) == (count, count * 1000)
    assert result.scoring["dollars"] == pytest.approx(count * 0.000042)
    assert not result.over_budget


def test_saying_no_to_everything_changes_nothing():
    service = Service(lambda body: reply(dict.fromkeys(body["questions"], 0)))
    judged = jev_prune.prune(MESSAGES, scorer=service.scorer)
    assert judged.messages == jev_prune.prune(MESSAGES).messages


def test_two_thousand_calls_stay_within_every_limit():
    uses = [Use(f"c{n}", source(f"請求\ud83d{n}", 3)) for n in range(2000)]
    service = Service()
    jev_prune.prune(conversation(["goal " * 20_000, *uses]), 0.5, scorer=service.scorer)
    assert 1 < len(service.requests) <= 6
    for request, body in zip(service.requests, service.bodies, strict=True):
        state, questions = body["state"], body["questions"]
        assert size(state) <= 24_000 and len(request.content) <= 56_000
        assert size(state) + max(map(size, questions.values())) <= 28_000
        assert questions.keys() == state["excerpts"].keys() and state["goal"]
        assert all(set(asked["criteria"]) == {"true", "false"} for asked in questions.values())


def test_nothing_reroutes_the_key_and_nothing_logs_a_body(monkeypatch, caplog):
    monkeypatch.setenv("TYPESAFE_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("TYPESAFE_DEFAULT_MODEL", "jev-preview")
    service = Service()
    with caplog.at_level(logging.DEBUG):
        jev_prune.prune(MESSAGES, scorer=service.scorer)
    assert {str(r.url) for r in service.requests} == {"https://api.typesafe.ai/v1/systemone"}
    assert {body["model"] for body in service.bodies} == {"jev-1.13.0"}
    assert "systemone" in caplog.text and "schema" not in caplog.text


def test_a_key_in_the_environment_does_not_select_jev():
    assert "requests" not in jev_prune.prune(MESSAGES).scoring


def test_credentials_are_never_sent():
    leaky = Use(
        "x", f"{source('a', 5)}{SECRET}\n{source('b', 5)}", "bash", {"command": f"a {SECRET}"}
    )
    service = Service()
    jev_prune.prune(conversation([f"Use {SECRET}", leaky]), 0.6, scorer=service.scorer)
    sent = json.dumps(service.bodies)
    assert "a_step_0" in sent and "a1B2" not in sent


def test_a_dry_run_shows_exactly_what_would_be_sent(cli, saved, home, monkeypatch):
    monkeypatch.delenv("TYPESAFE_API_KEY")
    shown = json.loads(cli("prune", saved(MESSAGES), "--scorer", "jev", "--dry-run")[1])
    assert not home.exists()
    monkeypatch.setenv("TYPESAFE_API_KEY", "dummy-key")
    service = Service()
    jev_prune.prune(MESSAGES, scorer=service.scorer)
    assert shown == service.bodies != []


async def trickle():
    while True:
        yield b" "
        await asyncio.sleep(0.01)


def answering(value):
    return lambda body: reply(dict.fromkeys(body["questions"], value))


def status(code, **content):
    return lambda body: httpx2.Response(code, **content)


FAILURES = {
    "missing": (lambda body: reply(dict.fromkeys(list(body["questions"])[1:], 0.1)), "missing"),
    "extra": (lambda body: reply(dict.fromkeys([*body["questions"], "q"], 0.1)), "not asked"),
    "above one": (answering(7), "not a probability"),
    "negative": (answering(-1), "not a probability"),
    "words": (answering("no"), "malformed"),
    "digits in a string": (answering("0.1"), "malformed"),
    "false": (answering(False), "malformed"),
    "not JSON": (status(200, text="<html>"), "malformed"),
    "401": (status(401, json={"detail": "no"}), "401: it refused the key"),
    "403": (status(403, html="<html>Blocked</html>"), "403: a firewall"),
    "429": (status(429, json={}), "429: the rate limit"),
    "redirect": (status(307, headers={"location": "http://127.0.0.1:9/"}), "307: a redirect"),
}


@pytest.mark.parametrize(("respond", "cause"), FAILURES.values(), ids=FAILURES)
def test_a_failure_changes_nothing_is_not_retried_and_names_its_cause(respond, cause):
    service = Service(respond)
    with pytest.raises(jev_prune.ScorerError, match=cause):
        jev_prune.prune(MESSAGES, scorer=service.scorer)
    with Store.open() as store:
        assert (len(service.requests), store.check()[:9]) == (1, "0 outputs")

    document = blocks()
    made = from_blocks(document["goal"], document["blocks"], service.judge)
    assert len(made.blocks) == len(document["blocks"]) and cause in made.notes[0]


def test_a_trickle_is_stopped_at_the_deadline():
    service = Service(lambda body: httpx2.Response(200, content=trickle()), deadline=0.3)
    with pytest.raises(jev_prune.ScorerError, match=r"within 0\.3 seconds"):
        jev_prune.prune(MESSAGES, scorer=service.scorer)


def test_a_failure_in_the_last_batch_abandons_everything(cli):
    count = int(jev_prune.prune(MESSAGES, scorer=Service().scorer).scoring["requests"])
    assert count > 1
    failing = Service(
        lambda b: status(500)(b) if len(failing.requests) == count else answering(0)(b)
    )
    with pytest.raises(jev_prune.ScorerError, match="500"):
        jev_prune.prune(MESSAGES, scorer=failing.scorer, session="second")
    assert "second" not in cli("log")[1]


@pytest.mark.parametrize(("probability", "kept"), [(0.19, 6), (0.2, 8)])
def test_a_strict_handoff_sends_everything_and_drops_below_a_fifth(probability, kept):
    service, document = Service(answering(probability)), blocks()
    assert len(from_blocks(document["goal"], document["blocks"], service.judge).blocks) == kept
    (body,) = service.bodies
    assert body["state"] == document and len(body["questions"]) == 1


@pytest.mark.parametrize(("text", "cause"), [(SECRET, "credential"), ("é" * 12_000, "budget")])
def test_a_strict_handoff_that_cannot_be_sent_comes_back_unchanged(text, cause):
    service, document = Service(answering(0)), blocks()
    document["blocks"][-1]["text"] = text
    made = from_blocks(document["goal"], document["blocks"], service.judge)
    assert (len(made.blocks), service.requests) == (8, []) and cause in made.notes[0]
