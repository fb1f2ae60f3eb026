"""`doctor`'s proof that a plugin works: the user's own program, until one of its requests shrinks.

The host runs in a temporary home, against a scripted model on loopback. It sees none of the user's
settings, keys or sessions, and its proxy refuses every connection.
"""

import json
import os
import shutil
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jev_prune import hosts
from jev_prune.hosts import HostError, Installer
from jev_prune.hosts.trial_provider import ToolCall, serve
from jev_prune.model import tokens
from jev_prune.pruning.markers import recall_ids_in

_MOST_READS = 40
_LINES_IN_A_LOG = 280
_INHERITED = ("PATH", "PATHEXT", "SYSTEMROOT", "COMSPEC", "SHELL", "LANG", "LD_LIBRARY_PATH")
_VERSION_MANAGERS = {
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "MISE_CONFIG_DIR": ".config/mise",
    "PYENV_ROOT": ".pyenv",
}
"""Their launchers look for the real program in the user's home, unless they are told where."""


class Trial:
    """What `Installer.try_out` is given."""

    model = "trial"
    window = 60_000
    key = "dummy-key-for-the-trial"
    prompt = "Read the logs in order."
    url = ""
    """The provider's address, without "/v1"."""

    def __init__(self, root: Path, proxy: str) -> None:
        self.home, self.project = root / "home", root / "project"
        self.home.mkdir()
        self.project.mkdir()
        self.env = _environment(self.home, proxy)
        self.sizes: list[int] = []
        """The tokens of each request for the task, so far."""
        self.shrank = False
        self._read: Callable[[Path], ToolCall] | None = None

    def write(self, path: Path, content: object) -> Path:
        """Write text, or anything else as JSON."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    def install(self, name: str) -> None:
        self.run(*hosts.launch("jev_prune")["command"], "install", name, "--yes", "--no-check")

    def read_with(self, call: Callable[[Path], ToolCall]) -> None:
        """Say how the model reads a file in this host: the tool's name and its arguments."""
        self._read = call

    def run(self, program: str | Path, *args: str | Path, stdin: str = "") -> str:
        command = [shutil.which(program) or program, *args]
        return hosts.run(command, stdin, self.env, folder=self.project, inherit=False)

    def respond(self, body: dict[str, Any]) -> tuple[int, ToolCall | None]:
        """The model: the size of a request, and the call to answer with, or None to stop."""
        text = json.dumps(body, ensure_ascii=False)
        size = tokens.of_text(text)
        offers_tools = bool(body.get("tools")) or "additional_tools" in text
        if self._read is None or self.shrank or not offers_tools:
            return size, None
        self.sizes.append(size)
        is_smaller = len(self.sizes) > 1 and size < self.sizes[-2]
        self.shrank = is_smaller and any(recall_ids_in(text))
        if self.shrank or len(self.sizes) > _MOST_READS:
            return size, None
        number = len(self.sizes)
        return size, self._read(self.write(self.project / f"log{number}.txt", _log(number)))


def conduct(installer: Installer) -> str:
    """Say what was seen, or raise `HostError`."""
    with (
        tempfile.TemporaryDirectory(prefix="jev-prune-", ignore_cleanup_errors=True) as root,
        socket.socket() as deaf,
    ):
        deaf.bind(("127.0.0.1", 0))  # Bound but not listening, it refuses every connection.
        trial = Trial(Path(root).resolve(), f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with serve(trial.respond) as trial.url:
            installer.try_out(trial)
    if not trial.sizes:
        raise HostError(f"{installer.title} sent no request to the trial's model")
    if not trial.shrank:
        raise HostError(
            f"{installer.title} loads the plugin, but none of its {len(trial.sizes)} requests "
            f"was pruned; the largest had {max(trial.sizes):,} tokens"
        )
    before, after = trial.sizes[-2:]
    return f"on a scripted model, a request shrank from {before:,} to {after:,} tokens"


def _environment(home: Path, proxy: str) -> dict[str, str]:
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    for name, usual in _VERSION_MANAGERS.items():
        env[name] = os.environ.get(name) or str(Path.home() / usual)
    proxies = dict.fromkeys(["http_proxy", "https_proxy", "all_proxy"], proxy)
    proxies["no_proxy"] = "127.0.0.1,localhost"
    return {
        **env,
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **dict.fromkeys(["HOME", "USERPROFILE", "TMPDIR", "TEMP"], str(home)),
        "JEV_PRUNE_HOME": str(home / "jev-prune"),
        "DO_NOT_TRACK": "1",
        "GIT_ALLOW_PROTOCOL": "file",  # Git over SSH would go round the proxy.
        "NODE_USE_ENV_PROXY": "1",
        "NODE_NO_WARNINGS": "1",
        "npm_config_offline": "true",
    }


def _log(number: int) -> str:
    return "".join(
        f"worker {number} finished step {step} of the nightly batch in time\n"
        for step in range(_LINES_IN_A_LOG)
    )
