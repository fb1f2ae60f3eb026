"""The coding agents that jev-prune plugs into.

Each host is a package here with its shim and an `INSTALLER`. A shim holds no policy: it talks to
`jev_prune.live` through the bridge, which docs/bridge.md describes.
"""

import importlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from jev_prune import settings
from jev_prune.errors import PruneError
from jev_prune.hosts import staging
from jev_prune.store import recalls

if TYPE_CHECKING:
    from jev_prune.hosts.trial import Trial

NAMES = ("codex", "claude-code", "pi", "opencode", "hermes", "openclaw")
HERE = Path(__file__).parent
_STAGED_HOME = re.compile(r'"JEV_PRUNE_HOME": ("(?:[^"\\]|\\.)*")')


class HostError(PruneError):
    """A host is missing, too old, or did not do what it was asked."""


class User(Protocol):
    """Whoever runs `install` or `uninstall`."""

    def say(self, text: str) -> None:
        """Report a change, or something the user should know."""

    def confirm(self, question: str) -> bool:
        """Ask for consent. `--yes` gives it; with nobody to ask, the answer is no."""

    def choose(self, question: str, choices: Sequence[str], default: str) -> str:
        """Ask for one of `choices`. With `--yes` or nobody to ask, the answer is `default`."""


class Installer(ABC):
    """Sets up one host. Both directions can be repeated, and keep the user's other settings."""

    name: ClassVar[str]
    """The host's name on the command line."""
    title: ClassVar[str]
    program: ClassVar[str]
    minimum: ClassVar[str]
    """The oldest version of the program that has what the shim needs."""
    kept: ClassVar[tuple[str, ...]] = ()
    """Staged files in which `install` notes what it found. A refresh carries them over."""

    @abstractmethod
    def install(self, user: User) -> None:
        """Called once the program is known to be there and new enough."""

    @abstractmethod
    def uninstall(self, user: User) -> None:
        """Called when `installed()`, whatever the program's version."""

    @abstractmethod
    def check(self) -> str:
        """Make the host load the plugin and say what was seen, or raise `HostError`."""

    def shim(self) -> tuple[Path, Mapping[str, str]]:
        """What `stage` is given, apart from the `kept` files."""
        raise HostError(f"the plugin for {self.title} cannot refresh itself")

    def try_out(self, trial: "Trial") -> None:
        """Set the host up in the trial's home, install there, and run the trial's prompt."""
        raise HostError(f"there is no trial for {self.title}")

    @property
    def folder(self) -> Path:
        """Where the plugin is staged."""
        return settings.home() / "plugins" / self.name

    def installed(self) -> bool:
        return self.folder.exists()

    def found(self) -> bool:
        return shutil.which(self.program) is not None

    def version(self) -> str:
        """The program's version, if it is new enough."""
        printed = self.run("--version")
        match = re.search(r"\d+(?:\.\d+)+", printed)
        if not match:
            raise HostError(f"`{self.program} --version` printed no version: {printed[:200]}")
        if _numbers(match[0]) < _numbers(self.minimum):
            raise HostError(
                f"{self.title} {match[0]} is too old: update it to {self.minimum} or later"
            )
        return match[0]

    def run(self, *args: str | Path, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        """Run the host's program and return what it printed."""
        program = shutil.which(self.program)
        if program is None:
            raise HostError(f"{self.title} was not found: `{self.program}` is not on the PATH")
        return run([program, *args], stdin=stdin, env=env)

    def stage(self, source: Path, files: Mapping[str, str] | None = None) -> Path:
        """Replace `folder` with a copy of `source`, plus `files` (relative path: text).

        Hosts load the copy, so a half-finished upgrade of the package cannot break their start.
        """
        staging.replace(self.folder, staging.contents(source, files or {}))
        return self.folder

    def check_staged(self, source: Path, files: Mapping[str, str] | None = None) -> None:
        """Raise unless `folder` holds what `stage` would put there now."""
        if stale := staging.first_stale(self.folder, staging.contents(source, files or {})):
            raise HostError(
                f"{stale} is from another version, Python or JEV_PRUNE_HOME: "
                f"run `jev-prune install {self.name}` again"
            )

    def unstage(self) -> None:
        staging.remove(self.folder)

    def repair(self) -> None:
        staging.repair(self.folder)

    def refresh(self) -> bool:
        """Bring a shim from another version up to date, for the host's next start."""
        if not self.installed():
            return False
        source, files = self.shim()
        wanted = staging.contents(source, files)
        if not staging.first_stale(self.folder, wanted):
            return False
        with _lock():
            if not _starts_this_python(staging.held(self.folder, files)):
                return False
            staging.replace(self.folder, wanted | staging.held(self.folder, self.kept))
        return True


def installer(name: str) -> Installer:
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    found: Installer = module.INSTALLER
    return found


@contextmanager
def _lock() -> Iterator[None]:
    """Two sessions may refresh at once. SQLite's lock is portable, and ends with its process."""
    settings.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(settings.home() / "refresh.lock")) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        yield


def refresh(name: object) -> None:
    """What the bridge does when a host first speaks to it.

    The old shim goes on working, so a failure is left for `doctor` to report.
    """
    if isinstance(name, str) and name in NAMES:
        with suppress(PruneError, OSError, sqlite3.Error):
            installer(name).refresh()


def launch(module: str = "jev_prune.live.bridge") -> dict[str, Any]:
    """The `command` and `env` that start one of our modules, whatever the host's PATH."""
    env = {}
    if os.environ.get("JEV_PRUNE_HOME"):
        env["JEV_PRUNE_HOME"] = str(settings.home())
    return {"command": [sys.executable, "-I", "-m", module], "env": env}


def javascript(under: str = ".") -> dict[str, str]:
    """The files that every JavaScript shim imports, for `Installer.stage`."""
    files = {path.name: path.read_text("utf-8") for path in sorted(HERE.glob("*.mjs"))}
    # With the tool's definition on disk, a host starts without waiting for Python.
    for name, value in {"launch.mjs": launch(), "recall.mjs": recalls.definition()}.items():
        files[name] = f"export default {json.dumps(value, indent=2)};\n"
    return {f"{under}/{name}": text for name, text in files.items()}


def run(
    command: Sequence[str | Path],
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    timeout: float = 300,
    folder: Path | None = None,
    inherit: bool = True,
) -> str:
    """Run a program with `env` added, or with that alone. Return its output, or else its errors."""
    shown = " ".join([Path(command[0]).name, *map(str, command[1:])])
    try:
        done = subprocess.run(
            command,
            input=stdin,
            cwd=folder,
            env={**(os.environ if inherit else {}), **(env or {})},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise HostError(f"`{shown}` did not finish in {timeout:g} seconds") from None
    except OSError as error:
        raise HostError(f"`{shown}` could not be started: {error.strerror}") from None
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip())[-1000:]
        raise HostError(f"`{shown}` failed with status {done.returncode}: {said}")
    return done.stdout or done.stderr


def _starts_this_python(staged: Mapping[Path, bytes]) -> bool:
    """Another copy of jev-prune, or another JEV_PRUNE_HOME, must not take a plugin over."""
    text = b"".join(staged.values()).decode(errors="replace")
    homes = {json.loads(home) for home in _STAGED_HOME.findall(text)}
    return json.dumps(sys.executable) in text and homes == set(launch()["env"].values())


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
