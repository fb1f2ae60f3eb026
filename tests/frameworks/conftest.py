"""The frameworks run with a cleared environment, and can reach nothing but loopback."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.frameworks.isolation import environment_in
from tests.hosts.provider import Provider
from tests.hosts.sandbox import Sandbox


def pytest_configure(config):
    """Before any framework is imported, since some of them go online as they load."""
    folder = tempfile.TemporaryDirectory()
    config.sandbox = Sandbox(Path(folder.name))
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(config.sandbox.close)
    os.environ.clear()
    os.environ.update(environment_in(config.sandbox))


@pytest.fixture
def provider():
    with Provider(window=16_000) as provider:
        yield provider
