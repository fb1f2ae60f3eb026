import base64
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jev_prune.live import budget
from jev_prune.model import tokens
from jev_prune.model.conversation import (
    Attachment,
    Call,
    Conversation,
    Output,
    Text,
    Thinking,
    Usage,
)

CODE = "def area(shape):\n    if shape.kind == 'square':\n        return shape.side ** 2\n" * 20
TEXTS = {
    "code": CODE,
    "prose": "The build failed because the lock file was older than the manifest. " * 20,
    "chinese": "配置文件不存在时使用默认设置并在日志中记录警告信息。" * 20,
    "base64": base64.b64encode(random.Random(1).randbytes(900)).decode(),
    "hashes": "\n".join(random.Random(n).randbytes(20).hex() for n in range(30)),
}
MODELS = ("gpt-5.5", "claude-sonnet-4-6", "claude-opus-4-8")
# Counted with o200k and with ctok's two reconstructions of Claude's tokenizers.
COUNTS = {
    "code": (400, 519, 619),
    "prose": (261, 261, 341),
    "chinese": (320, 521, 520),
    "base64": (817, 1028, 1126),
    "hashes": (719, 737, 824),
}


@pytest.mark.parametrize("kind", TEXTS)
def test_estimates_are_near_real_counts(kind):
    for model, real in zip(MODELS, COUNTS[kind], strict=True):
        assert tokens.of_text(TEXTS[kind], model) == pytest.approx(real, rel=0.25)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("openai/GPT-5.4", "openai"),
        ("o3-mini", "openai"),
        ("claude-3-5-haiku-20241022", "claude"),
        ("claude-sonnet-4-20250514", "claude"),
        ("us.anthropic.claude-opus-4-6-v1:0", "claude"),
        ("claude-opus-4.7", "claude-4.7"),
        ("claude-fable-5[1m]", "claude-4.7"),
        ("opus", "claude-4.7"),
        ("", "claude"),
        ("qwen3-coder", "claude"),
    ],
)
def test_family(model, family):
    assert tokens.family(model) == family


@given(st.text(st.characters(exclude_categories=()), min_size=1, max_size=20))
def test_estimates_grow_in_proportion(text):
    assert tokens.of_text(text) >= 1
    assert tokens.of_text(text * 4000) == pytest.approx(10 * tokens.of_text(text * 400), abs=11)


def png(width, height):
    head = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(200)
    return Attachment("image/png", base64.b64encode(head).decode())


def test_images_are_counted_by_their_pixels_up_to_the_providers_cap():
    assert tokens.of_attachment(png(750, 400)) == pytest.approx(400, abs=20)
    assert tokens.of_attachment(png(8000, 8000)) == 1600
    assert tokens.of_attachment(png(8000, 8000), "claude-opus-4-8") == 4800
    for unreadable in ("https://example.test/a.png", "é", ""):
        assert tokens.of_attachment(Attachment("image/png", unreadable)) == 1600
    assert tokens.of_item(Output("a", "", (png(750, 400),))) > 400


def test_a_pdf_is_counted_by_its_pages():
    pdf = b"%PDF-1.4 <</Type /Pages>>" + b"<</Type /Page>>" * 3
    assert (
        tokens.of_attachment(Attachment("application/pdf", base64.b64encode(pdf).decode())) == 7500
    )


def session(steps, ratio=1.0, model="mock"):
    """A conversation, and the next count of a provider with `ratio` tokens for each of ours."""
    items, count = [Text("user", "Go")], 9000
    for number in range(steps):
        step = [Call(f"c{number}", "read", {"path": "a.py"}), Output(f"c{number}", CODE * 3)]
        items += [Usage(count, model=model), *step]
        count += round(sum(tokens.of_item(item, model) for item in step) * ratio)
    return Conversation(items, model=model), count


def test_without_usage_everything_is_estimated():
    items = [Text("user", CODE), Text("assistant", CODE)]
    estimate = budget.predict(Conversation(items))
    assert estimate.tokens == sum(map(tokens.of_item, items))
    assert estimate.margin > 0
    assert budget.predict(Conversation([])) == budget.Estimate(0, 0)


@pytest.mark.parametrize("ratio", [0.6, 1.0, 1.7])
def test_the_session_teaches_its_own_tokenizer(ratio):
    conversation, real = session(5, ratio)
    estimate = budget.predict(conversation)
    assert estimate.scale == pytest.approx(ratio, rel=0.01)
    assert estimate.tokens == pytest.approx(real, abs=10)


def test_prunes_do_not_disturb_the_scale():
    conversation, _ = session(8)
    for item in conversation.items[10:]:
        if isinstance(item, Usage):
            item.input -= 5000
    for item in conversation.items[:-6]:
        if isinstance(item, Output):
            item.text = CODE * 2 + "[lines 1-60 pruned: recall abcdefghijklm]"
    assert budget.predict(conversation).scale == pytest.approx(1, rel=0.01)


def test_hidden_reasoning_is_taken_from_the_output_count_only_if_it_is_sent_again():
    reply = Text("assistant", "Done.")
    kept = Conversation([Usage(5000, 3000), Thinking("", opaque=8), reply])
    assert budget.predict(kept).tokens == 8000
    assert budget.predict(Conversation([Usage(5000, 3000), reply])).tokens < 5020


def test_a_switch_of_tokenizer_recounts_the_history():
    conversation, real = session(3, model="gpt-5.5")
    conversation.model = "claude-opus-4-8"
    estimate = budget.predict(conversation)
    assert 1.3 * real < estimate.tokens < 2 * real
    assert estimate.margin > real / 5
