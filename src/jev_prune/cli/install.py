"""`jev-prune install`, and what `uninstall` and `doctor` share with it."""

import argparse
import sys
from collections.abc import Callable, Sequence

from jev_prune import hosts, settings
from jev_prune.cli.terminal import console, describe, note, safe
from jev_prune.errors import InputError, PruneError

WHEN_FULL = """When an agent's context is full, jev-prune can:
  ask                 ask you: Prune, Compact or Pause (with nobody to ask, it prunes)
  prune               prune, and ask only if that is not enough
  prune-then-compact  prune, and summarise if that is not enough; choose this for unattended jobs
  off                 leave it to the agent"""


class Terminal:
    """The `hosts.User` at the keyboard."""

    def __init__(self, yes: bool) -> None:
        self.yes = yes
        self.interactive = not yes and sys.stdin.isatty()

    def say(self, text: str) -> None:
        print(f"  {safe(text)}", flush=True)

    def confirm(self, question: str) -> bool:
        if self.interactive:
            return self.choose(question, ["y", "n"], "n") == "y"
        self.say(f"{question} {'Yes (--yes).' if self.yes else 'No (pass --yes to agree).'}")
        return self.yes

    def choose(self, question: str, choices: Sequence[str], default: str) -> str:
        if not self.interactive:
            return default
        from rich.prompt import Prompt
        from rich.text import Text

        try:
            return Prompt.ask(
                Text(safe(question)),
                console=console(),
                choices=list(choices),
                default=default,
                case_sensitive=False,
            )
        except EOFError:
            raise InputError("the question was not answered") from None


def add_hosts(parser: argparse.ArgumentParser, default: str) -> None:
    def host(name: str) -> str:
        if name.lower() not in hosts.NAMES:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(hosts.NAMES)}")
        return name.lower()

    summary = f"{', '.join(hosts.NAMES)} (default: {default})"
    parser.add_argument("hosts", nargs="*", type=host, metavar="HOST", help=summary)


def chosen(
    names: Sequence[str], wanted: Callable[[hosts.Installer], bool]
) -> list[hosts.Installer]:
    """The hosts named, or with no names all that are `wanted`."""
    if names:
        return [hosts.installer(name) for name in dict.fromkeys(names)]
    return list(filter(wanted, map(hosts.installer, hosts.NAMES)))


def for_each(installers: list[hosts.Installer], work: Callable[[hosts.Installer], None]) -> int:
    """One host's failure does not stop the others. Returns the exit status."""
    status = 0
    for installer in installers:
        print(installer.title, flush=True)
        try:
            installer.repair()
            work(installer)
        except (PruneError, OSError) as error:
            note(f"jev-prune: {installer.name}: {describe(error)}")
            status = 1
    return status


def configure(parser: argparse.ArgumentParser) -> None:
    add_hosts(parser, "every one found")
    parser.add_argument(
        "--when-full",
        type=str.lower,
        choices=settings.WHEN_FULL,
        help="the standing answer to a full context; unattended jobs want prune-then-compact",
    )
    parser.add_argument("-y", "--yes", action="store_true", help="agree to every change")
    parser.add_argument(
        "--no-check", action="store_true", help="do not start the agent to see the plugin load"
    )


def run(args: argparse.Namespace) -> int:
    user = Terminal(args.yes)
    installers = chosen(args.hosts, lambda installer: installer.found())
    if not installers:
        raise hosts.HostError(f"none of {', '.join(hosts.NAMES)} was found on the PATH")
    current = settings.load().when_full
    if user.interactive and not args.when_full:
        print(WHEN_FULL)
    when_full = args.when_full or user.choose("Which?", settings.WHEN_FULL, current)
    done = []

    def install(installer: hosts.Installer) -> None:
        user.say(f"Found version {installer.version()}.")
        settings.home().mkdir(mode=0o700, parents=True, exist_ok=True)
        installer.install(user)
        done.append(installer)
        if not args.no_check:
            user.say(f"Checked: {installer.check()}.")

    status = for_each(installers, install)
    if done:
        if args.when_full or when_full != current:
            settings.save("when_full", when_full)
            print(safe(f"Saved when_full = {when_full} in {settings.path()}."))
        else:
            print(f"when_full is {when_full}. Unattended jobs want --when-full prune-then-compact.")
        print("Restart any agent that is running. `jev-prune doctor` tries a prune in each.")
    return status
