"""`jev-prune uninstall`."""

import argparse

from jev_prune import hosts, settings
from jev_prune.cli.install import Terminal, add_hosts, chosen, for_each
from jev_prune.cli.terminal import safe


def configure(parser: argparse.ArgumentParser) -> None:
    add_hosts(parser, "every one that has it")
    parser.add_argument("-y", "--yes", action="store_true", help="agree to every change")


def run(args: argparse.Namespace) -> int:
    user = Terminal(args.yes)
    installers = chosen(args.hosts, lambda installer: installer.installed())
    if not installers:
        print("jev-prune is not installed in any agent.")
        return 0

    def uninstall(installer: hosts.Installer) -> None:
        if installer.installed():
            installer.uninstall(user)
        else:
            user.say("Not installed; nothing was changed.")

    status = for_each(installers, uninstall)
    print(safe(f"The archive in {settings.home()} is kept, and `jev-prune recall` still reads it."))
    return status
