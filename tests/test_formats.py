"""Each provider's real shapes, through the library."""

import base64
import copy
import json
import random

import botocore.serialize
import botocore.session
import ollama
import pytest
from google.genai import types as gemini
from hypothesis import given
from hypothesis import strategies as st

import jev_prune
from jev_prune import formats
from jev_prune.formats import overflow, placard
from jev_prune.model.conversation import Call, Output, Text, Thinking, Usage
from jev_prune.model.edits import DropThinking, InsertRecord, RemoveMessage, ReplaceOutput
from jev_prune.model.pairs import pair
from tests import builders
from tests.builders import ALL_FORMATS, PIXEL, Use, conversation, reads, said, source
from tests.hosts import provider as scripted
from tests.hosts.rules import refusal

LONG = source("tax", 60) + 'print("a \\ quoted line")\n'
NOISE = base64.b64encode(random.Random(0).randbytes(300_000)).decode()
TEXT = {"type": "text", "text": LONG}


def exchange(api, *messages):
    return [said("user", "Fix the tax.", api), *messages, said("assistant", "Fixed.", api)]


def claude(*content):
    call = {"type": "tool_use", "id": "a", "name": "run", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": list(content)}
    return exchange("anthropic", said("assistant", [call]), said("user", [result]))


def claude_hosted(name, content, call="server_tool_use"):
    use = {"type": call, "id": "a", "name": name, "input": {}}
    result = {"type": f"{name}_tool_result", "tool_use_id": "a", "content": content}
    return exchange("anthropic", said("assistant", [use, result]), said("user", "Go on."))


def openai(kind, output, **call):
    result = {"type": f"{kind}_call_output", "call_id": "a", "output": output}
    return exchange("responses", {"type": f"{kind}_call", "call_id": "a", **call}, result)


def openai_hosted(kind, **fields):
    return exchange("responses", {"type": f"{kind}_call", "id": "a", **fields})


def google(response, **more):
    result = {"functionResponse": {"name": "run", "response": response, **more}}
    call = {"role": "model", "parts": [{"functionCall": {"name": "run"}}]}
    return exchange("gemini", call, {"role": "user", "parts": [result]})


def bedrock(*content):
    call = {"toolUse": {"toolUseId": "a", "name": "run", "input": {}}}
    result = {"toolResult": {"toolUseId": "a", "content": list(content)}}
    return exchange("converse", said("assistant", [call]), said("user", [result]))


def ai_sdk(kind, value):
    named = {"toolCallId": "a", "toolName": "run"}
    result = {"type": "tool-result", **named, "output": {"type": kind, "value": value}}
    call = {"type": "tool-call", **named, "input": {}}
    return exchange("vercel", said("assistant", [call]), said("tool", [result]))


def ran(stdout, stderr, code=0):
    return {"stdout": stdout, "stderr": stderr, "outcome": {"type": "exit", "exit_code": code}}


DOCUMENT = {
    "type": "document",
    "source": {"type": "text", "media_type": "text/plain", "data": LONG},
}
FOUND = {"type": "search_result", "source": "wiki", "title": "Tax", "content": [TEXT]}
PDF = {"type": "base64", "media_type": "application/pdf", "data": NOISE}
TEXT_RESULTS = {
    "search results": claude(FOUND, FOUND | {"title": "More tax"}),
    "a text document": claude(DOCUMENT | {"title": "Tax"}),
    "a content document": claude(DOCUMENT | {"source": {"type": "content", "content": [TEXT]}}),
    "a page beside its tabs": claude(TEXT, {"type": "browser_state", "tabs": []}),
    "hosted MCP": claude_hosted("mcp", [TEXT], "mcp_tool_use"),
    "a fetched page": claude_hosted(
        "web_fetch", {"type": "web_fetch_result", "url": "u", "content": DOCUMENT | {"title": "T"}}
    ),
    "hosted bash": claude_hosted(
        "bash_code_execution",
        {"type": "bash_code_execution_result", "stdout": LONG, "stderr": "w", "return_code": 1},
    ),
    "a hosted view": claude_hosted(
        "text_editor_code_execution",
        {"type": "text_editor_code_execution_view_result", "file_type": "text", "content": LONG},
    ),
    "two shell commands": openai("shell", [ran("ok", ""), ran(LONG, "failed", 2)], action={}),
    "stderr alone": openai("shell", [ran("", LONG, 1)], action={}),
    "a patch": openai("apply_patch", LONG, operation={"path": "a"}),
    "an MCP call": openai_hosted("mcp", name="run", arguments="{}", output=LONG),
    "a file search": openai_hosted("file_search", results=[{"text": LONG}, {"text": "more"}]),
    "interpreter logs": openai_hosted("code_interpreter", code="1", outputs=[{"logs": LONG}]),
    "a legacy function": exchange(
        "chat",
        {"role": "assistant", "function_call": {"name": "run", "arguments": "{}"}},
        {"role": "function", "name": "run", "content": LONG},
    ),
    "Gemini text": google({"result": LONG}),
    "Gemini JSON": google({"run": {"stdout": LONG, "lines": [1, 2]}, "exit_code": 1}),
    "Converse JSON": bedrock({"json": {"log": LONG}}),
    "a Converse search": bedrock({"searchResult": FOUND | {"content": [{"text": LONG}]}}),
    "a Converse document": bedrock({"document": {"name": "tax", "source": {"text": LONG}}}),
    "AI SDK JSON": ai_sdk("json", {"log": LONG}),
    "an AI SDK error": ai_sdk("error-json", [{"log": LONG}]),
    "AI SDK parts": ai_sdk("content", [TEXT]),
}
IMAGE_URL = f"data:image/png;base64,{NOISE}"
MEDIA_RESULTS = {
    "a PDF": claude({"type": "document", "source": PDF}),
    "an uploaded image": claude({"type": "image", "source": {"type": "file", "file_id": "f"}}),
    "a fetched PDF": claude_hosted(
        "web_fetch", {"type": "web_fetch_result", "content": {"type": "document", "source": PDF}}
    ),
    "a screenshot": openai("computer", {"type": "computer_screenshot", "image_url": IMAGE_URL}),
    "an uploaded screenshot": openai("computer", {"type": "computer_screenshot", "file_id": "f"}),
    "sound": openai(
        "function",
        [{"type": "input_audio", "format": "mp3", "audio_url": f"data:audio/mp3;base64,{NOISE}"}],
        name="run",
    ),
    "a linked file": openai("function", [{"type": "input_file", "file_url": "http://a"}], name="r"),
    "a Gemini image": google({}, parts=[{"inlineData": {"mimeType": "image/png", "data": NOISE}}]),
    "a Converse video": bedrock({"video": {"format": "mp4", "source": {"bytes": NOISE}}}),
    "an AI SDK image": ai_sdk(
        "content", [{"type": "image-data", "data": NOISE, "mediaType": "image/png"}]
    ),
}


def only_output(messages):
    [output] = (item for item in formats.read(messages).items if isinstance(item, Output))
    return output


@pytest.mark.parametrize("kind", TEXT_RESULTS)
def test_a_result_is_cut_and_recalled_without_escapes(kind):
    messages = TEXT_RESULTS[kind]
    untouched = copy.deepcopy(messages)
    result = jev_prune.prune(messages, 0.2)
    [recall_id] = result.archived.values()
    assert messages == untouched
    assert len(json.dumps(result.messages)) < len(json.dumps(messages)) / 2
    assert LONG in jev_prune.recall(recall_id)
    assert only_output(result.messages).is_error == only_output(messages).is_error
    again = jev_prune.prune(result.messages, 0)
    assert list(again.archived.values()) == [recall_id]


@pytest.mark.parametrize("kind", MEDIA_RESULTS)
def test_media_are_cut_and_never_count_as_text(kind):
    result = jev_prune.prune(MEDIA_RESULTS[kind], 0)
    [recall_id] = result.archived.values()
    assert result.tokens_before < 30_000
    assert len(json.dumps(result.messages)) < 4000
    assert recall_id in only_output(result.messages).text
    assert jev_prune.recall_attachments(recall_id) == only_output(MEDIA_RESULTS[kind]).attachments


@pytest.mark.parametrize("kind", TEXT_RESULTS | MEDIA_RESULTS)
def test_an_original_can_be_written_back(kind):
    messages = (TEXT_RESULTS | MEDIA_RESULTS)[kind]
    was = only_output(messages)
    undo = ReplaceOutput(was.at, was.call_id, was.text, was.attachments)
    pruned = jev_prune.prune(messages, 0).messages
    assert only_output(formats.write(pruned, formats.recognise(messages), [undo])) == was


@pytest.mark.parametrize("kind", TEXT_RESULTS)
def test_a_fold_takes_a_call_with_its_result_and_quotes_no_output(kind):
    api = formats.recognise(TEXT_RESULTS[kind])
    padded = [Use(f"w{n}", "ok", "write", {"text": source(f"w{n}")}) for n in range(20)]
    later = conversation(padded, api)
    result = jev_prune.prune([*TEXT_RESULTS[kind], *later], 0, fold=True)
    assert result.decisions[0].action == "folded"
    assert LONG in jev_prune.recall(result.decisions[0].recall_id)
    assert "tax_step" not in json.dumps(result.messages)
    assert refusal(result.messages, api) == ""


def test_a_cut_keeps_the_shape_that_the_provider_fixes():
    shell = jev_prune.prune(TEXT_RESULTS["two shell commands"], 0).messages[2]["output"]
    assert [command["outcome"]["exit_code"] for command in shell] == [0, 2]
    browsed = jev_prune.prune(TEXT_RESULTS["a page beside its tabs"], 0).messages[2]["content"]
    assert [part["type"] for part in browsed[0]["content"]] == ["text", "browser_state"]
    shot = jev_prune.prune(MEDIA_RESULTS["an uploaded screenshot"], 0).messages[2]["output"]
    assert shot.keys() == {"type", "image_url"} and shot["type"] == "computer_screenshot"


def test_no_two_characters_of_a_recall_id_are_drawn_alike():
    letters = "abcdefghijklmnopqrstuvwxyz234567 "
    pictures = (base64.b64decode(placard.of(letter).data) for letter in letters)
    assert len({png.partition(b"IDAT")[2] for png in pictures}) == len(letters)


@pytest.mark.parametrize(
    "messages",
    [
        claude(FOUND | {"citations": {"enabled": True}}),
        claude(TEXT, {"type": "tool_reference", "tool_name": "run"}),
        claude_hosted("web_search", [{"title": "Tax", "encrypted_content": NOISE[:40_000]}]),
        openai_hosted("image_generation", result=NOISE),
        openai_hosted("mcp", name="run", output=LONG, approval_request_id="b"),
    ],
)
def test_what_the_provider_needs_whole_is_pinned(messages):
    result = jev_prune.prune(messages, 0)
    assert result.messages == messages and result.decisions[0].action == "pinned"
    assert result.tokens_before < 12_000


@pytest.mark.parametrize(
    ("api", "part"),
    [
        ("chat", {"type": "input_audio", "input_audio": {"format": "wav", "data": NOISE}}),
        ("chat", {"type": "video_url", "video_url": {"url": f"data:video/mp4;base64,{NOISE}"}}),
        ("vercel", {"type": "image", "image": NOISE}),
        ("vercel", {"type": "file", "mediaType": "audio/mpeg", "data": NOISE}),
        ("converse", {"audio": {"format": "mp3", "source": {"bytes": base64.b64decode(NOISE)}}}),
    ],
)
def test_what_the_user_attaches_is_not_text(api, part):
    [text] = formats.read([{"role": "user", "content": [part]}], api).items
    assert (text.text, [one.data for one in text.attachments]) == ("", [NOISE])


def test_boto3_sends_an_image_that_was_put_back_as_it_was():
    messages = conversation([Use("a", "", image=True)], "converse")
    was = only_output(messages)
    undo = ReplaceOutput(was.at, "a", "", was.attachments)
    back = formats.write(messages, "converse", [undo])
    operation = botocore.session.Session().get_service_model("bedrock-runtime")
    sent = botocore.serialize.create_serializer("rest-json").serialize_to_request(
        {"modelId": "m", "messages": back}, operation.operation_model("Converse")
    )
    assert json.loads(sent["body"])["messages"] == json.loads(json.dumps(back)) == messages


def test_the_sdks_own_objects_are_pruned_and_still_validate():
    steps = [Use("", LONG, image=True), Use("", source("rate"))]
    for api, kind in (("gemini", gemini.Content), ("ollama", ollama.Message)):
        spelled = conversation(steps, api)
        if api == "ollama":
            spelled[2]["images"] = [ollama.Image(value=PIXEL)]
        result = jev_prune.prune([kind.model_validate(message) for message in spelled], 0)
        assert [decision.action for decision in result.decisions] == ["shortened"] * 2
        assert all(kind.model_validate(message) for message in result.messages)


# Call ids


@pytest.mark.parametrize("api", ALL_FORMATS)
@pytest.mark.parametrize("call_id", ["", "call_0"])
def test_ids_may_be_empty_or_recur(api, call_id):
    first, second, third = (Use(call_id, use.output, "read", use.arguments) for use in reads(3))
    result = jev_prune.prune(conversation([first, [second, third]], api), 0)
    recalled = [jev_prune.recall(decision.recall_id) for decision in result.decisions]
    assert recalled == [first.output, second.output, third.output]


@pytest.mark.parametrize(
    ("named", "answered"),
    [
        ([{}, {}], ["read", "grep"]),
        ([{"tool_name": "grep"}, {"tool_name": "read"}], ["grep", "read"]),
        ([{"tool_call_id": "x"}, {"tool_call_id": "y"}], ["read", "grep"]),
    ],
)
def test_a_result_finds_its_call_by_name_or_else_by_order(named, answered):
    calls = [{"function": {"name": name, "arguments": {}}} for name in ("read", "grep")]
    results = [{"role": "tool", "content": "ok", **fields} for fields in named]
    items = formats.read([{"role": "assistant", "tool_calls": calls}, *results]).items
    pairs = pair(items)
    assert [items[pairs[position]].name for position in (2, 3)] == answered


# Recognition


@pytest.mark.parametrize("api", ALL_FORMATS)
def test_a_format_is_known_by_its_content(api):
    messages = conversation([reads(2), "And the tax."], api, thinking=True)
    assert formats.recognise(messages) == api
    assert formats.recognise({builders.history_key(api): messages}) == api


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ({"type": "human", "content": "Hi"}, "LangChain"),
        ({"kind": "request", "parts": [{"part_kind": "user-prompt"}]}, "Pydantic AI"),
        ({"role": "user", "parts": [{"type": "text", "text": "Hi"}]}, "UI message"),
        (said("tool", [{"type": "tool-result", "toolCallId": "a", "result": 1}]), "AI SDK 4"),
        (said("assistant", [{"type": "toolCall", "id": "a"}]), "Pi"),
        (said("assistant", [{"type": "tool_call", "id": "a"}]), "tool_call"),
        (said("user", [{"novelty": 1}]), "no type"),
        ({"role": "narrator", "content": "Hi"}, "narrator"),
    ],
)
def test_an_unknown_shape_is_refused_by_name(message, name):
    for messages in ([message], [said("user", "Hi"), message]):
        with pytest.raises(jev_prune.InputError, match=name):
            jev_prune.prune(messages)


