"""Invariant "nothing is lost": no marker goes to a model that has no way to follow it."""

import re
from collections.abc import Iterable

from jev_prune.pruning.markers import VIA_SHELL, VIA_TOOL
from jev_prune.store.recalls import DESCRIPTION

NO_WAY = "it has no way to recall; give it the MCP server `jev-prune mcp`, or a shell tool"

# Another server's `recall` would not know our ids. Clients put the server's name in the tool's.
_OUR_TOOL = re.compile(r"jev[-_]prune[-_.:/]+recall")
_OUR_DESCRIPTION = DESCRIPTION[:60]
_SHELL = re.compile(
    r"bash|(local_|run_)?shell(_command)?|terminal|exec"
    r"|(exec|execute|run)_(command|bash|terminal_cmd)",
    re.IGNORECASE,
)


def way_to_recall(
    tool_names: Iterable[str], definitions: str = "", shell_reaches_archive: bool = False
) -> str | None:
    """What markers should tell the model to use, or None if it cannot be sent any.

    `definitions` is any text that describes its tools, such as their JSON. The shell reaches the
    archive if it finds `jev-prune`, with the same state folder and no sandbox in the way.
    """
    names = list(tool_names)
    if _OUR_DESCRIPTION in definitions or any(map(_OUR_TOOL.search, (definitions, *names))):
        return VIA_TOOL
    if shell_reaches_archive and any(map(_SHELL.fullmatch, names)):
        return VIA_SHELL
    return None
