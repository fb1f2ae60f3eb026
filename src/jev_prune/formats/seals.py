"""Sealed thinking, as routers and SDKs carry it outside the maker's own format."""

from typing import Any

from jev_prune.formats import parts
from jev_prune.formats.parts import Part, dig, optional
from jev_prune.model.conversation import Address, Thinking
from jev_prune.model.facts import Maker

_MAKERS: dict[str, Maker] = {
    "anthropic": "anthropic",
    "openai": "openai",
    "azure": "openai",
    "google": "google",
    "unknown": "",
    "": "",
}


def of_details(details: Any, text: str, at: Address) -> Thinking:
    """OpenRouter's `reasoning_details` or LiteLLM's `thinking_blocks`, which stay or go whole."""
    blocks = parts.objects_in(details)
    said = (optional(b.get("text") or b.get("thinking") or b.get("summary")) for b in blocks)
    thinking = Thinking(text or "\n".join(filter(None, said)), at=at)
    for block in blocks:
        seal = optional(block.get("signature") or block.get("data"))
        thinking.opaque += len(seal)
        if seal and not thinking.signature:
            thinking.signature = seal
            thinking.sealed_by = _MAKERS.get(optional(block.get("format")).split("-")[0], "other")
    return thinking


def of_provider_options(options: Any, text: str, at: Address) -> Thinking:
    """The AI SDK files a seal under the name of the provider that passed it on."""
    for filed in options.values() if isinstance(options, dict) else ():
        if details := dig(filed, "reasoning_details"):
            return of_details(details, text, at)
        if seal := optional(dig(filed, "signature") or dig(filed, "redactedData")):
            return Thinking(text, seal, len(seal), at, "anthropic")
        if seal := optional(dig(filed, "thoughtSignature")):
            return Thinking(text, seal, len(seal), at, "google")
        seal, name = optional(dig(filed, "reasoningEncryptedContent")), dig(filed, "itemId")
        if seal or name:
            return Thinking(text, seal or optional(name), len(seal), at, "openai", bool(name))
    return Thinking(text, at=at)


def without_details(holder: Part, key: str) -> Part:
    """OpenRouter's SDK repeats a reply's seal in the options, under `key`, of each of its calls."""
    if not dig(holder, key, "openrouter", "reasoning_details"):
        return holder
    rest = {k: v for k, v in holder[key]["openrouter"].items() if k != "reasoning_details"}
    return holder | {key: holder[key] | {"openrouter": rest}}
