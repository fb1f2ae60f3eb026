import json
import os

import pytest
from hypothesis import HealthCheck, settings

from jev_prune.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets its own state folder, and none of the user's settings."""
    for name in list(os.environ):
        if name.startswith(("JEV_PRUNE_", "TYPESAFE_")):
            monkeypatch.delenv(name)
    folder = tmp_path / "state"
    monkeypatch.setenv("JEV_PRUNE_HOME", str(folder))
    return folder


@pytest.fixture
def cli(capsysbinary):
    """Run a command in this process, returning its exit status, output and messages."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stopped:
            status = stopped.code
        out, err = capsysbinary.readouterr()
        return status, out.decode("utf-8", "surrogatepass"), err.decode()

    return run


@pytest.fixture
def saved(tmp_path):
    """Write a value to a JSON file, returning its path."""

    def save(value, name="input.json"):
        path = tmp_path / name
        path.write_text(json.dumps(value))
        return path

    return save
