"""The tests that SQLite passes, unchanged."""

from tests.test_store import *  # noqa: F403
