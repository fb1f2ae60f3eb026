"""Where the gateway takes the window from, and that it stops only what cannot work."""

import json

import pytest

from jev_prune import settings
from jev_prune.model import facts
from tests.gateway_rig import WINDOW, body, gateway, said, upstream
from tests.hosts.provider import DONE, Provider
from tests.hosts.task import log, markers

PATH = "/responses"
SUMMARISE = said("user", "Summarise this conversation so that we can go on.")


@pytest.fixture
def provider():
    with Provider(WINDOW) as provider:
        yield provider


def refusing(most_bytes, status, message):
    def respond(request):
        if len(request.data) <= most_bytes:
            return request.reply(200, b"{}")
        error = json.dumps({"error": {"message": message}}).encode() if message else b""
        return request.reply(status, error)

    return upstream(respond)


def sent_whole(far, request):
    return far.seen[-1].data == json.dumps(request).encode()


def test_with_no_window_a_known_model_gets_its_own_and_another_gets_none():
    assert facts.of("gpt-4").window < WINDOW
    with upstream() as far, gateway(far.url, window=0) as near:
        near.send(PATH, known := body(10, model="gpt-4"))
        assert not sent_whole(far, known)
        near.send(PATH, unknown := body(30, owner="other", size=50_000))
        assert sent_whole(far, unknown)


def test_a_window_that_a_refusal_states_serves_the_models_other_sessions():
    message = "This model's maximum context length is 16000 tokens."
    with refusing(50_000, 400, message) as far, gateway(far.url, window=0) as near:
        assert [near.send(PATH, body(10, owner=owner)).status for owner in "ab"] == [200, 200]
        assert len(far.seen) == 3
        near.send(PATH, other := body(6, owner="c", model="another"))
        assert sent_whole(far, other)


@pytest.mark.parametrize(
    ("status", "message"), [(400, "Input is too long for requested model."), (400, ""), (413, "No")]
)
def test_a_refusal_with_no_figure_teaches_its_own_session_only(status, message):
    with refusing(50_000, status, message) as far, gateway(far.url, window=0) as near:
        assert {near.send(PATH, body(reads)).status for reads in range(5, 20)} == {200}
        assert len(far.seen) == 15 + 1
        near.send(PATH, other := body(6, owner="other"))
        assert sent_whole(far, other)


def test_a_request_many_times_an_unknown_window_is_pruned_until_it_fits():
    with refusing(50_000, 400, "Input is too long") as far, gateway(far.url, window=0) as near:
        assert near.send(PATH, body(50)).status == 200
    assert len(far.seen) > 2


@pytest.mark.parametrize(("status", "message"), [(429, "Too many input tokens"), (400, "Bad tool")])
def test_other_errors_prune_nothing(status, message):
    with refusing(0, status, message) as far, gateway(far.url, window=0) as near:
        assert message.encode() in near.send(PATH, body(10)).data
        assert len(far.seen) == 1


def test_a_provider_that_takes_more_than_the_models_window_is_believed(provider):
    provider.window = 10**6
    with gateway(provider.url, window=0) as near:
        for reads in (1, 6):
            request = body(reads, model="gpt-4", instructions=log(1, 40_000))
            assert near.send(PATH, request).status == 200
    assert provider.tasks[-1].body == request


@pytest.mark.parametrize(("window", "stream"), [(0, False), (0, True), (10**6, False)])
def test_the_client_never_sees_a_refusal_that_a_prune_can_mend(provider, window, stream):
    with gateway(provider.url, window) as near:
        answer = near.send(PATH, body(10, stream=stream)).data.decode()
    assert DONE in answer
    assert "response.failed" not in answer
    assert len(provider.refused) == 1
    assert markers(provider.tasks[-1])


def test_a_refusal_inside_a_stream_that_has_begun_prunes_the_next_request(provider):
    with gateway(provider.url, 10**6) as near:
        assert b"response.failed" in near.send(PATH, body(10, stream=True)).data
        assert DONE in near.send(PATH, body(10, stream=True)).data.decode()
    assert len(provider.refused) == 1


def test_a_context_that_is_full_but_fits_goes_on_with_a_warning(provider):
    with gateway(provider.url, WINDOW) as near:
        response = near.send(PATH, body(1, size=100, instructions=log(1, 48_000)))
    assert response.status == 200
    assert "not enough" in response.headers["X-Jev-Prune"]
    assert "paused" not in response.headers["X-Jev-Prune"] + "".join(near.told)


@pytest.mark.parametrize(("window", "cause"), [(WINDOW, "--window"), (0, "provider has refused")])
def test_what_cannot_work_is_paused_unless_the_client_may_compact(provider, window, cause):
    full = body(3, instructions=log(1, 90_000))
    with gateway(provider.url, window) as near:
        paused = near.send(PATH, full)
        message = json.loads(paused.data)["error"]["message"]
        assert paused.status == 400
        assert "when_full" in message
        assert cause in message
        assert bool(provider.requests) == (window == 0)

        settings.save("when_full", "prune-then-compact")
        assert b"context_length_exceeded" in near.send(PATH, full).data


@pytest.mark.parametrize("keeps_tools", [True, False])
def test_a_paused_clients_summary_request_goes_through_pruned(provider, keeps_tools):
    provider.window = 10**6
    full = body(10, instructions=log(1, 90_000))
    with gateway(provider.url, WINDOW) as near:
        assert near.send(PATH, full).status == 400
        request = full | {"input": [*full["input"], SUMMARISE]}
        assert near.send(PATH, request | ({} if keeps_tools else {"tools": []})).status == 200
    assert len(provider.tasks[-1].text("output")) < 5 * 7000
