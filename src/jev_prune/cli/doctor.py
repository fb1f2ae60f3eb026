"""`jev-prune doctor`."""

import argparse
import json
from collections.abc import Callable
from functools import partial

from jev_prune import hosts, settings
from jev_prune.cli.install import add_hosts, chosen
from jev_prune.cli.terminal import describe, one_line
from jev_prune.errors import PruneError
from jev_prune.hosts import trial
from jev_prune.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    add_hosts(parser, "every one that has it")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="only check that each plugin loads; do not try a prune on a scripted model",
    )


def run(args: argparse.Namespace) -> int:
    checks = {"settings": _settings, "archive": _archive, "bridge": _bridge}
    passed = [_report(name, check) for name, check in checks.items()]
    for installer in chosen(args.hosts, lambda host: host.installed() or host.found()):
        if not (args.hosts or installer.installed()):
            _row("-", installer.name, f"not set up: run `jev-prune install {installer.name}`")
            continue
        loads = _report(installer.name, partial(_host, installer))
        passed.append(loads)
        if loads and not args.quick:
            passed.append(_report(installer.name, partial(trial.conduct, installer)))
    return 0 if all(passed) else 1


def _report(name: str, check: Callable[[], str]) -> bool:
    try:
        _row("ok", name, check())
    except (PruneError, OSError) as error:
        _row("FAIL", name, describe(error))
        return False
    return True


def _row(verdict: str, name: str, detail: str) -> None:
    print(f"{verdict:<5}{name:<13}{one_line(detail)}", flush=True)


def _settings() -> str:
    current = settings.load()
    return f"when_full = {current.when_full}, scorer = {current.scorer} ({settings.path()})"


def _archive() -> str:
    with Store.open() as store:
        return f"{store.check()} ({store.location})"


def _bridge() -> str:
    command = hosts.launch()["command"]
    reply = json.loads(hosts.run(command, stdin='{"op": "hello"}\n'))
    if "error" in reply:
        raise hosts.HostError(reply["error"])
    return f"answers from {command[0]}"


def _host(installer: hosts.Installer) -> str:
    version = installer.version()
    if not installer.installed():
        raise hosts.HostError(f"not set up: run `jev-prune install {installer.name}`")
    hosts.refresh(installer.name)  # As the plugin itself would, at its next session.
    return f"{installer.title} {version}: {installer.check()}"
