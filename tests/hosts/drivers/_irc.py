"""Just enough of an IRC server to put several users in front of a real chat gateway."""

import contextlib
import socket
import threading
from collections import defaultdict

from tests.hosts.sandbox import DEADLINE, until

BOT = "bot"


class Irc:
    def __init__(self, sandbox):
        self._listener = sandbox.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._listener.settimeout(DEADLINE)
        self._sandbox = sandbox
        self.port = self._listener.getsockname()[1]
        self.heard = defaultdict(str)
        """What the bot has told each user since they last spoke."""

    def accept(self):
        self._bot = self._sandbox.cleanup.enter_context(self._listener.accept()[0])
        threading.Thread(target=self._listen, daemon=True).start()
        until(lambda: self.heard["JOIN"], "the bot's arrival")

    def _listen(self):
        with contextlib.suppress(OSError), self._bot.makefile(encoding="utf-8") as lines:
            for line in lines:
                command, _, rest = line.strip().partition(" ")
                if command == "USER":
                    self._bot.sendall(f":server 001 {BOT} :Welcome\r\n".encode())
                user, _, text = (
                    rest.partition(" :") if command == "PRIVMSG" else (command, "", rest)
                )
                self.heard[user] += text + "\n"

    def say(self, user, text, answer):
        """Send a direct message, and return what the user is told, once that holds `answer`."""
        self.heard[user] = ""
        self._bot.sendall(f":{user}!{user}@host PRIVMSG {BOT} :{text}\r\n".encode())
        until(lambda: answer in self.heard[user], lambda: f"{answer!r} in {self.heard[user]!r}")
        return self.heard[user]
