"""Agents that take a base URL, pruned through the gateway."""

import json

import pytest

from jev_prune import settings
from jev_prune.store import recalls
from jev_prune.transcripts.streams import zstd
from tests.gateway_rig import RECALL, WINDOW, body, gateway
from tests.hosts.provider import Provider
from tests.hosts.task import markers


@pytest.fixture
def provider():
    with Provider(WINDOW) as provider:
        yield provider


@pytest.fixture
def near(provider):
    with gateway(provider.url, WINDOW) as near:
        yield near


@pytest.mark.parametrize(
    ("tool", "way"),
    [
        (RECALL, "pruned: recall "),
        (recalls.definition(), "pruned: recall "),
        ("Bash", "pruned: jev-prune recall "),
    ],
)
def test_a_marker_names_the_clients_own_way_to_recall(provider, near, tool, way):
    near.send("/responses", body(10, tool))
    assert way in provider.tasks[-1].outputs["c0"]


@pytest.mark.parametrize(
    ("request_body", "why"),
    [
        (body(10, "mcp__memory__recall"), "no way to recall"),
        (body(10, {"type": "shell"}), "no way to recall"),
        (body(10, previous_response_id="resp_1"), "previous_response_id"),
        (body(10, conversation="conv_1"), "provider holds its history"),
    ],
)
def test_a_session_that_cannot_be_pruned_is_passed_on_and_told(provider, near, request_body, why):
    provider.window = 10**6
    for _ in range(2):
        assert why in near.send("/responses", request_body).headers["X-Jev-Prune"]
    assert provider.tasks[-1].raw == json.dumps(request_body).encode()
    [told] = near.told
    assert why in told


def test_a_shell_that_lacks_the_command_is_no_way_to_recall(provider):
    with gateway(provider.url, WINDOW, shell_recall=False) as near:
        assert "no way" in near.send("/responses", body(2, "Bash")).headers["X-Jev-Prune"]


def test_the_projection_outlives_the_gateway_and_is_compressed_like_the_original(provider, near):
    near.send("/responses", body(10))
    with gateway(provider.url, 10**6) as restarted:
        packed = zstd().compress(json.dumps(body(10)).encode())
        restarted.send("/responses", packed, {"Content-Encoding": "zstd"})
    first, second = provider.tasks
    assert markers(first)
    assert second.body == first.body
    assert len(second.raw) < len(first.raw) / 2


def test_the_providers_count_decides_when_the_context_is_full(provider, near):
    provider.bytes_per_token = 1.6  # Over twice our estimate.
    for reads in range(1, 14):
        assert near.send("/responses", body(reads, size=2500)).status == 200
    assert markers(provider.tasks[-1])
    assert not provider.refused


def test_off_changes_nothing(provider, near):
    settings.save("when_full", "off")
    assert b"context_length_exceeded" in near.send("/responses", body(10)).data
    assert [request.body for request in provider.requests] == [body(10)]


def test_a_signed_request_is_passed_on_untouched_and_the_user_is_told_why(provider, near):
    headers = {"Authorization": "AWS4-HMAC-SHA256 Credential=dummy", "Accept-Encoding": "gzip"}
    assert "SigV4" in near.send("/responses", body(10), headers).headers["X-Jev-Prune"]
    [request] = provider.requests
    assert request.raw == json.dumps(body(10)).encode()
    assert request.headers["Accept-Encoding"] == "gzip"
    assert "API key" in near.told[0]
