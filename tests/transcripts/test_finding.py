"""Finding sessions in the hosts' own storage."""

import json
import os

import pytest

from jev_prune import transcripts
from jev_prune.errors import InputError
from tests.transcripts.samples import (
    CLAUDE,
    CODEX,
    HERMES_SEEN,
    OPENCODE_HISTORY,
    OPENCODE_SEEN,
    PI,
    PI_SEEN,
    hermes_store,
    jsonl,
    openclaw_store,
    opencode_store,
    outline,
)


@pytest.mark.parametrize(
    ("make", "seen", "whole"),
    [
        (opencode_store, OPENCODE_SEEN, OPENCODE_HISTORY),
        (hermes_store, HERMES_SEEN, "rules fix x() x=one more"),
        (openclaw_store, PI_SEEN, PI_SEEN),
    ],
)
def test_stores_are_read_in_place_and_left_alone(tmp_path, make, seen, whole):
    path = make(tmp_path / "odd #?%" / "store.db", "/project", 1)
    before = path.read_bytes()
    (session,) = transcripts.find([tmp_path])
    assert outline(transcripts.read(session)) == outline(transcripts.read(path)) == seen
    assert outline(transcripts.history(session)) == whole
    with pytest.raises(InputError, match="holds no session other"):
        transcripts.read(f"{path}#other")
    assert path.read_bytes() == before


def test_latest_is_the_newest_session_of_the_folder_from_any_host(tmp_path, save, monkeypatch):
    project = tmp_path / "project"
    (project / ".git").mkdir(parents=True)
    for find in (transcripts.find, lambda: transcripts.latest(project)):
        with pytest.raises(InputError, match="no session of Claude Code"):
            find()
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    save("{broken", ".claude/projects/p/broken.jsonl")
    save(CLAUDE, ".claude/projects/elsewhere/newest.jsonl")

    def file(records):
        def make(path, folder, time):
            save(jsonl(records).replace('"/project"', json.dumps(folder)), path)
            os.utime(path, (time, time))

        return make

    hosts = {
        "claude-code": (file(CLAUDE), ".claude/projects/p/s.jsonl"),
        "opencode": (opencode_store, ".local/share/opencode/opencode.db"),
        "codex": (file(CODEX), "moved/sessions/2027/01/02/rollout-1-t1.jsonl"),
        "hermes": (hermes_store, ".hermes/state.db"),
        "pi": (file(PI), ".pi/agent/sessions/p/s.jsonl"),
        "openclaw": (openclaw_store, ".openclaw/agents/main/agent/openclaw-agent.sqlite"),
    }
    for time, (host, (make, name)) in enumerate(hosts.items(), 1000):
        make(tmp_path / name, str(project), time)
        assert transcripts.read(transcripts.latest(project)).format == host
    assert transcripts.latest(project / "src") == transcripts.latest(project)
    assert len(transcripts.find()) == 8
    with pytest.raises(InputError, match="was found for"):
        transcripts.latest(tmp_path)


def test_find_passes_over_other_files(tmp_path, save):
    save('{"name": "package"}', "all/package.json")
    with pytest.raises(InputError, match="holds no sessions"):
        transcripts.find([tmp_path / "all"])
    wanted = [save(CLAUDE, "all/a/one.JSONL"), save(PI, "all/b/two.jsonl")]
    assert transcripts.find([tmp_path / "all"]) == wanted
