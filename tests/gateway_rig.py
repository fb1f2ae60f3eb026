"""A gateway in a thread of the test's own process, and upstreams to put behind it."""

import asyncio
import http.client
import json
import queue
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jev_prune.gateway.clients import Clients
from jev_prune.gateway.engine import Engine
from jev_prune.gateway.server import Gateway
from jev_prune.gateway.upstream import Upstream, base_url
from tests.hosts.task import log

DEADLINE = 120
WINDOW = 16_000
RECALL = "mcp__jev-prune__recall"


def said(role, text):
    return {"role": role, "content": text}


def body(reads, tool=RECALL, owner="someone", size=7000, **more):
    """Whoever the owner is, the prompt and the call ids are the same."""
    items = [{"role": "user", "content": "Read the logs."}]
    for n in range(reads):
        text = log(n, size).replace("worker", f"<{owner}>")
        items += [{"type": "function_call", "call_id": f"c{n}", "name": "read", "arguments": "{}"}]
        items += [{"type": "function_call_output", "call_id": f"c{n}", "output": text}]
    tools = [tool if isinstance(tool, dict) else {"type": "function", "name": tool}]
    return {"model": "gpt-x", "input": items, "tools": tools, **more}


class Running:
    def __init__(self, gateway, port, told, tls):
        self.gateway, self.port, self.told = gateway, port, told
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, DEADLINE))

    def send(self, path, body=b"", headers=None, method="POST"):
        """The response, with its whole body as `data`."""
        with self.connect() as connection:
            data = json.dumps(body).encode() if isinstance(body, dict) else body
            connection.request(method, path, data, headers or {})
            response = connection.getresponse()
            response.data = response.read()
            return response


@contextmanager
def gateway(to, window=200_000, shell_recall=True, scorer=None, tls=None, **options):
    started, told = queue.Queue(), []
    to = Upstream(base_url(to)) if isinstance(to, str) else to
    engine = Engine(told.append, window, shell_recall, scorer)
    served = Gateway(to, Clients(engine).decide, told.append, **options)
    serving = served.serve(0, lambda port: started.put((port, asyncio.get_running_loop())), tls=tls)
    thread = threading.Thread(target=asyncio.run, args=[serving])
    thread.start()
    port, loop = started.get(timeout=DEADLINE)
    try:
        yield Running(served, port, told, tls)
    finally:
        loop.call_soon_threadsafe(served.stopping.set)
        thread.join()


@contextmanager
def upstream(respond=lambda request: request.reply(200, b"{}")):
    """A server that records each request, with its body as `data`, and lets `respond` answer."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(self)
            respond(self)

        do_GET = do_POST = do_DELETE = handle_any

        def reply(self, status, data=b"", headers=(), length=True):
            self.send_response(status)
            for name, value in [*headers, *[("Content-Length", len(data))] * length]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}", seen
        try:
            yield server
        finally:
            server.shutdown()
