"""The MCP server: `recall` and `handoff` for any MCP client."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent, ToolAnnotations
from pydantic import BaseModel, Field

from jev_prune import settings, transcripts
from jev_prune.errors import InputError, PruneError
from jev_prune.handoff import Handoff, from_blocks, from_transcript
from jev_prune.handoff.blocks import SourceBlock
from jev_prune.live.pruner import Target, session_name
from jev_prune.model.conversation import Output
from jev_prune.pruning.keys import digest
from jev_prune.scorers import judge_for
from jev_prune.store import Archived, Store, recalls
from jev_prune.store.recalls import ARGUMENTS

MAX_BLOCKS = 10_000


@dataclass(frozen=True, slots=True)
class Caller:
    host: str
    session: str
    transcript: Callable[[], Path]


def codex_caller(meta: Mapping[str, Any]) -> Caller | None:
    """Codex names the calling thread in every request. A model cannot set that field."""
    thread = meta.get("threadId")
    if not isinstance(thread, str) or not thread:
        return None
    from jev_prune.transcripts.codex import current_rollout

    return Caller("codex", thread, lambda: current_rollout(thread))


class Written(BaseModel):
    text: str = Field(description="The handoff, or its first page if `complete` is false.")
    complete: bool
    recall_id: str | None = Field(description="Where all of a longer handoff is archived.")
    kept: int = Field(description="Blocks that stay whole.")
    shortened: int
    dropped: int
    notes: list[str]


def build(
    caller: Callable[[Mapping[str, Any]], Caller | None] = codex_caller,
) -> MCPServer[Any]:
    """`caller` tells from a request's `_meta` whose session it is, if it can."""
    server: MCPServer[Any] = MCPServer("jev-prune", version=version("jev-prune"), log_level="ERROR")

    def who(context: Context[Any, Any]) -> Caller | None:
        return caller(context.request_context.meta or {})

    # Given structured content, Codex shows the model only that: escaped JSON, and no images.
    @server.tool(
        description=recalls.DESCRIPTION,
        annotations=_annotations(read_only=True),
        structured_output=False,
    )
    def recall(
        context: Context[Any, Any],
        id: Annotated[str, Field(description=ARGUMENTS["id"])] = "",
        lines: Annotated[str, Field(description=ARGUMENTS["lines"])] = "",
        chars: Annotated[str, Field(description=ARGUMENTS["chars"])] = "",
        search: Annotated[str, Field(description=ARGUMENTS["search"])] = "",
    ) -> CallToolResult:
        known = who(context)
        arguments = {"id": id, "lines": lines, "chars": chars, "search": search}
        try:
            with Store.open(create=False) as store:
                name = session_name(known.host, known.session) if known else None
                answer = recalls.answer(store, arguments, name)
        except PruneError as error:
            raise ToolError(str(error)) from None
        content: list[ContentBlock] = [TextContent(text=answer.text)]
        for attachment in answer.attachments:
            if attachment.media_type.startswith("image/") and not attachment.is_link:
                content.append(ImageContent(data=attachment.data, mime_type=attachment.media_type))
            else:
                where = attachment.data[:2000] if attachment.is_link else "`jev-prune recall -o`"
                content.append(TextContent(text=f"[{attachment.media_type}: see {where}]"))
        return CallToolResult(content=content, is_error=answer.is_error)

    @server.tool(annotations=_annotations(read_only=False))
    def handoff(
        context: Context[Any, Any],
        goal: Annotated[str, Field(description="What the next session is to do.")],
        blocks: Annotated[
            list[SourceBlock] | None,
            Field(max_length=MAX_BLOCKS, description="Leave out to use this thread's own history."),
        ] = None,
        format: Literal["markdown", "json"] = "markdown",
    ) -> Annotated[CallToolResult, Written]:
        """Write a handoff for a fresh session or another agent: the goal, the user's messages, the
        files changed and the latest work, verbatim. The current session does not change."""
        try:
            with Store.open() as store:
                known = who(context)
                written = _bounded(_handoff(goal, blocks, known, store), format, known, store)
        except (PruneError, OSError) as error:
            raise ToolError(str(error)) from None
        content: list[ContentBlock] = [TextContent(text=written.text)]
        return CallToolResult(content=content, structured_content=written.model_dump())

    return server


def _annotations(read_only: bool) -> ToolAnnotations:
    """`handoff` adds to the archive, and reaches a service if the user chose the Jev scorer."""
    try:
        is_local = read_only or settings.load().scorer == "local"
    except InputError:  # Recall must outlive a typo in the settings; `handoff` will report it.
        is_local = False
    return ToolAnnotations(
        read_only_hint=read_only,
        destructive_hint=False,
        idempotent_hint=True,
        open_world_hint=not is_local,
    )


def _handoff(
    goal: str, blocks: list[SourceBlock] | None, caller: Caller | None, store: Store
) -> Handoff:
    chosen = settings.load()
    if blocks is not None:
        return from_blocks(goal, blocks, judge_for(chosen))
    if caller is None:
        raise InputError("this client does not say which session is calling, so give `blocks`")
    return from_transcript(transcripts.read(caller.transcript()), goal, Target(), store, chosen)


def _bounded(handoff: Handoff, format: str, caller: Caller | None, store: Store) -> Written:
    """A long handoff would refill the context that it is meant to leave, so it is archived."""
    text = "".join(handoff.json() if format == "json" else handoff.markdown())
    recall_id = None
    if len(text) > recalls.PAGE_CHARS:
        session = session_name(caller.host, caller.session) if caller else "mcp:handoffs"
        recall_id = store.recall_id(session, digest(text))
        store.commit(session, {recall_id: Archived(Output("handoff", text), "handoff")})
        text = (
            f"The handoff has {len(text):,} characters, and this is its start. In the new session, "
            f"run `jev-prune recall {recall_id}` or recall that id to read all of it.\n\n"
            f"{text[: recalls.PAGE_CHARS // 4]}"
        )
    actions = [verdict.action for verdict in handoff.decisions]
    return Written(
        text=text,
        complete=recall_id is None,
        recall_id=recall_id,
        kept=actions.count("kept") + actions.count("pinned"),
        shortened=actions.count("shortened"),
        dropped=actions.count("dropped"),
        notes=handoff.notes,
    )
