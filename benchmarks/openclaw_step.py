"""What the plugin adds to a step of the real OpenClaw that needs no prune.

Run `tests/hosts/run openclaw` once, then `python -m benchmarks.openclaw_step`.
"""

import re
import statistics
import tempfile
from pathlib import Path

from tests.hosts.drivers.openclaw import OpenClaw
from tests.hosts.provider import Provider
from tests.hosts.sandbox import Sandbox
from tests.hosts.task import PROMPT, Task

TOKENS, STEPS = 150_000, 30
STEP = "const checked = await turn.beforeRequest(agent, messages, signal);"
# OpenClaw's own steps vary by more than this takes, so the installed copy is timed from inside.
TIMED = f"const t = performance.now(); {STEP} api.logger.info(`took ${{performance.now() - t}}`);"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, Provider() as provider:
        sandbox = Sandbox(Path(root), OpenClaw.programs())
        with sandbox.cleanup:
            host = OpenClaw(sandbox, provider)
            host.configure()
            host.install()
            engine = sandbox.state / "plugins/openclaw/engine.mjs"
            engine.write_text(engine.read_text().replace(STEP, TIMED))
            task = Task(host)
            provider.script(task.read_to(TOKENS), *(task.read(100) for _ in range(STEPS)))
            session = host.open(model=host.large_model)
            session.turn(PROMPT)
            times = re.findall(r"\] took ([\d.]+)", session.gateway.log())[-STEPS:]
    print(f"median added at {TOKENS:,} tokens: {statistics.median(map(float, times)):.0f} ms")
