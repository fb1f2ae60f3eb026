"""Measure jev-prune beside its peers in one run, and print the figures as JSON."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import archive
import inputs
import peers

HERE = Path(__file__).parent
OURS = ("python", "bridge", "cli", "mcp")
THEIRS = ("headroom", "langchain", "cliffcompaction")
SIZES = {"100 KB": (10**5, 15), "1 MB": (10**6, 9), "10 MB": (10**7, 3)}
"""Bytes, and how many different conversations of that size are timed."""


def output_of(command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True, cwd=HERE)
    if done.returncode:
        raise SystemExit(f"{command[:3]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def prune(steps):
    figures = {}
    for label, (size, count) in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}.json") for number in range(count + 1)]
            for number, path in enumerate(paths):
                path.write_text(json.dumps(inputs.conversation(steps, size if number else 10**5)))
            figures[label] = {tool: timed(tool, paths) for tool in (*OURS, *THEIRS)}
    return figures


def timed(tool, paths):
    python = sys.executable if tool in OURS else peers.PYTHON
    with peers.isolated() as env:
        printed = output_of([python, "-P", HERE / "worker.py", tool, *paths], env)
    return json.loads(printed.splitlines()[-1])


def start(steps):
    programs = [Path(sys.executable).with_name("jev-prune"), peers.PYTHON.with_name("cozempic")]
    with peers.isolated() as env:
        return {
            program.name: archive.milliseconds(lambda p=program: output_of([p, "--help"], env), 21)
            for program in programs
        }


def gateway(steps):
    return json.loads(output_of([sys.executable, HERE / "gateway.py", peers.PYTHON]))


PARTS = {"prune": prune, "start": start, "gateway": gateway, "archive": archive.measure}


def ratios(figures):
    """Each goal's name, our time over the peer's, and the most that this may be."""
    for size, tools in figures.get("prune", {}).items():
        ours, headroom = tools["python"], tools["headroom"]
        yield f"prune {size} / headroom", ours["new_ms"] / headroom["new_ms"], 0.5
        if size == "1 MB":  # The hardest test: we archive all of it, and headroom has it cached.
            yield f"prune {size} / headroom repeated", ours["new_ms"] / headroom["repeated_ms"], 0.5
            for case in ("repeated", "grown"):
                ratio = ours[f"{case}_ms"] / headroom[f"{case}_ms"]
                yield f"prune {size} {case} / headroom {case}", ratio, 0.5
    for case, result in figures.get("gateway", {}).items():
        yield f"gateway {case} / cliffcompaction", result["ratio"], 0.5
    if "start" in figures:
        yield "--help / cozempic", figures["start"]["jev-prune"] / figures["start"]["cozempic"], 1


def main():
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="transcripts (default: generated)")
    parser.add_argument("--only", choices=PARTS, action="append", help="run only this part")
    parser.add_argument("--check", action="store_true", help="fail if a ratio misses its goal")
    args = parser.parse_args()
    peers.install()
    figures = {}
    for name in args.only or PARTS:
        print(f"measuring {name}", file=sys.stderr)
        steps = inputs.recorded(args.folder) if args.folder else inputs.generated()
        figures[name] = PARTS[name](steps)
    print(json.dumps(figures, indent=2))
    missed = False
    for name, ratio, goal in ratios(figures):
        missed |= ratio > goal
        print(f"{name}: {ratio:.2f} (goal {goal}){' MISSED' * (ratio > goal)}", file=sys.stderr)
    return int(args.check and missed)


if __name__ == "__main__":
    sys.exit(main())
