"""Run the same tasks through Pi with and without jev-prune. This spends your API credit."""

import argparse
import json
import random
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from rich.table import Table

from benchmarks.ab.tasks import TASKS
from jev_prune import hosts
from jev_prune.cli.terminal import console, describe, note
from jev_prune.errors import PruneError
from jev_prune.store import Store

ARMS = ("summarise", "prune")
# No shell and no search: the files must pass through the context.
TOOLS = "read,write,edit,recall"


@dataclass(frozen=True)
class Result:
    task: str
    seed: int
    arm: str
    error: str
    success: bool
    constraints: dict[str, bool]
    summaries: int
    prunes: int
    folds: int
    input_tokens: int
    cost: float


def attempt(name: str, seed: int, arm: str, model: str, models: str, root: Path) -> Result:
    """One task, in a project, a Pi folder and an archive of its own."""
    task = TASKS[name](random.Random(f"{name}{seed}"))
    project, session = root / "project", root / "session.jsonl"
    files = {project / path: text for path, text in task.files.items()}
    for path, text in {**files, root / "pi/models.json": models}.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    env = {
        "PI_CODING_AGENT_DIR": str(root / "pi"),
        "JEV_PRUNE_HOME": str(root / "state"),
        "JEV_PRUNE_WHEN_FULL": "prune-then-compact",
    }
    if arm == "prune":
        hosts.run([sys.executable, "-m", "jev_prune", "install", "pi", "--no-check"], env=env)
    pi = ["pi", "--model", model, "--session", str(session), "--tools", TOOLS, "-p"]
    error = ""
    try:
        for prompt in task.prompts:
            if prompt is task.prompts[-1]:
                for path in task.vanishing:
                    (project / path).unlink(missing_ok=True)
            hosts.run(pi, stdin=prompt, env=env, timeout=1800, folder=project)
    except PruneError as failure:
        error = describe(failure)

    entries = list(map(json.loads, session.read_bytes().splitlines())) if session.exists() else []
    # Replies, summaries and cache warming each record what they used.
    used = [usage for entry in entries if (usage := entry.get("message", entry).get("usage"))]
    with Store(root / "state/archive.sqlite") as store:
        prunes = len(store.events(10_000))
    return Result(
        name,
        seed,
        arm,
        error,
        task.succeeded(project),
        task.constraints(project),
        sum(entry["type"] == "compaction" for entry in entries),
        prunes,
        sum(entry.get("customType") == "jev-prune" for entry in entries),
        sum(usage["input"] + usage["cacheRead"] + usage["cacheWrite"] for usage in used),
        sum(usage["cost"]["total"] for usage in used),
    )


def table(results: list[Result]) -> Table:
    """A pair counts only if both of its runs finished."""
    broken = {(result.task, result.seed) for result in results if result.error}
    counts = ("summaries", "prunes", "folds", "input tokens")
    shown = Table("", "success", "constraints kept", *counts, "cost")
    for arm in ARMS:
        runs = [r for r in results if r.arm == arm and (r.task, r.seed) not in broken]
        kept = [held for run in runs for held in run.constraints.values()]
        shown.add_row(
            arm,
            f"{sum(run.success for run in runs)}/{len(runs)}",
            f"{sum(kept)}/{len(kept)}",
            str(sum(run.summaries for run in runs)),
            str(sum(run.prunes for run in runs)),
            str(sum(run.folds for run in runs)),
            f"{sum(run.input_tokens for run in runs):,}",
            f"${sum(run.cost for run in runs):.2f}",
        )
    shown.caption = f"Pairs left out because a run failed: {len(broken)}" if broken else None
    return shown


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ab", description=__doc__)
    parser.add_argument("model", help="as Pi names it: PROVIDER/ID")
    parser.add_argument("--task", action="append", choices=TASKS, help="default: all")
    parser.add_argument("--seeds", type=int, default=1, help="variants of each task (default: 1)")
    parser.add_argument("--window", type=int, default=60_000, help="tokens (default: 60000)")
    parser.add_argument("--models", type=Path, help="a Pi models.json, for a custom provider")
    parser.add_argument("--json", action="store_true", help="print each run as a line of JSON")
    args = parser.parse_args()
    provider, _, model = args.model.partition("/")
    if not model or args.seeds < 1 or args.window < 40_000:
        parser.error(
            "give the model as PROVIDER/ID, one seed or more, and a window of 40000 or more"
        )
    try:
        hosts.installer("pi").version()
        models = json.loads(args.models.read_bytes()) if args.models else {}
    except (PruneError, OSError, ValueError) as error:
        parser.error(describe(error))
    chosen = models.setdefault("providers", {}).setdefault(provider, {})
    chosen.setdefault("modelOverrides", {}).setdefault(model, {})["contextWindow"] = args.window

    results = []
    for name in args.task or TASKS:
        for seed in range(args.seeds):
            for arm in ARMS:
                with tempfile.TemporaryDirectory(prefix="jev-prune-ab-") as root:
                    result = attempt(name, seed, arm, args.model, json.dumps(models), Path(root))
                results.append(result)
                untested = "" if result.summaries or result.prunes else "; the context never filled"
                note(f"{name} {seed} {arm}: {result.error or f'${result.cost:.2f}{untested}'}")
                if args.json:
                    print(json.dumps(asdict(result)), flush=True)
    if not args.json:
        console().print(table(results))
    return int(any(result.error for result in results))


if __name__ == "__main__":
    sys.exit(main())
