"""The plugin's MCP server: the common one, and the tool that Codex's hooks call."""

import asyncio
import json
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.mcpserver import Context

from jev_prune import mcp, settings
from jev_prune.errors import PruneError
from jev_prune.hosts.codex import INSTALLER, config, control

_WATCH_SECONDS = 5
_FIELD = "choice"
_PROJECT = str(Path.cwd())
"""Codex starts a server for each thread, in that thread's folder."""


async def hook(
    context: Context[Any, Any], event: str, turn: str, prompt: str = "", trigger: str = ""
) -> types.CallToolResult | types.InputRequiredResult:
    """For Codex's hooks only: shows the gateway's question and its notices."""
    thread = (context.request_context.meta or {}).get("threadId")
    message = {"thread": thread, "event": event, "turn": turn, "prompt": prompt, "trigger": trigger}
    # Since 2026-07-28, a client brings the answer by calling again.
    answer = (context.input_responses or {}).get(_FIELD)
    if answer is None:
        reply = await asyncio.to_thread(_tell_gateway, message)
        if "question" not in reply:
            return _output(reply.get("output", {}))
        title, form = reply["question"]["title"], _form(reply["question"]["choices"])
        if (context.protocol_version or "") >= "2026-07-28":
            params = types.ElicitRequestFormParams(message=title, requested_schema=form)
            return types.InputRequiredResult(
                input_requests={_FIELD: types.ElicitRequest(params=params)}
            )
        answer = await context.session.elicit_form(title, form, context.request_id)
    assert isinstance(answer, types.ElicitResult)
    label = (answer.content or {}).get(_FIELD) if answer.action == "accept" else None
    answered = message | {"answer": label, "declined": answer.action == "decline"}
    await asyncio.to_thread(_tell_gateway, answered)
    return _output({})


def _form(choices: list[str]) -> dict[str, Any]:
    field = {"type": "string", "title": "jev-prune", "enum": choices}
    return {"type": "object", "properties": {_FIELD: field}, "required": [_FIELD]}


def _output(output: dict[str, Any]) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(output))])


def _tell_gateway(message: dict[str, Any]) -> dict[str, Any]:
    project = _PROJECT
    chosen, fault = settings.load_leniently(project)
    message = message | {"settings": asdict(chosen), "fault": fault, "project": project}
    try:
        if (route := config.route()) is None:
            return {}
        control.ensure(route)
        return control.call(route, "hook", message)
    except (PruneError, OSError, ValueError) as error:
        return {"output": {"systemMessage": f"jev-prune failed: {error}. Run `jev-prune doctor`."}}


def _keep_gateway_up() -> None:
    """Codex also sends requests that no hook precedes."""
    with suppress(PruneError, OSError):
        if config.route() is None:
            INSTALLER.refresh()  # A plugin with hooks is refreshed by the gateway, as it leaves.
    while True:
        with suppress(PruneError, OSError):
            if route := config.route():
                control.ensure(route)
        time.sleep(_WATCH_SECONDS)


def main() -> None:
    threading.Thread(target=_keep_gateway_up, daemon=True).start()
    server = mcp.build()
    # Codex hides a tool with this mark from the model, which must not answer for the user.
    server.add_tool(hook, meta={"ui": {"visibility": ["app"]}}, structured_output=False)
    server.run()


if __name__ == "__main__":
    main()
