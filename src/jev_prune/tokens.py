"""Token estimates that need no tokenizer."""

from jev_prune.conversation import Attachment, Call, Item, Output, Text, Thinking


def of_text(text: str, model: str = "") -> int:
    return -(-len(text.encode("utf-8", "surrogatepass")) // 3)


def of_attachment(attachment: Attachment, model: str = "") -> int:
    return 1600


def of_item(item: Item, model: str = "") -> int:
    """An item's text and attachments, and the framing that the provider puts around it."""
    if isinstance(item, Text | Output):
        attached = sum(of_attachment(attachment, model) for attachment in item.attachments)
        return of_text(item.text, model) + attached + 4
    if isinstance(item, Call):
        return of_text(item.name + " ".join(item.strings()), model) + 10
    return of_text(item.text, model) if isinstance(item, Thinking) else 0
