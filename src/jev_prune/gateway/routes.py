"""Which paths take a history, and in what format."""

import re
from dataclasses import dataclass, replace
from urllib.parse import unquote


@dataclass(frozen=True, slots=True)
class Route:
    format: str
    """Empty where a cloud passes on each maker's own format, so that only the body can tell."""
    generates: bool = True
    """False if the provider only counts or compacts the history."""
    streams: bool = False
    """Whether the reply comes bit by bit, even if it is one JSON document."""
    model: str = ""
    """The model that the path names."""


_GOOGLE = r"/(?:models|tunedModels|endpoints)/(?P<model>[^/]+)"
_BEDROCK = r"/model/(?P<model>.+)"

# By the end of the path. The first match counts.
_ROUTES = {
    r"/responses": Route("responses"),
    r"/responses/(?:compact|input_tokens)": Route("responses", generates=False),
    r"/messages": Route("anthropic"),
    r"/messages/count_tokens": Route("anthropic", generates=False),
    r"/chat/completions": Route("chat"),
    r"/api/chat": Route("ollama"),
    _GOOGLE + ":generateContent": Route("gemini"),
    _GOOGLE + ":streamGenerateContent": Route("gemini", streams=True),
    _GOOGLE + ":countTokens": Route("gemini", generates=False),
    r"/models/count-tokens:rawPredict": Route("anthropic", generates=False),
    _GOOGLE + ":(?:rawPredict|streamRawPredict)": Route(""),
    _BEDROCK + "/converse(?:-stream)?": Route("converse"),
    _BEDROCK + "/invoke(?:-with-response-stream)?": Route(""),
}
_PATTERNS = [(re.compile(f"{end}/*$"), route) for end, route in _ROUTES.items()]
_LONGEST_PATH = 2500
"""Bedrock's model ids have up to 2,048 characters."""


def find(raw_path: str) -> Route | None:
    path = unquote(raw_path)[-_LONGEST_PATH:]
    for pattern, route in _PATTERNS:
        if found := pattern.search(path):
            return replace(route, model=found.groupdict().get("model", ""))
    return None
