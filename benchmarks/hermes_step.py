"""What the plugin adds to a step of the real Hermes that needs no prune.

Run `tests/hosts/run hermes` once, then `python -m benchmarks.hermes_step`. Hermes's own steps vary
by more than the plugin adds, so the plugin's two parts are timed inside the process.
"""

import statistics
import tempfile
from pathlib import Path

from tests.hosts.drivers.hermes import Hermes
from tests.hosts.provider import Provider
from tests.hosts.sandbox import Sandbox
from tests.hosts.task import PROMPT, Task

TOKENS, STEPS = 150_000, 40
STOPWATCH = """
    import time

    def register(ctx):
        ctx.register_hook("pre_llm_call", start)

    def start(**_):
        from hermes_plugins.jev_prune.turns import Turns

        for name in ("_step", "counted"):
            setattr(Turns, name, timed(getattr(Turns, name)))

    def timed(method):
        def run(*args, **options):
            started = time.perf_counter()
            method(*args, **options)
            with open(FILE, "a") as file:
                print(time.perf_counter() - started, file=file)

        return run
"""


class Large(Hermes):
    window = 400_000


def main() -> None:
    with tempfile.TemporaryDirectory() as root, Provider() as provider:
        sandbox, file = Sandbox(Path(root), Hermes.programs()), Path(root, "seconds")
        with sandbox.cleanup:
            host = Large(sandbox, provider)
            host.configure()
            host.plugin("stopwatch", f"{STOPWATCH}\n    FILE = {str(file)!r}\n")
            host.install()
            task = Task(host)
            provider.script(task.read_to(TOKENS), *(task.read(100) for _ in range(STEPS)))
            host.open().turn(PROMPT)
        parts = list(map(float, file.read_text().split()))[-2 * STEPS :]
    steps = [1000 * (before + after) for before, after in zip(parts[::2], parts[1::2], strict=True)]
    median, most = statistics.median(steps), max(steps)
    print(f"added at {TOKENS:,} tokens: median {median:.0f} ms, most {most:.0f} ms")


if __name__ == "__main__":
    main()
