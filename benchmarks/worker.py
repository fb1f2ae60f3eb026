"""Time one tool on conversation files: `worker.py TOOL FILE...`. The first file is the warm-up.

It runs in the tool's own environment, so it imports nothing else that is not in the library.
"""

import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

THREAD = "0199aaaa-bbbb-7ccc-8ddd-{:012}"


def python():
    import jev_prune

    return lambda messages, path: lambda: jev_prune.prune(messages)


def cli():
    command = [sys.executable, "-m", "jev_prune", "prune", "-o", Path.home() / "out.json"]
    return lambda messages, path: lambda: subprocess.run([*command, path], check=True)


def serve(*module):
    """Start a server that speaks JSON lines, and return a function that prepares one request."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    SERVERS.append(server := subprocess.Popen([sys.executable, "-m", *module], **pipes))

    def prepared(request):
        line = json.dumps(request).encode() + b"\n"

        def send():
            server.stdin.write(line)
            server.stdin.flush()
            if "id" in request:
                reply = json.loads(server.stdout.readline())
                if "error" in reply or reply.get("result", {}).get("isError"):
                    raise SystemExit(f"{module} failed: {reply}")

        return send

    return prepared


def bridge():
    prepared = serve("jev_prune.live.bridge")
    request = {"id": 1, "op": "prune", "host": "benchmark", "format": "chat"}
    return lambda messages, path: prepared(request | {"session": path, "messages": messages})


def mcp():
    """MCP has no prune of its own: a handoff of the calling thread prunes, masks and writes."""
    prepared = serve("jev_prune", "mcp")
    client = {"name": "benchmark", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    prepared({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})()
    prepared({"jsonrpc": "2.0", "method": "notifications/initialized"})()
    folder = Path.home() / ".codex/sessions/2027/01/01"
    folder.mkdir(parents=True)

    def prepare(messages, path):
        thread = THREAD.format(len(list(folder.iterdir())))
        rows = [{"type": "session_meta", "payload": {"id": thread}}]
        rows += [{"type": "response_item", "payload": as_response(m)} for m in messages]
        (folder / f"rollout-0-{thread}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        call = {"name": "handoff", "arguments": {"goal": "Go on."}, "_meta": {"threadId": thread}}
        return prepared({"jsonrpc": "2.0", "id": thread, "method": "tools/call", "params": call})

    return prepare


def as_response(message):
    if message["role"] == "tool":
        result = {"call_id": message["tool_call_id"], "output": message["content"]}
        return {"type": "function_call_output", **result}
    for call in message.get("tool_calls", []):
        return {"type": "function_call", "call_id": call["id"], **call["function"]}
    return {"type": "message", **message}


def headroom():
    from headroom import compress

    options = {"model": "gpt-4o", "kompress_model": "disabled"}
    return lambda messages, path: lambda: compress(messages, **options)


def cliffcompaction():
    from cliffcompaction import cliff, config
    from cliffcompaction.dialects.openai_chat import DIALECT

    return lambda messages, path: lambda: cliff.compact(messages, DIALECT, config.Config())


def langchain():
    from langchain.agents.middleware import ClearToolUsesEdit
    from langchain_core.messages import utils

    def clear(messages):
        converted = utils.convert_to_messages(messages)
        ClearToolUsesEdit(trigger=0).apply(converted, count_tokens=utils.count_tokens_approximately)

    return lambda messages, path: lambda: clear(messages)


TOOLS = {t.__name__: t for t in (python, cli, bridge, mcp, headroom, cliffcompaction, langchain)}
SERVERS = []


def milliseconds(run):
    started = time.perf_counter()
    run()
    return (time.perf_counter() - started) * 1000


def with_step(messages, number):
    """The conversation as it stands one step later."""
    function = {"name": "Bash", "arguments": json.dumps({"command": f"make check{number}"})}
    call = {"id": f"later_{number}", "type": "function", "function": function}
    output = "".join(f"check{number}_case_{n} passed in {n} ms\n" for n in range(50))
    return [
        *messages,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": output},
    ]


def main(tool, *paths):
    prepare, is_child = TOOLS[tool](), tool in ("cli", "bridge", "mcp")
    times = {"new_ms": [], "repeated_ms": [], "grown_ms": []}
    for path in paths:
        messages = json.loads(Path(path).read_bytes())
        run = prepare(messages, path)
        times["new_ms"].append(milliseconds(run))
        if not is_child:  # Headroom and jev-prune both remember what they have seen.
            times["repeated_ms"].append(min(milliseconds(run) for _ in range(3)))
            longer = (prepare(with_step(messages, number), path) for number in range(3))
            times["grown_ms"].append(min(map(milliseconds, longer)))
    for server in SERVERS:
        server.communicate()
    own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss if is_child else own
    medians = {name: round(statistics.median(ms[1:]), 1) for name, ms in times.items() if ms}
    print(json.dumps(medians | {"peak_mb": round(peak * 1024 / 1e6)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
