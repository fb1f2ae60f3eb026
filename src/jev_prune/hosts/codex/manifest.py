"""The plugin's files that depend on where and how jev-prune is installed."""

import json
import math
import os
import re
import shlex
from pathlib import Path
from typing import Any

from jev_prune import hosts, settings
from jev_prune.errors import InputError
from jev_prune.hosts.codex import config
from jev_prune.hosts.codex.config import Route

NAME = "jev-prune"
PLUGIN = f"{NAME}@{NAME}"
SERVER = "jev_prune"
HOOKS = "hooks/hooks.json"

_A_WEEK = 7 * 24 * 3600
# Codex gives a server almost no environment. The gateway needs the user's way to the provider.
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_PASSED_ON = (
    *_PROXIES,
    *map(str.upper, _PROXIES),
    *("CODEX_HOME", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    "TYPESAFE_API_KEY",
    *(f"JEV_PRUNE_{name.upper()}" for name in settings.Settings.__slots__),
)


def files(folder: Path, route: Route | None) -> dict[str, str]:
    """By path in `folder`. Without a route there are no hooks and no background process."""
    program, *args = hosts.launch("jev_prune.hosts.codex.server")["command"]
    server = {
        "command": program,
        "args": args,
        "env": {"JEV_PRUNE_HOME": str(settings.home())},
        "env_vars": _PASSED_ON,
        "startup_timeout_sec": _patience(),
        # A marker must name a tool that the model can see without searching for it.
        "omit_tools_from": ["deferred"],
    }
    documents: dict[str, Any] = {
        # With no version, most upgrades leave the plugin, and Codex's trust in it, as they are.
        ".codex-plugin/plugin.json": {
            "name": NAME,
            "description": "Cut stale tool output instead of summarising it.",
            "skills": "./skills/",
            "mcpServers": "./.mcp.json",
        },
        ".mcp.json": {"mcpServers": {SERVER: server}},
    }
    scripts = {}
    if route:
        documents[HOOKS] = {"hooks": _hooks(folder / "unplug.sh")}
        scripts["unplug.sh"] = _unplug(route)
    return scripts | {f"{NAME}/{k}": json.dumps(v, indent=2) + "\n" for k, v in documents.items()}


def _hooks(unplug: Path) -> dict[str, Any]:
    def tool(**fields: str) -> dict[str, Any]:
        arguments = {"event": "${hook_event_name}", "turn": "${turn_id}", **fields}
        call = {"server": SERVER, "tool": "hook", "input": arguments}
        return {"type": "mcp_tool", **call, "timeout": _A_WEEK}

    way_out = f"sh {shlex.quote(str(unplug))}"
    reason = (
        "jev-prune cannot start its gateway, so Codex cannot reach the model. `jev-prune doctor` "
        f"may say why. To go on without jev-prune, run `{way_out}` and restart Codex."
    )
    start = shlex.join(hosts.launch("jev_prune.hosts.codex.control")["command"])
    block = shlex.quote(json.dumps({"decision": "block", "reason": reason}))
    script = f"JEV_PRUNE_HOME={shlex.quote(str(settings.home()))} {start} || printf %s {block}"
    # Codex runs a command in the user's shell, which need not be a POSIX one.
    guard = {"type": "command", "command": shlex.join(["sh", "-c", script]), "timeout": _patience()}
    guard |= {"onFailure": "block", "statusMessage": f"jev-prune (if stuck: {way_out})"}
    hooks = {
        "UserPromptSubmit": [guard, tool(prompt="${prompt}")],
        "PreModelRequest": [tool()],
        "PreCompact": [tool(trigger="${trigger}")],
        "PostToolUse": [tool()],
        "Stop": [tool()],
    }
    return {event: [{"hooks": handlers}] for event, handlers in hooks.items()}


def _patience() -> int:
    try:
        return max(1, math.ceil(float(os.environ.get("JEV_PRUNE_BRIDGE_TIMEOUT") or 60)))
    except (ValueError, OverflowError):
        raise InputError("JEV_PRUNE_BRIDGE_TIMEOUT must be a number of seconds") from None


def _unplug(route: Route) -> str:
    """The way out when Python is gone, and `jev-prune uninstall` with it."""
    ours = re.sub(r"[.|*\[\]\\]", r"\\\g<0>", route.url)
    if route.previous is None:
        edit = rf"\|{ours}|d"
    else:
        edit = "s|{}|{}|".format(ours, re.sub(r"[|&\\]", r"\\\g<0>", route.previous))
    return f"""#!/bin/sh
# Takes jev-prune out of Codex without needing Python. Pruned threads go back to their full size.
set -e
export CODEX_HOME={shlex.quote(route.codex_home)}
file={shlex.quote(str(config.path()))}
restored=$(sed {shlex.quote(edit)} "$file")
printf '%s\\n' "$restored" >"$file"
codex plugin remove {PLUGIN}
"""
