"""The size of the next request, from the provider's last count and an estimate of the rest."""

from dataclasses import dataclass

from jev_prune import tokens
from jev_prune.conversation import Conversation, Usage


@dataclass(frozen=True, slots=True)
class Estimate:
    tokens: int
    margin: int
    """How far the provider's count may be above `tokens`."""
    scale: float = 1.0
    """The provider's tokens for each token that `jev_prune.tokens` estimates."""


def predict(conversation: Conversation) -> Estimate:
    counted = estimated = 0
    for item in reversed(conversation.items):
        if isinstance(item, Usage):
            counted = item.input
            break
        estimated += tokens.of_item(item, conversation.model)
    return Estimate(counted + estimated, 500 + estimated // 4)
