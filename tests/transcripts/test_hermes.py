"""Hermes's exports."""

import pytest

from jev_prune import transcripts
from jev_prune.errors import InputError
from tests.transcripts.samples import HERMES, HERMES_SEEN, HERMES_SESSION, outline


def test_hermes_export(save):
    export = HERMES_SESSION | {"messages": HERMES}
    assert outline(transcripts.read(save([export]))) == HERMES_SEEN
    with pytest.raises(InputError, match="holds 2 Hermes sessions"):
        transcripts.read(save([export, export]))
