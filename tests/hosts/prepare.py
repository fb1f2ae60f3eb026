"""Install what the tests of the hosts named (by default all) need, if it is missing.

With --node, install only Node, and print its folder.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys

from tests.hosts.driver import drivers_of, host_names
from tests.hosts.sandbox import CACHE, LATEST

NODE = CACHE / "node/bin"


def run(*command):
    print("+", *command, flush=True)
    env = {**os.environ, "PATH": f"{NODE}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(list(map(str, command)), check=True, env=env, stdin=subprocess.DEVNULL)


def system_programs(names):
    if missing := [name for name in names if not shutil.which(name)]:
        if os.geteuid() != 0 or not shutil.which("apt-get"):
            sys.exit(f"Please install {' and '.join(missing)}.")
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        run("apt-get", "update", "-qq")
        run("apt-get", "install", "-qq", "--no-install-recommends", *missing)


def node():
    if (NODE / "node").exists():
        return
    shutil.rmtree(NODE.parent, ignore_errors=True)
    if shutil.which("node") and subprocess.check_output(["node", "-v"]).startswith(b"v24."):
        NODE.mkdir(parents=True)
        for name in ("npm", "node"):
            (NODE / name).symlink_to(shutil.which(name))
    elif shutil.which("micromamba"):
        run("micromamba", "create", "-qy", "-p", NODE.parent, "-c", "conda-forge", "nodejs=24")
    else:
        sys.exit("Please put Node 24 or micromamba on the PATH.")


def host(driver):
    folder = driver.cache()
    npm, pip = driver.npm, driver.pip
    if LATEST:
        npm = tuple(re.sub(r"@\d[^@]*$", "@latest", pin) for pin in npm)
        pip = tuple(pin.partition("==")[0] for pin in pip)
    stamp, pins = folder / "pins.txt", "\n".join(npm + pip)
    if stamp.exists() and stamp.read_text() == pins and not LATEST:
        return
    if npm:
        run("npm", "install", "--prefix", folder, "--no-audit", "--no-fund", "-E", *npm)
    if pip:
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/pip", "install", "--quiet", "--upgrade", *pip)
    driver.prepare()
    stamp.write_text(pins)


def main(names):
    if names == ["--node"]:
        CACHE.mkdir(parents=True, exist_ok=True)
        node()
        print(NODE)
        return
    if unknown := set(names) - set(host_names()):
        sys.exit(f"There is no host {unknown.pop()!r}; there are {', '.join(host_names())}.")
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        system_programs(["tmux"] if names else ["tmux", "chromium"])
        node()
        for name in names or host_names():
            for driver in drivers_of(name):
                host(driver)


if __name__ == "__main__":
    main(sys.argv[1:])
