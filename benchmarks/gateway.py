"""Added latency and memory of the gateway beside cliffcompaction's proxy, printed as JSON.

    python benchmarks/gateway.py PEER_PYTHON

PEER_PYTHON is an interpreter that has cliffcompaction 0.1.0. Each session is twenty Chat requests
that grow from 0.9 to 1.0 MB of this Python's own library source. Every request goes to a loopback
mock directly and through both proxies, in rotating order. In the case "folded" the source stands in
the calls, which only a fold can remove. Memory is read from Linux's /proc.
"""

import argparse
import contextlib
import http.client
import json
import socket
import statistics
import subprocess
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import peers

from jev_prune.store import recalls

REQUESTS = 20
CONCURRENT = 50
CASES = {
    "pruned": ("200000", False),
    "folded": ("200000", True),
    "under_the_window": ("1000000", False),
}
"""The window, and whether the session writes the source instead of reading it."""


class Mock(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        size = len(self.rfile.read(int(self.headers["Content-Length"])))
        usage = {"prompt_tokens": size // 4, "completion_tokens": 30}
        choice = {"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
        data = json.dumps({"choices": [choice], "usage": usage, "received": size}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    request_queue_size = 256


def outputs():
    for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        lines = file.read_text("utf-8").splitlines()
        for start in range(0, min(len(lines), 640), 80):
            yield file.name, start, "\n".join(lines[start : start + 80])


def session(name, writes):
    """The bodies of one session's requests."""
    messages = [{"role": "user", "content": f"Review the library for {name}."}]
    tools = [{"type": "function", "function": recalls.definition()}]
    size, bodies = 0, []
    for number, (path, start, text) in enumerate(outputs()):
        if writes:
            function = {"name": "write", "arguments": json.dumps({"path": path, "content": text})}
        else:
            function = {"name": "read", "arguments": json.dumps({"path": path, "offset": start})}
        call = {"id": f"{name}_{number}", "type": "function", "function": function}
        step = [
            {"role": "assistant", "content": f"Next is {path} — one moment.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "Written." if writes else text},
        ]
        messages += step
        size += len(json.dumps(step))
        if size >= 900_000 + len(bodies) * 100_000 / REQUESTS:
            body = {"model": "gpt-5", "messages": messages, "tools": tools}
            bodies.append(json.dumps(body, ensure_ascii=False).encode())
            if len(bodies) == REQUESTS:
                return bodies
    raise SystemExit("this Python has too little library source")


def post(connection, body):
    """Milliseconds taken, and the bytes that reached the mock."""
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    data = response.read()
    elapsed = (time.perf_counter() - start) * 1000
    if response.status != 200:
        raise SystemExit(f"status {response.status}: {data[:300]!r}")
    return elapsed, json.loads(data)["received"]


@contextlib.contextmanager
def proxy(*command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with peers.isolated() as env:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*command, "--port", str(port)], env=env, **quiet) as process:
            try:
                while True:
                    with socket.socket() as probe:
                        if probe.connect_ex(("127.0.0.1", port)) == 0:
                            break
                    if process.poll() is not None:
                        raise SystemExit(f"{command[0]} did not start its proxy")
                    time.sleep(0.02)
                yield port, process.pid
            finally:
                process.terminate()


def peak_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return round(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6, 1)


def compare(mock, peer_python, sessions, window, writes):
    url = f"http://127.0.0.1:{mock}"
    ours = [sys.executable, "-m", "jev_prune", "gateway", "--upstream", url, "--window", window]
    peer = [peer_python, "-c", "from cliffcompaction.cli import main; main()", "serve"]
    peer += ["--openai-upstream", url, "--anthropic-upstream", url, "--threshold", window]
    with proxy(*ours) as gateway, proxy(*peer) as cliff:
        proxies = {"jev-prune": gateway, "cliffcompaction": cliff}
        ports = {"direct": mock} | {name: port for name, (port, _) in proxies.items()}
        lines = [(name, http.client.HTTPConnection("127.0.0.1", p)) for name, p in ports.items()]
        runs = {name: [] for name in ports}
        for number in range(sessions):
            for body in session(f"s{number}", writes):
                lines.append(lines.pop(0))
                for name, connection in lines:
                    runs[name].append(post(connection, body))
        direct = statistics.median(elapsed for elapsed, _ in runs["direct"])
        result = {"direct_ms": round(direct, 2)}
        for name, (_, pid) in proxies.items():
            added = [elapsed - direct for elapsed, _ in runs[name]]
            result[name] = {
                "added_median_ms": round(statistics.median(added), 2),
                "added_first_ms": round(statistics.median(added[::REQUESTS]), 1),
                "peak_mb": peak_mb(pid),
                "last_forwarded_bytes": runs[name][-1][1],
            }
        medians = [result[name]["added_median_ms"] for name in proxies]
        result["ratio"] = round(medians[0] / medians[1], 2)
        result["concurrent"] = crowd(*gateway, writes)
        return result


def crowd(port, pid, writes):
    """Many sessions at once, three requests each. Any error ends the benchmark."""
    template, together = session("NAME", writes)[:3], threading.Barrier(CONCURRENT)

    def run(number):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            together.wait()
            for body in template:
                post(connection, body.replace(b"NAME_", b"n%d_" % number))

    start = time.perf_counter()
    with ThreadPoolExecutor(CONCURRENT) as pool:
        list(pool.map(run, range(CONCURRENT)))
    seconds = round(time.perf_counter() - start, 1)
    return {"sessions": CONCURRENT, "seconds": seconds, "peak_mb": peak_mb(pid)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer_python", help="an interpreter that has cliffcompaction")
    parser.add_argument("--sessions", type=int, default=5)
    args = parser.parse_args()
    with MockServer(("127.0.0.1", 0), Mock) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        port = mock.server_port
        results = {
            case: compare(port, args.peer_python, args.sessions, *CASES[case]) for case in CASES
        }
        mock.shutdown()
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
