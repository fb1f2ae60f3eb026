"""Every member of the official SDKs' unions is either handled or deliberately left alone.

When an SDK gains a member, a test here fails until someone has decided which. A sample of each
member is made from its type, so the tables say what really becomes of it.
"""

import collections.abc
import types
import typing

import botocore.session
import ollama
import pytest
from anthropic.types import beta
from google.genai import types as gemini
from openai.types import chat, responses
from typing_extensions import get_type_hints, is_typeddict

from jev_prune import formats
from jev_prune.model.conversation import Output, Text


def members(union):
    """The TypedDicts in a type, however it is wrapped."""
    if is_typeddict(union):
        return [union]
    if typing.get_origin(union) is typing.Literal:
        return []
    return [member for inner in typing.get_args(union) for member in members(inner)]


def sample(kind, depth=0):
    """A value with every field set, taking the first choice each time."""
    origin, choices = typing.get_origin(kind), typing.get_args(kind)
    if is_typeddict(kind):
        fields = get_type_hints(kind).items() if depth < 5 else ()
        return {name: sample(field, depth + 1) for name, field in fields}
    if origin is typing.Literal:
        return choices[0]
    if origin in (typing.Union, types.UnionType):
        return sample(choices[0], depth)
    if isinstance(origin, type) and issubclass(origin, collections.abc.Mapping):
        return {}
    if isinstance(origin, type) and issubclass(origin, collections.abc.Iterable):
        return [sample(choices[0], depth)]
    return {bool: False, int: 0, float: 0.0}.get(kind, "words")


def fate(message, api):
    return " ".join(map(_fate, formats.read([message], api).items))


def _fate(item):
    if isinstance(item, Output):
        return "pinned" if item.pin else "picture" if item.attachments else "result"
    if isinstance(item, Text):
        if item.is_compaction or item.attachments:
            return "summary" if item.is_compaction else "attachment"
        return "kept" if item.kind == "system" else "words"
    return type(item).__name__.lower()


def grouped(fates):
    groups = {}
    for name, found in fates:
        groups.setdefault(found, set()).add(name)
    return groups


def table(**groups):
    return {fate.replace("_", " "): set(names.split()) for fate, names in groups.items()}


def fates_of(union, api, wrap=lambda value: value, key="type"):
    samples = [sample(member) for member in members(union)]
    return grouped((one.get(key), fate(wrap(one), api)) for one in samples)


def test_messages_blocks():
    def wrap(block):
        return {"role": "assistant", "content": [block]}

    assert fates_of(beta.BetaContentBlockParam, "anthropic", wrap) == table(
        words="text search_result",
        attachment="image document",
        thinking="thinking redacted_thinking",
        call="tool_use server_tool_use mcp_tool_use",
        result="tool_result mcp_tool_result",
        # Their first shape is an error. test_formats.py cuts those that have text.
        pinned="""web_search_tool_result web_fetch_tool_result advisor_tool_result
            code_execution_tool_result bash_code_execution_tool_result tool_search_tool_result
            text_editor_code_execution_tool_result""",
        summary="compaction",
        kept="container_upload tool_addition tool_removal mcp_tool_listing fallback",
    )


def test_what_a_messages_result_holds():
    def wrap(part):
        result = {"type": "tool_result", "tool_use_id": "a", "content": [part]}
        return {"role": "user", "content": [result]}

    union = get_type_hints(beta.BetaToolResultBlockParam)["content"]
    assert fates_of(union, "anthropic", wrap) == table(
        result="text search_result browser_state", picture="image document", pinned="tool_reference"
    )
    sources = get_type_hints(beta.BetaRequestDocumentBlockParam)["source"]
    assert fates_of(sources, "anthropic", lambda s: wrap({"type": "document", "source": s})) == (
        table(result="text content", picture="base64 url file")
    )


