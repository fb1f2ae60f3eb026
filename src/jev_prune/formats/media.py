"""Images, documents and sound, as each API spells them. None of them is ever counted as text."""

import base64
from typing import Any

from jev_prune.model.conversation import Attachment

UPLOADED = "file-id:"
"""Makes a link of the id of a file that the provider holds."""

_ANY_IMAGE, _PDF = "image/*", "application/pdf"


def of_part(part: dict[str, Any]) -> Attachment | None:
    """The attachment that a content part with a `type` holds, if it is one."""
    kind = _media_type(part)
    match part:
        case {"source": {"type": "base64", "media_type": str(kind), "data": str(data)}}:
            return Attachment(kind, data)
        case {"input_audio": {"data": str(data)} as sound}:
            return Attachment(f"audio/{sound.get('format', '*')}", data)
        case (
            {"source": {"url": str(source)}}
            | {"image_url": str(source) | {"url": str(source)}}
            | {"video_url": {"url": str(source)}}
            | {"audio_url": str(source) | {"url": str(source)}}
            | {"file_data": str(source)}
            | {"file_url": str(source)}
            | {"file": {"file_data": str(source)}}
            | {"type": "image", "image": str(source) | bytes(source)}
            | {"type": "image" | "image-data" | "audio", "data": str(source)}
            | {"type": "file" | "file-data" | "media", "data": str(source) | bytes(source)}
            | {"type": "image" | "image-url" | "file-url", "url": str(source)}
        ):
            return from_url(encoded(source), kind)
        case (
            {"source": {"file_id": str(name)}}
            | {"file": {"file_id": str(name)}}
            | {"file_id": str(name)}
            | {"fileId": str(name)}
        ):
            return Attachment(kind, UPLOADED + name)
    return None


def _media_type(part: dict[str, Any]) -> str:
    """The stated type, or else the likeliest for this kind of part."""
    if isinstance(stated := part.get("mediaType") or part.get("mimeType"), str):
        return stated
    kind = str(part.get("type"))
    if "audio" in kind:
        return f"audio/{part.get('format', '*')}"
    if "video" in kind:
        return "video/*"
    is_document = "image" not in kind and ("file" in kind or kind == "document")
    return _PDF if is_document else _ANY_IMAGE


def encoded(data: Any) -> str:
    """The Python SDKs hold as bytes what goes over the wire as base64."""
    if isinstance(data, bytes | bytearray):
        return base64.b64encode(data).decode()
    if not isinstance(data, str):
        raise TypeError(f"found {type(data).__name__} where base64 or bytes belong")
    return data


def from_url(url: str, media_type: str = _ANY_IMAGE) -> Attachment:
    header, found, data = url.partition(";base64,")
    if found and header.startswith("data:"):
        return Attachment(header.removeprefix("data:"), data)
    return Attachment(media_type, url)


def to_url(attachment: Attachment) -> str:
    if attachment.is_link:
        return attachment.data
    return f"data:{attachment.media_type};base64,{attachment.data}"


def file_id(attachment: Attachment) -> str:
    return attachment.data.removeprefix(UPLOADED) if attachment.data.startswith(UPLOADED) else ""


def kind_of(attachment: Attachment) -> str:
    """The first half of its media type: image, audio, video, text or application."""
    return attachment.media_type.partition("/")[0]
