"""One session of many steps: the size of its record, the time of its prunes, and its archive.

Usage: python -m benchmarks.long_session [STEPS]
"""

import random
import sys
import tempfile
import time
from pathlib import Path

import jev_prune

LIMIT = 100_000
STEPS_BETWEEN_FITS = 25
STEPS_IN_A_TURN = 200


def step(number):
    bits = random.Random(number).getrandbits
    text = "".join(f"value_{bits(32):x} = compute_{bits(16):x}(order, {n})\n" for n in range(30))
    path = f"src/part{number % 300}.py"
    name, arguments, output = "Read", {"file_path": path}, text
    if number % 2:
        name, arguments, output = "Write", {"file_path": path, "content": text}, "Written."
    call = {"type": "tool_use", "id": f"call_{number}", "name": name, "input": arguments}
    result = {"type": "tool_result", "tool_use_id": f"call_{number}", "content": output}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def main(steps):
    with tempfile.TemporaryDirectory() as folder:
        session = jev_prune.Session("long", LIMIT, store=Path(folder, "archive.sqlite"))
        history = [{"role": "user", "content": "Rewrite every part. Never touch the schema."}]
        prunes, report, seconds, record = 0, None, 0.0, ""
        print("steps  prunes  record (KB)  last prune (CPU ms)  archive (MB)")
        for number in range(1, steps + 1):
            history += step(number)
            if number % STEPS_IN_A_TURN == 0:
                history.append({"role": "assistant", "content": f"Done up to {number}."})
                history.append({"role": "user", "content": f"Go on from {number}."})
            if number % STEPS_BETWEEN_FITS == 0:
                started = time.process_time()
                sent = session.fit(history)
                if session.last_prune is not report:
                    seconds, report = time.process_time() - started, session.last_prune
                    prunes, record = prunes + 1, sent[0]["content"]
            if number % (steps // 5) == 0:
                size = sum(file.stat().st_size for file in Path(folder).iterdir())
                row = f"{number:5}  {prunes:6}  {len(record) / 1e3:11.1f}  {seconds * 1e3:19.0f}"
                print(f"{row}  {size / 1e6:12.1f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