def test_responses_items():
    assert fates_of(responses.ResponseInputItemParam, "responses") == table(
        words="message",
        thinking="reasoning",
        summary="compaction",
        call="""function_call custom_tool_call local_shell_call shell_call apply_patch_call
            computer_call tool_search_call clock_call video_metadata_call video_read_call program
            mcp_approval_request""",
        result="""function_call_output custom_tool_call_output local_shell_call_output
            shell_call_output apply_patch_call_output""",
        picture="computer_call_output",
        pinned="""tool_search_output clock_call_output video_metadata_call_output program_output
            video_read_call_output mcp_approval_response""",
        call_result="file_search_call code_interpreter_call",
        # The sample of a hosted MCP call is one that needed approval.
        call_pinned="web_search_call image_generation_call mcp_call",
        kept="""additional_tools configuration_update reasoning_deadline current_time_reminder
            mcp_list_tools compaction_trigger item_reference""",
    )


def test_what_a_responses_result_holds():
    def wrap(part):
        return {"type": "function_call_output", "call_id": "a", "output": [part]}

    assert fates_of(responses.ResponseFunctionCallOutputItemListParam, "responses", wrap) == table(
        result="input_text", picture="input_image input_file input_audio"
    )


def test_chat_messages_and_parts():
    assert fates_of(chat.ChatCompletionMessageParam, "chat", key="role") == table(
        kept="system developer", words="user", words_call_call="assistant", result="tool function"
    )
    assert fates_of(
        chat.ChatCompletionContentPartParam, "chat", lambda p: {"role": "user", "content": [p]}
    ) == table(words="text", attachment="image_url input_audio file")


def test_gemini_parts():
    blob = {"mime_type": "image/png", "data": b"png"}
    samples = {
        "text": "words",
        "thought": True,
        "thought_signature": b"seal",
        "inline_data": blob,
        "file_data": {"file_uri": "gs://bucket/a.pdf"},
        "function_call": {"name": "read"},
        "function_response": {"name": "read", "response": {"output": "words"}},
        "executable_code": {"code": "1"},
        "code_execution_result": {"output": "1"},
        "tool_call": {"id": "a"},
        "tool_response": {"id": "a"},
    }
    describe_another_field = """media_resolution media_processing audio_transcription part_metadata
        video_metadata speech_metadata document_metadata spreadsheet_metadata audio_metadata
        image_metadata"""
    assert set(gemini.Part.model_fields) == {*samples, *describe_another_field.split()}
    contents = {k: gemini.Content(role="model", parts=[{k: v}]) for k, v in samples.items()}
    assert grouped((name, fate(c, "gemini")) for name, c in contents.items()) == table(
        words="text",
        thinking="thought",
        thinking_words="thought_signature",
        attachment="inline_data file_data",
        call="function_call executable_code tool_call",
        result="function_response",
        pinned="code_execution_result tool_response",
    )


def shaped(shape):
    if shape.type_name == "structure":
        fields = list(shape.members.items())[: 1 if shape.is_tagged_union else None]
        return {name: shaped(member) for name, member in fields}
    if shape.type_name == "list":
        return [shaped(shape.member)]
    return {"boolean": False, "integer": 0, "blob": b"bytes"}.get(shape.type_name, "words")


@pytest.mark.parametrize(
    ("union", "expected"),
    [
        (
            "ContentBlock",
            table(
                words="text guardContent citationsContent searchResult",
                attachment="image document video audio",
                call="toolUse",
                # The sample has a `type`, as only the results of the provider's own tools do.
                pinned="toolResult",
                thinking="reasoningContent",
                kept="toolAddition toolRemoval",
            )
            | {"": {"cachePoint"}},
        ),
        (
            "ToolResultContentBlock",
            table(result="json text searchResult", picture="image document video"),
        ),
    ],
)
def test_converse_blocks(union, expected):
    service = botocore.session.Session().get_service_model("bedrock-runtime")
    fates = []
    for name, shape in service.shape_for(union).members.items():
        block = {name: shaped(shape)}
        if union != "ContentBlock":
            block = {"toolResult": {"toolUseId": "a", "content": [block]}}
        fates.append((name, fate({"role": "user", "content": [block]}, "converse")))
    assert grouped(fates) == expected


def test_ollamas_fields():
    read = {"role", "content", "thinking", "images", "tool_name", "tool_calls"}
    assert set(ollama.Message.model_fields) == read
