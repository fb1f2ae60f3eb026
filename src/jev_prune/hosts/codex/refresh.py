"""Run as a module, apart from Codex, whose exit must not cut a refresh short."""

from jev_prune.errors import PruneError
from jev_prune.hosts.codex import INSTALLER

if __name__ == "__main__":
    try:
        if INSTALLER.refresh():
            print("refreshed the plugin after an upgrade")
    except (PruneError, OSError) as error:
        raise SystemExit(f"the plugin is out of date: {error}") from None
