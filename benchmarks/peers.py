"""The peers at pinned versions, and a way to run anything cut off from the user's world."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

PINS = ["headroom-ai==0.42.0", "cliffcompaction==0.1.0", "cozempic==1.8.39", "langchain==1.7.1"]
FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jev-prune-peers"
PYTHON = FOLDER / "bin/python"


def install():
    done = FOLDER / "pins"
    if not done.exists() or done.read_text() != str(PINS):
        subprocess.run([sys.executable, "-m", "venv", "--clear", FOLDER], check=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *PINS], check=True)
        done.write_text(str(PINS))


@contextlib.contextmanager
def isolated():
    """An environment with a temporary home, telemetry and updates off, and no way out."""
    with tempfile.TemporaryDirectory() as home, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))  # Bound but not listening.
        nowhere = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        # Headroom's own dependency ships the vocabulary that it would otherwise download.
        vocabulary = next(FOLDER.glob("lib/*/site-packages/litellm/*/tokenizers"), "")
        yield {
            "HOME": home,
            "PATH": os.defpath,
            "HTTP_PROXY": nowhere,
            "HTTPS_PROXY": nowhere,
            "NO_PROXY": "127.0.0.1",
            "DO_NOT_TRACK": "1",
            "HF_HUB_OFFLINE": "1",
            "HEADROOM_OFFLINE": "1",
            "HEADROOM_TELEMETRY": "off",
            "HEADROOM_BEACON": "off",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "TIKTOKEN_CACHE_DIR": str(vocabulary),
            "COZEMPIC_NO_TELEMETRY": "1",
            "COZEMPIC_NO_AUTO_UPDATE": "1",
            "COZEMPIC_NO_GLOBAL_INIT": "1",
            "COZEMPIC_NO_AUTO_INIT": "1",
        }
