"""The schema of explicit blocks."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from jev_prune.errors import InputError
from jev_prune.handoff.artifact import Kind


class SourceBlock(BaseModel):
    # A misspelt `pin` must be an error, not a block that may be dropped.
    model_config = ConfigDict(extra="forbid", strict=True)

    kind: Kind
    text: str
    id: str = Field("", description="Unique. By default b1, b2 and so on.")
    tool: str = Field("", description="The tool's name, on a call or its result.")
    call_id: str = Field("", description="What joins a call to its result.")
    verified_read: bool | None = Field(None, description="The call was checked to be only a read.")
    pin: bool = Field(False, description="Never drop this block.")
    status: Literal["open", "done", "error"] = Field(
        "done", description="Only done may be dropped."
    )


def parse(raw: Any) -> list[SourceBlock]:
    try:
        blocks = TypeAdapter(list[SourceBlock]).validate_python(raw)
    except ValidationError as error:
        problem = error.errors()[0]
        if not problem["loc"]:
            raise InputError('"blocks" must be a list') from None
        index, *names = problem["loc"]
        where = "".join(f", {name}" for name in names)
        raise InputError(f"block {int(index) + 1}{where}: {problem['msg']}") from None
    seen = set()
    for number, block in enumerate(blocks, 1):
        block.id = block.id or f"b{number}"
        if block.id in seen:
            raise InputError(f"block {number} repeats the id {block.id!r}")
        seen.add(block.id)
    return blocks
