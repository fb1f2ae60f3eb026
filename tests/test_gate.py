"""The gate against a model of its table, under any order of events."""

from dataclasses import replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from jev_prune.gate import Budget, Choice, Gate, Outcome, PruneError

FITS = Budget(700, 200, 100, 1000, 700, 801, 100)
IDS = st.sampled_from(["a", "b"])
PRUNES = st.sampled_from(["fits", "short", "unknown", "no plan", "no disk", "refused", "raced"])


class FakeHost:
    def __init__(self):
        self.version, self.prune, self.compactor_works = 0, "fits", True
        self.scored, self.compactions = 0, []

    def revision(self):
        return str(self.version)

    def propose_prune(self):
        self.scored += 1
        self.version += self.prune == "raced"
        if self.prune == "no plan":
            raise RuntimeError("scorer down")
        return "plan"

    def commit_prune(self, expected_revision, plan):
        if self.prune == "no disk":
            raise OSError("disk full")
        accepted = expected_revision == self.revision() and self.prune != "refused"
        self.version += accepted
        return accepted

    def budget(self):
        return {"fits": FITS, "short": replace(FITS, window=999)}.get(self.prune)

    def native_compact(self, trigger):
        self.compactions.append(trigger)
        if not self.compactor_works:
            raise RuntimeError("compactor down")
        self.version += 1


class GateModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.host = FakeHost()
        self.gate = Gate(self.host)
        self.open = None
        self.scored, self.compactions = 0, []

    def is_current(self):
        return self.open and self.open["version"] == self.host.version

    @rule()
    def append(self):
        self.host.version += 1

    @rule()
    def restart(self):
        self.gate = Gate(self.host, self.gate.episode)

    @rule(name=IDS, trigger=st.sampled_from(["threshold", "overflow"]))
    def begin(self, name, trigger):
        if not self.is_current():
            self.open = {"id": name, "trigger": trigger, "version": self.host.version}
        assert self.gate.begin(name, trigger).id == self.open["id"]

    @rule(name=IDS, choice=st.sampled_from(Choice), prune=PRUNES, works=st.booleans())
    def choose(self, name, choice, prune, works):
        self.host.prune, self.host.compactor_works = prune, works
        episode, current = self.open, self.is_current()
        if not episode or episode["id"] != name:
            assert self.gate.choose(name, choice) is Outcome.STALE
            return
        if current and choice is Choice.PRUNE and "pruned" in episode:
            with pytest.raises(PruneError):
                self.gate.choose(name, choice)
            return
        outcome, self.open = self.gate.choose(name, choice), None
        if not current:
            assert outcome is Outcome.STALE
        elif choice is Choice.PAUSE:
            assert outcome is Outcome.PAUSED
        elif choice is Choice.COMPACT:
            self.compactions.append(episode["trigger"])
            assert outcome is (Outcome.COMPACTED if works else Outcome.FAILED)
        else:
            self.scored += 1
            ends = {"fits": Outcome.READY, "refused": Outcome.STALE, "raced": Outcome.STALE}
            assert outcome is ends.get(prune, Outcome.WAITING)
            if prune not in ends:
                self.open = episode | {"version": self.host.version, "pruned": True}

    @rule(prune=PRUNES)
    def manual_prune(self, prune):
        self.host.prune = prune
        self.scored += 1
        failures = dict.fromkeys(["no plan", "no disk"], Outcome.FAILED)
        failures |= dict.fromkeys(["refused", "raced"], Outcome.STALE)
        assert self.gate.manual_prune() is failures.get(prune, Outcome.APPLIED)

    @rule(works=st.booleans())
    def manual_compact(self, works):
        self.host.compactor_works, self.open = works, None
        self.compactions.append("manual")
        assert self.gate.manual_compact() is (Outcome.COMPACTED if works else Outcome.FAILED)

    @invariant()
    def nothing_runs_without_consent(self):
        assert (self.host.scored, self.host.compactions) == (self.scored, self.compactions)
        assert (self.gate.episode is None) == (self.open is None)


TestGate = GateModel.TestCase
TestGate.settings = settings(max_examples=150, stateful_step_count=40)


@pytest.mark.parametrize(
    "change",
    [
        {"input_tokens": 701},
        {"scoped_limit": 800},
        {"uncertainty_margin": -1},
        {"input_tokens": 1.0},
        {"hysteresis": True},
        {"window": None},
    ],
)
def test_a_budget_fits_up_to_its_edge_and_only_with_whole_numbers(change):
    assert FITS.fits()
    assert not replace(FITS, **change).fits()
