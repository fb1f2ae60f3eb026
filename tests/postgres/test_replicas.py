"""Four bridge processes, each as if on a machine of its own, serve 200 sessions from one server."""

import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.builders import Use, conversation, source

SESSIONS, WORKERS, ROUNDS = 200, 4, 2


class Worker:
    def __init__(self, home):
        self.environment = os.environ | {"JEV_PRUNE_HOME": str(home)}
        self.start()

    def start(self):
        command = [sys.executable, "-I", "-m", "jev_prune.live.bridge"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = subprocess.Popen(command, env=self.environment, **pipes)

    def stop(self):
        with self.process:
            self.process.kill()

    def ask(self, request, kill_after=None):
        """None if the worker died first. It is then started again."""
        self.process.stdin.write(json.dumps({"host": "test", **request}).encode() + b"\n")
        if kill_after is not None:
            time.sleep(kill_after)
            self.process.kill()
        line = self.process.stdout.readline()
        if kill_after is not None:
            self.stop()
            self.start()
        return json.loads(line) if line.endswith(b"\n") else None


def outputs_of(session, rounds):
    """Every session has the same opening and call ids. Only its outputs tell it apart."""
    return {f"call_{n}": source(f"user{session}x{n}", 12) for n in range(2 * rounds)}


def snapshot(op, session, rounds):
    steps, history = [Use(key, text) for key, text in outputs_of(session, rounds).items()], []
    for first in range(0, len(steps), 2):
        history += conversation(steps[first : first + 2])
    fields = {"format": "chat", "model": "gpt-5", "window": 100_000, "messages": history}
    return {"op": op, "session": str(session), **fields}


def test_replicas_agree_through_kills_and_a_restart(server, tmp_path):
    workers = [Worker(tmp_path / f"machine{number}") for number in range(WORKERS)]
    sent = {session: [] for session in range(SESSIONS)}
    markers, kills, errors = set(), [], []
    halfway, refused, is_back = threading.Event(), threading.Event(), threading.Event()

    def answered(worker, request, kill_after=None):
        """As a client would, this sends a request again if it got no answer."""
        if (reply := worker.ask(request, kill_after)) is None:
            kills.append(request["session"])
            reply = worker.ask(request)
        if "error" in reply or "cannot use the archive" in reply["notice"]:
            assert halfway.is_set() and "cannot use the archive" in json.dumps(reply), reply
            errors.append(reply)
            note_markers(request, reply)
            refused.set()
            assert is_back.wait(120)
            reply = worker.ask(request)
        note_markers(request, reply)
        return reply

    def note_markers(request, reply):
        for edit in reply.get("edits", []):
            recall_id = re.search(r"recall ([a-z2-7]{13})", edit["text"])[1]
            markers.add((int(request["session"]), edit["call_id"], recall_id))

    def serve(number, turn):
        """Each session comes to another worker in each turn."""
        worker, chance = workers[number], random.Random(f"{number} {turn}")
        for place, session in enumerate(range((number + turn) % WORKERS, SESSIONS, WORKERS)):
            if turn > 0:
                again = answered(worker, snapshot("project", session, turn))
                assert again["edits"] == sent[session]
            if turn == 1 and place == 25:
                halfway.set()
            if turn < ROUNDS:
                kill_after = chance.uniform(0, 0.02) if place % 20 == 10 else None
                reply = answered(worker, snapshot("prune", session, turn + 1), kill_after)
                assert reply["edits"] not in ([], sent[session])
                sent[session] = reply["edits"]

    def restart():
        assert halfway.wait(300)
        with server.away():
            assert refused.wait(120)
        is_back.set()

    def recall(number):
        for session, call_id, recall_id in markers:
            if session % WORKERS == number:
                request = {"op": "recall", "session": str(session), "arguments": {"id": recall_id}}
                assert workers[number].ask(request)["text"] == outputs_of(session, ROUNDS)[call_id]
        for session in range(number, SESSIONS, WORKERS):
            request = {"op": "recall", "session": str(session), "arguments": {"search": "order"}}
            listing = workers[number].ask(request)["text"]
            assert set(re.findall(r"user(\d+)x", listing)) == {str(session)}

    try:
        with ThreadPoolExecutor(WORKERS + 1) as pool:
            restarted = pool.submit(restart)
            try:
                for turn in range(ROUNDS + 1):
                    list(pool.map(serve, range(WORKERS), [turn] * WORKERS))
            finally:
                halfway.set()
                refused.set()
            restarted.result()
            list(pool.map(recall, range(WORKERS)))
    finally:
        for worker in workers:
            worker.stop()
    assert kills and errors and len(markers) >= 2 * SESSIONS
    assert not list(tmp_path.glob("machine*/archive.sqlite"))
