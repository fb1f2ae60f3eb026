"""The benchmark charges a manager for what it cuts, and for nothing that its harness does."""

from functools import partial

import pytest

from benchmarks.frameworks import managers, sessions
from benchmarks.frameworks.recordings import script_for
from tests.builders import Use, conversation, reads, source


@pytest.fixture
def script(saved):
    """The last call copies a line that the first one read."""
    line = source("part0").splitlines()[20]
    edit = Use("edit", "Done.", "edit", {"old_string": line})
    return script_for(saved(conversation([*reads(12), edit])), "gpt-5.1")


@pytest.mark.parametrize("name", sessions.MANAGERS)
def test_a_short_session_costs_no_manager_a_fact_or_its_cache(script, name):
    result = sessions.play(script, [name])[name]
    assert result.tally.facts > 0 and result.tally.requests == 14
    assert (result.tally.facts_lost, result.tally.summaries, result.cache_breaks) == (0, 0, 0)


def test_a_manager_that_clears_what_is_needed_pays_for_it(script, monkeypatch):
    monkeypatch.setitem(sessions.MANAGERS, "eager", partial(managers.LangChainEditing, trigger=1))
    result = sessions.play(script, ["eager"])["eager"]
    assert result.tally.lookups == 1 and result.cache_breaks > 5
