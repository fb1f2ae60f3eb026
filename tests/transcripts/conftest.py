import os

import pytest

from tests.transcripts.samples import (
    jsonl,
)


@pytest.fixture
def save(tmp_path):
    def write(content, name="session.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = jsonl(content) if isinstance(content, list) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(autouse=True)
def no_hosts(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            ("CLAUDE_", "CODEX_", "PI_", "OPENCODE_", "OPENCLAW_", "HERMES_", "XDG_")
        ):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
