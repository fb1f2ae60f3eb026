"""What the plugin adds to a step of the real OpenCode that needs no prune.

Run `tests/hosts/run opencode` once, then `python -m benchmarks.opencode_step`.
"""

import re
import statistics
import tempfile
from pathlib import Path

from tests.hosts.drivers.opencode import OpenCode
from tests.hosts.provider import Provider
from tests.hosts.sandbox import Sandbox
from tests.hosts.task import PROMPT, Task
from tests.hosts.test_opencode import wrap

TOKENS, STEPS = 150_000, 40
TIMER = """const name = "experimental.chat.messages.transform", hook = hooks[name];
    hooks[name] = async (...args) => {
        const start = performance.now();
        await hook(...args);
        console.error("took", String(performance.now() - start)) }"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, Provider() as provider:
        sandbox = Sandbox(Path(root), OpenCode.programs())
        with sandbox.cleanup:
            host = OpenCode(sandbox, provider)
            host.configure()
            del sandbox.env["BUN_JSC_useDFGJIT"]  # Time it as users run it.
            host.install()
            wrap(host, after=TIMER)
            task = Task(host)
            provider.script(
                lambda request: task.read(5000) if request.tokens < TOKENS else None,
                *(task.read(100) for _ in range(STEPS)),
            )
            session = host.open(model=host.large_model)
            session.turn(PROMPT)
            took = re.findall(r"took ([\d.]+)", session.log.read_text())[-STEPS:]
    times = sorted(map(float, took))
    print(f"{len(times)} steps at {TOKENS:,} tokens: median {statistics.median(times):.0f} ms")
    print(f"fastest {times[0]:.0f} ms, slowest {times[-1]:.0f} ms")
