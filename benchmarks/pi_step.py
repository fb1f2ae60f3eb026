"""What the extension adds to a step of the real Pi that needs no prune.

Run `tests/hosts/run pi` once, then `python -m benchmarks.pi_step`.
"""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

from tests.hosts.drivers.pi import Pi
from tests.hosts.provider import Provider
from tests.hosts.sandbox import Sandbox
from tests.hosts.task import PROMPT, Task

TOKENS, STEPS, ROUNDS = 150_000, 30, 3


def step_times(installed: bool) -> list[float]:
    """Seconds from one request to the next, once the context holds TOKENS."""
    times = []
    with tempfile.TemporaryDirectory() as root, Provider() as provider:
        sandbox = Sandbox(Path(root), Pi.programs())
        with sandbox.cleanup:
            host = Pi(sandbox, provider)
            host.configure()
            if installed:
                host.install()
            task = Task(host)

            def step(request):
                if request.tokens < TOKENS:
                    return task.read(5000)
                times.append(time.perf_counter())
                return task.read(100) if len(times) <= STEPS else None

            provider.script(step)
            host.open(model=host.large_model).turn(PROMPT)
    return [after - before for before, after in itertools.pairwise(times)]


if __name__ == "__main__":
    seconds = {False: [], True: []}
    for installed in [False, True] * ROUNDS:
        seconds[installed] += step_times(installed)
    bare, shimmed = (statistics.median(seconds[key]) * 1000 for key in (False, True))
    print(f"median step at {TOKENS:,} tokens: {bare:.0f} ms alone, {shimmed:.0f} ms with jev-prune")
    print(f"added: {shimmed - bare:.0f} ms")
