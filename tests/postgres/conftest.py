import pytest

from tests.postgres.server import running


@pytest.fixture(scope="session")
def server():
    with running() as server:
        yield server


@pytest.fixture(autouse=True)
def url(home, server, monkeypatch):
    """Every test gets an empty database, named in the environment."""
    url = server.empty_database()
    monkeypatch.setenv("JEV_PRUNE_STORE", url)
    yield url
    assert not (home / "archive.sqlite").exists()
