"""How providers say that a request is too long. Any of them can stand behind any format."""

import re

_LONGEST_ERROR = 20_000

# N stands for the limit. They go first, since a wording may match both lists.
_WITH_LIMIT = (
    r"prompt is too long: [\d,]+ tokens (?:>|\\u003e|&gt;) N",  # Anthropic
    r"exceed context limit: [\d,]+ \+ [\d,]+ (?:>|\\u003e|&gt;) N",  # Anthropic, with max_tokens
    r"maximum (?:context|prompt) length (?:is|of|\() ?N",  # OpenAI, OpenRouter, vLLM, xAI
    r"input tokens exceed the configured limit of N",  # OpenAI
    r"model with N maximum context length",  # Mistral
    r"exceeds the maximum number of tokens allowed \(?N",  # Gemini
    r"exceeded model token limit: ?N",  # Kimi
    r"prompt token count of [\d,]+ exceeds the limit of N",  # Copilot
    r"current length is [\d,]+ while limit is N",  # Cerebras
    r"exceeds the available context size \(N",  # llama.cpp
    r"longer than the model's context length \(N",  # Together, SGLang
)
_WITHOUT_LIMIT = (
    r"context_length_exceeded|model_context_window_exceeded",
    r"prompt (?:is )?too long|maximum context length",
    r"exceeds? (?:the )?(?:available )?context",
    r"exceeds the maximum number of tokens",
    r"input is too long|too many input tokens",  # Bedrock
    r"reduce the length of the messages",  # Groq
    r"context window exceeds limit",  # MiniMax
    r"greater than the context length",  # LM Studio
)
_NUMBER = r"(\d{1,3}(?:,\d{3}){1,2}|\d{1,9})"
_STATING = tuple(wording.replace("N", _NUMBER) for wording in _WITH_LIMIT)

PATTERN = "|".join(_STATING + _WITHOUT_LIMIT)
"""Matches any of them in lower case. It is valid in JavaScript too."""


def limit_in(error: str) -> int | None:
    """None if the error is no overflow. Otherwise the limit that it states, or 0."""
    error = error[:_LONGEST_ERROR].lower()
    for wording in _STATING:
        if found := re.search(wording, error):
            return int(found[1].replace(",", ""))
    return 0 if any(re.search(wording, error) for wording in _WITHOUT_LIMIT) else None
