"""A session on one occasion, as the gate's durable `Host`."""

from dataclasses import dataclass

from jev_prune.gate import Budget
from jev_prune.live import timing
from jev_prune.live.session import Occasion, Session
from jev_prune.pruning.plan import Plan


@dataclass(frozen=True, slots=True)
class Attempt:
    session: Session
    occasion: Occasion

    def revision(self) -> str:
        return self.session.revision()

    def propose_prune(self) -> Plan:
        return self.session.plan_prune(self.occasion)

    def commit_prune(self, expected_revision: str, plan: Plan) -> bool:
        is_current = expected_revision == self.revision()
        return is_current and self.session.commit_prune(plan, self.occasion)

    def budget(self) -> Budget | None:
        return room_after_prune(self.session, self.occasion.limit)

    def native_compact(self, trigger: str) -> None:
        """The shim runs the compactor. Our part is to keep what it will discard findable."""
        self.session.archive_outputs()


def room_after_prune(session: Session, limit: int) -> Budget | None:
    """What a prune must achieve."""
    return _budget(session, limit, timing.hysteresis(limit))


def is_full(session: Session) -> bool:
    """A window that the host does not know is never full by our count."""
    now = _budget(session, session.limit, 0)
    return now is not None and not now.fits()


def _budget(session: Session, limit: int, hysteresis: int) -> Budget | None:
    if limit <= 0:
        return None
    size, reserve = session.tokens, session.snapshot.reserve
    window = session.snapshot.window or limit + reserve
    return Budget(size, reserve, session.estimate.margin, window, size, limit, hysteresis)
