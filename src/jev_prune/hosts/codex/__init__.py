"""Codex: a plugin with a skill and the MCP server and, if the user agrees, the gateway.

Codex has no interface for editing its history, so the gateway edits each request on its way. The
plugin's hooks start the gateway and show its question.
"""

from jev_prune.hosts.codex.installer import CodexInstaller

INSTALLER = CodexInstaller()
