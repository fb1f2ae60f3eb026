"""What the user has said about one session with /prune, and what its timing must remember."""

import json
from dataclasses import asdict, dataclass, replace

from jev_prune.settings import Settings


@dataclass(frozen=True, slots=True)
class Steering:
    pins: tuple[str, ...] = ()
    """Each is tried as a tool's name and as a path."""
    focus: str = ""
    passed_over: str = ""
    """The tip at which an early prune last failed, so that it is not tried at every step."""

    @staticmethod
    def from_json(text: str) -> "Steering":
        stored = Steering(**json.loads(text or "{}"))
        return replace(stored, pins=tuple(stored.pins))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def added_to(self, settings: Settings) -> Settings:
        tools, paths = settings.pin_tools + self.pins, settings.pin_paths + self.pins
        return replace(settings, pin_tools=tools, pin_paths=paths)
