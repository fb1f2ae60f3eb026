"""Hermes's messaging gateway, with its users on IRC."""

import json

import pytest

from tests.hosts.drivers._irc import BOT, Irc
from tests.hosts.drivers.hermes import Hermes, LaterHermes
from tests.hosts.provider import DONE, SUMMARY
from tests.hosts.sandbox import until
from tests.hosts.task import markers, needle

ASKED = "Reply with the number"


@pytest.fixture
def driver():
    return Hermes


class Chat:
    def __init__(self, host, when_full="ask", **sections):
        self.host, self.irc = host, Irc(host.sandbox)
        host.set(**sections)
        host.install(when_full)
        env = {"IRC_SERVER": "127.0.0.1", "IRC_PORT": str(self.irc.port), "IRC_USE_TLS": "false"}
        env |= {"IRC_NICKNAME": BOT, "IRC_CHANNEL": "#lobby", "IRC_HOME_CHANNEL": "#lobby"}
        env |= {"IRC_ALLOWED_USERS": "ann,ben"}
        with (host.sandbox.root / "gateway.log").open("w") as log:
            host.sandbox.spawn("hermes", "gateway", "run", env=env, stdout=log, stderr=log)
        self.irc.accept()
        self.rest()

    def rest(self, busy=0):
        """Wait until only `busy` turns are running. An answer is sent before its turn is over."""
        file = self.host.home / "gateway_state.json"

        def is_resting():
            state = json.loads(file.read_text()) if file.exists() else {}
            return (state.get("gateway_state"), state.get("active_agents")) == ("running", busy)

        until(is_resting, "the gateway's rest")

    def say(self, user, text, answer, busy=0):
        told = self.irc.say(user, text, answer)
        self.rest(busy)
        return told

    def turn(self, user, *steps, answer=DONE, busy=0):
        """Returns the last request made for the user."""
        self.host.provider.script(*steps, when=f"I am {user}.")
        self.say(user, f"I am {user}.", answer, busy)
        return self.last(user)

    def last(self, user):
        return [r for r in self.host.provider.tasks if f"I am {user}." in r.text("user")][-1]


@pytest.mark.parametrize("driver", [Hermes, LaterHermes])
def test_two_users_stay_apart(bare_host, task, provider):
    host, chat = bare_host, Chat(bare_host)
    # The same calls and the same output, so that nothing but the session tells the users apart.
    same = [task.read(host.chunk // 3) for _ in range(4)]
    whole = chat.turn("ann", task.reply(*same), task.read(host.chunk // 3), task.read(500))
    chat.turn("ben", task.reply(*same))

    # Ben ran last, so his is the session that Hermes shows a command.
    chat.say("ann", "/prune", "jev-prune: pruned")
    chat.say("ben", "/prune undo", "no prune to undo")
    assert not markers(chat.turn("ben"))
    word, _ = task.lost_needle(chat.turn("ann"))
    for user, found in (("ben", False), ("ann", True)):
        search = host.recall({"search": word})
        assert (f"signed by {word}" in chat.turn(user, search).outputs[search.id]) == found

    # While Ben's question is open Ann is served, and her words do not answer it.
    chat.turn("ben", task.fill(), answer=ASKED, busy=1)
    waiting = chat.last("ben")
    chat.say("ann", "/prune undo", "jev-prune: undid", busy=1)
    chat.say("ann", "Compact", DONE, busy=1)
    assert chat.last("ann").outputs.items() >= whole.outputs.items()
    assert chat.last("ben") is waiting

    chat.say("ben", "pause", "jev-prune: paused")
    chat.turn("ben", answer=ASKED, busy=1)
    assert chat.last("ben") is waiting

    # What Ben types in place of an answer is a message, and is not lost.
    aside = "Also: leave the totals alone."
    chat.say("ben", aside, ASKED, busy=1)
    chat.say("ben", "1", DONE)
    until(lambda: aside in chat.last("ben").text(), "the waiting message")
    assert markers(chat.last("ben"))
    assert chat.last("ben").text().count(aside) == 1
    assert not markers(chat.turn("ann"))
    assert not provider.summaries
    assert not provider.refused


def test_the_clean_up_summarises_only_when_jev_prune_is_off(bare_host, task, provider):
    host = bare_host
    chat = Chat(host, compression={"hygiene_hard_message_limit": 10})
    reads = [task.read(host.chunk // 3) for _ in range(12)]
    whole = chat.turn("ann", *reads)
    assert chat.turn("ann").outputs == whole.outputs
    assert "Session hygiene" in (host.home / "logs/agent.log").read_text()
    assert not provider.summaries

    chat.say("ann", "/compress", "ompressed")
    search = host.recall({"search": needle(1)})
    after = chat.turn("ann", search, *(task.read(host.chunk // 3) for _ in range(9)))
    assert SUMMARY in after.text()
    assert f"signed by {needle(1)}" in after.outputs[search.id]
    assert len(provider.summaries) == 1

    host.install("off")
    chat.turn("ann")
    assert len(provider.summaries) == 2
