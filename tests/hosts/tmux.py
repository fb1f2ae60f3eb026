"""A host's real terminal interface, driven through a tmux server of the test's own."""

import os
import re
import shlex
from pathlib import Path

from tests.hosts.sandbox import until

SNAPSHOTS = Path(__file__).with_name("snapshots")


class Terminal:
    def __init__(self, sandbox, *command, env=None, columns=110, rows=40):
        self._sandbox = sandbox
        self._socket = sandbox.root / f"tmux{len(list(sandbox.root.glob('tmux*')))}"
        # The shell outlives the program, so that the screen shows why it ended.
        line = f"{shlex.join(map(str, command))}; echo exited $?; read _"
        self._tmux("new-session", "-d", "-x", columns, "-y", rows, line, env=env)
        sandbox.cleanup.callback(self.close)

    def _tmux(self, *args, **options):
        return self._sandbox.run(
            "tmux", "-u", "-f", os.devnull, "-S", self._socket, *args, **options
        )

    def screen(self):
        return self._tmux("capture-pane", "-p").stdout

    def wait_for(self, pattern):
        """Wait until the screen matches a regular expression, and return the screen."""
        found = until(
            lambda: re.search(pattern, self.screen()), lambda: f"{pattern!r} in:\n{self.screen()}"
        )
        return found.string

    def press(self, *keys):
        """Keys by tmux's names: Enter, Escape, Down, C-c."""
        self._tmux("send-keys", *keys)

    def submit(self, text):
        """Type a line. Enter waits for the echo, or the program would take it for a paste."""
        self._tmux("send-keys", "-l", text)
        self.wait_for(re.escape(text[-20:]))
        self.press("Enter")

    def close(self):
        self._tmux("kill-server", check=False)


def assert_snapshot(name, screen, first, last):
    """Compare a dialog, from the line with `first` to the line with `last`, with its snapshot.

    Figures may differ. UPDATE_SNAPSHOTS=1 stores the new lines.
    """
    lines = [line.rstrip() for line in screen.splitlines()]
    start = max(at for at, line in enumerate(lines) if first in line)
    end = next(at for at in range(start, len(lines)) if last in lines[at])
    shown, file = "\n".join(lines[start : end + 1]) + "\n", SNAPSHOTS / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(shown)

    def words(text):
        return re.sub(r"\d[\d,.]*k?", "#", text).split()

    assert words(shown) == words(file.read_text()), f"the dialog is now:\n{shown}"