def spoil(value, chance, junk):
    """`value` with one of its members, at any depth, replaced."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.15:
        return junk
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value = copy.copy(value)
    value[key] = spoil(value[key], chance, junk)
    return value


@pytest.mark.parametrize("junk", [None, 7, "", "x", [], [7], {}, {"type": []}, True])
def test_a_damaged_message_is_refused_or_read_and_never_crashes(junk):
    chance = random.Random(0)
    built = [conversation([Use("a", "ok", image=True)], api, thinking=True) for api in ALL_FORMATS]
    for messages in [*built, *TEXT_RESULTS.values(), *MEDIA_RESULTS.values()] * 25:
        damaged = spoil(messages, chance, junk)
        try:
            read = formats.read(damaged)
        except jev_prune.InputError:
            continue
        outputs = (item for item in read.items if isinstance(item, Output) and not item.pin)
        edits = [ReplaceOutput(o.at, o.call_id, "cut") for o in outputs if o.text or o.attachments]
        after = formats.read(formats.write(damaged, read.format, edits), read.format).items
        assert sum(isinstance(o, Output) and o.text == "cut" for o in after) == len(edits)


# Writing


@pytest.mark.parametrize("api", ALL_FORMATS)
@given(folded=st.sets(st.integers(0, 3), min_size=1), asks_again=st.booleans())
def test_a_record_is_valid_wherever_it_lands(api, folded, asks_again):
    messages = conversation(reads(4, 1), api, closing=None)
    calls = [item.at[0] for item in formats.read(messages, api).items if isinstance(item, Call)]
    gone = [0] * (not asks_again) + [calls[step] + n for step in folded for n in (0, 1)]
    edits = [InsertRecord(0, "A record."), *map(RemoveMessage, gone)]
    written = formats.write(messages, api, edits)
    assert refusal(written, api) == ""
    items = formats.read(written, api).items
    assert items[0] == Text("user", "A record.", at=(0,))
    assert len(pair(items)) == 4 - len(folded)


@pytest.mark.parametrize("api", [*ALL_FORMATS, "pi"])
def test_thinking_can_be_dropped_from_a_list_of_one_message(api):
    if api == "pi":
        thought = {"type": "thinking", "thinking": "Next step.", "thinkingSignature": "sig-a"}
        reply = said("assistant", [thought, {"type": "text", "text": "Done."}])
    else:
        reply = conversation(reads(1), api, thinking=True)[1]
    items = formats.read([reply], api).items
    drops = [DropThinking(item.at) for item in items if isinstance(item, Thinking)]
    written = formats.write([reply], api, drops)
    assert "sig-" not in json.dumps(written) and "Next step." not in json.dumps(written)
    assert formats.read(written, api).items == [i for i in items if not isinstance(i, Thinking)]


@pytest.mark.parametrize(
    ("api", "block"),
    [
        ("anthropic", TEXT | {"cache_control": {"type": "ephemeral", "ttl": "1h"}}),
        ("chat", TEXT | {"prompt_cache_breakpoint": {"mode": "explicit"}}),
        ("converse", {"cachePoint": {"type": "default"}}),
    ],
)
def test_a_fold_hands_the_only_cache_mark_to_its_record(api, block):
    marked, mark = {"role": "user", "content": [block]}, list(block)[-1]
    edits = [InsertRecord(0, "A record."), RemoveMessage(0)]
    for rest in ([], [marked]):
        written = formats.write([marked, said("assistant", "Ok.", api), *rest], api, edits)
        assert json.dumps(written).count(mark) == 1


@pytest.mark.parametrize("mark", ["cache_control", "prompt_cache_breakpoint"])
def test_a_cache_mark_on_an_attachment_moves_to_the_excerpt(mark):
    image = {"type": "input_image", "image_url": IMAGE_URL, mark: {"mode": "explicit"}}
    [part] = jev_prune.prune(openai("function", [image], name="r"), 0).messages[2]["output"]
    assert (part["type"], part[mark]) == ("input_text", {"mode": "explicit"})


# Requests and replies


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("anthropic", lambda tool: {"tools": [tool], "max_tokens": 9}),
        ("chat", lambda tool: {"tools": [tool], "max_completion_tokens": 9}),
        ("responses", lambda tool: {"tools": [tool], "max_output_tokens": 9}),
        ("gemini", lambda tool: {"tools": [tool], "generationConfig": {"maxOutputTokens": 9}}),
        (
            "gemini",
            lambda t: {"config": gemini.GenerateContentConfig(tools=[t], max_output_tokens=9)},
        ),
        ("converse", lambda t: {"toolConfig": {"tools": [t]}, "inferenceConfig": {"maxTokens": 9}}),
        ("vercel", lambda tool: {"tools": {tool["name"]: tool}, "maxOutputTokens": 9}),
        ("ollama", lambda t: {"tools": [ollama.Tool(**t)], "options": {"num_predict": 9}}),
    ],
)
def test_a_requests_tools_and_reply_limit(api, body):
    request = body(jev_prune.recall_tool(api)) | {builders.history_key(api): []}
    assert (formats.tool_names(request, api), formats.reply_limit(request, api)) == (["recall"], 9)
    assert "recall" in formats.read(request, api).items[0].text


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ({}, 0),
        ({"cache_control": {"type": "ephemeral"}}, 300),
        ({"prompt_cache_options": {"ttl": "12h"}}, 43_200),
        ({"messages": [said("user", [TEXT | {"cache_control": {"ttl": "1h"}}])]}, 3600),
    ],
)
def test_the_cache_lifetime_that_a_request_asks_for(fields, seconds):
    assert formats.read({"messages": []} | fields).cache_seconds == seconds


CLAUDES = {
    "input_tokens": 10,
    "cache_creation_input_tokens": 30,
    "cache_read_input_tokens": 60,
    "output_tokens": 5,
}
ROUNDS = [{"type": "message", "input_tokens": 70}, CLAUDES | {"type": "message"}, {"type": "x"}]
OPENAIS = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 5}
GOOGLES = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "thoughtsTokenCount": 5}
AMAZONS = {"inputTokens": 40, "cacheReadInputTokens": 60, "outputTokens": 5}


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("anthropic", {"type": "message_start", "message": {"usage": CLAUDES}}),
        ("anthropic", {"usage": {"input_tokens": 170, "iterations": ROUNDS}}),
        ("chat", {"usage": CLAUDES | {"prompt_tokens": 100}}),
        (
            "chat",
            {
                "usage": {
                    "prompt_tokens": 100,
                    "prompt_cache_hit_tokens": 60,
                    "completion_tokens": 5,
                }
            },
        ),
        ("responses", {"response": {"usage": OPENAIS}}),
        ("responses", {"usage": CLAUDES | OPENAIS}),
        ("gemini", {"usageMetadata": GOOGLES}),
        ("converse", {"metadata": {"usage": AMAZONS}}),
        ("vercel", {"usage": {"inputTokens": 100, "cachedInputTokens": 60, "outputTokens": 5}}),
    ],
)
def test_usage(api, reply):
    assert formats.get(api).usage(reply) == Usage(100, 5, 60)
    assert formats.get(api).usage({"usage": {"input_tokens": "many"}, "message": "Hi"}) is None


def test_a_sum_over_a_server_tools_rounds_is_not_taken_for_the_context():
    summed = CLAUDES | {"server_tool_use": {"web_search_requests": 3}}
    assert formats.get("anthropic").usage({"usage": summed}) == Usage(0, 5)


@pytest.mark.parametrize(
    ("error", "limit"),
    [
        (r"prompt is too long: 210000 tokens \u003e 200000 maximum", 200_000),
        ("This model's maximum context length is 128,000 tokens. You sent 130,000.", 128_000),
        ("The input token count (9) exceeds the maximum number of tokens allowed (8).", 8),
        ("This model's maximum prompt length is 8 but the request contains 9 tokens.", 8),
        ("Your request exceeded model token limit: 8 (requested: 9)", 8),
        ("prompt token count of 9 exceeds the limit of 8", 8),
        ("Current length is 9 while limit is 8", 8),
        ("Input is too long for requested model.", 0),
        ("Please reduce the length of the messages or completion.", 0),
        ("invalid params, context window exceeds limit", 0),
        ("Too many tokens, please wait before trying again.", None),
        ("Rate limit reached: limit 30000, requested 31000", None),
    ],
)
def test_overflow_wordings(error, limit):
    assert overflow.limit_in(error) == limit


def test_ollamas_client_runs_a_loop_that_outgrows_its_window():
    files = reads(24)
    tools = [jev_prune.recall_tool("ollama")]
    with scripted.Provider(window=9000) as provider:
        calls = [scripted.Call("read", use.arguments) for use in files]
        provider.script(*(scripted.Reply(calls=[call], thinking="Next.") for call in calls))
        client = ollama.Client(provider.url, trust_env=False)
        messages, outputs = [{"role": "user", "content": "Read every part."}], iter(files)
        while True:
            result = jev_prune.prune(messages, target_tokens=6000, model="qwen3:32b")
            reply = client.chat("qwen3:32b", result.messages, tools=tools).message
            if not reply.tool_calls:
                break
            answer = {"role": "tool", "tool_name": "read", "content": next(outputs).output}
            messages = [*result.messages, reply, answer]
    assert reply.content == scripted.DONE and not provider.refused
    assert provider.count("".join(use.output for use in files)) > 2 * provider.window
    assert provider.tasks[-1].text("thinking").count("Next.") == len(files)
    number, cut = next((n, d) for n, d in enumerate(result.decisions) if d.recall_id)
    assert files[number].output.strip() in jev_prune.run_recall_tool({"id": cut.recall_id})
