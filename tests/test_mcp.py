"""The MCP server, through the official client."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters, stdio_client

import jev_prune
from jev_prune.mcp import build
from tests.builders import PIXEL, Use, blocks, conversation, reads, source

THREAD = "0199aaaa-bbbb-7ccc-8ddd-eeeeffff0000"


def call(tool, arguments, thread=None):
    async def run():
        async with Client(build()) as client:
            return await client.call_tool(tool, arguments, meta=thread and {"threadId": thread})

    return asyncio.run(run())


def test_the_command_serves_two_typed_tools():
    async def tools():
        server = StdioServerParameters(
            command=sys.executable, args=["-m", "jev_prune", "mcp"], env=dict(os.environ)
        )
        async with Client(stdio_client(server)) as client:
            return {tool.name: tool for tool in (await client.list_tools()).tools}

    found = asyncio.run(tools())
    assert {name: tool.annotations.read_only_hint for name, tool in found.items()} == {
        "recall": True,
        "handoff": False,
    }
    assert list(found["recall"].input_schema["properties"]) == ["id", "lines", "chars", "search"]
    assert found["handoff"].output_schema["properties"]["text"]
    assert found["recall"].output_schema is None


def test_recall_returns_text_and_images_and_reports_errors_as_tool_errors():
    shot = Use("a", source("page"), image=True)
    recall_id = jev_prune.prune(conversation([shot]), 0).archived["a"]
    found = call("recall", {"id": recall_id})
    assert (found.content[0].text, found.content[1].data) == (source("page"), PIXEL)
    assert found.structured_content is None
    assert call("recall", {"id": "nothing"}).is_error
    assert "known session" in call("recall", {"search": "page"}).content[0].text


def test_a_handoff_from_blocks():
    made = call("handoff", blocks() | {"format": "json"}).structured_content
    assert (made["complete"], made["dropped"]) == (True, 2)
    assert len(json.loads(made["text"])["blocks"]) == 6
    assert call("handoff", blocks({"pinned": True})).is_error
    assert "give `blocks`" in call("handoff", {"goal": "g"}).content[0].text


def test_a_long_handoff_of_the_calling_thread_is_bounded_and_recallable(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    items = conversation(reads(30), "responses")
    rows = [{"type": "session_meta", "payload": {"id": THREAD}}]
    rows[0]["payload"]["base_instructions"] = {"text": "You are an agent."}
    rows += [{"type": "response_item", "payload": {"type": "message"} | item} for item in items]
    rollout = tmp_path / f"sessions/2027/01/02/rollout-2027-01-02T10-00-00-{THREAD}.jsonl"
    rollout.parent.mkdir(parents=True)
    rollout.write_text("\n".join(map(json.dumps, rows)))

    made = call("handoff", {"goal": "Carry on"}, THREAD).structured_content
    assert not made["complete"] and len(made["text"]) < 12_000 and made["shortened"]
    whole = jev_prune.recall(made["recall_id"])
    assert all(f"part{number}." in whole for number in range(30))
    assert "You are an agent" not in whole
    search = {"search": "part1_step_4"}
    assert "part1_step_4" in call("recall", search, THREAD).content[0].text
    assert "No pruned output" in call("recall", search, "another").content[0].text
    assert call("handoff", {"goal": "g"}, "../*").is_error
