"""What the shared scenarios need to know about a host.

Each module in drivers/ is named after a host and lists its `Driver` classes in `DRIVERS`.

Where a host cannot do the scenario `test_NAME`, its driver has a method `instead_of_NAME` that
asserts the safe behaviour it has in its place, with the reason as its docstring. It is passed the
scenario's parameters.
"""

import importlib
from abc import ABC, abstractmethod
from pathlib import Path

from jev_prune.hosts import NAMES
from tests.hosts.sandbox import CACHE


def host_names():
    files = sorted(Path(__file__).with_name("drivers").glob("[a-z]*.py"))
    modules = {file.stem.replace("_", "-") for file in files}
    return [name for name in NAMES if name in modules]


def drivers_of(name):
    return importlib.import_module(f"tests.hosts.drivers.{name.replace('-', '_')}").DRIVERS


class Session(ABC):
    """A running host with a user in front of it."""

    id: str
    """What `Driver.open` needs to resume or fork it. Read after the first turn."""

    @abstractmethod
    def send(self, text):
        """Start a turn, and do not wait."""

    @abstractmethod
    def wait(self):
        """Wait for jev-prune's question and return its labels, or for the turn's end: None."""

    @abstractmethod
    def answer(self, label):
        """Answer the open question with one of its labels, or dismiss it with None."""

    @abstractmethod
    def queue(self, text):
        """Type a message while the question is open. Return once the host has taken it."""

    @abstractmethod
    def command(self, text):
        """Run "/prune" with any arguments, or "/compact", in the host's way, and wait for it."""

    @abstractmethod
    def switch_model(self, model): ...

    @abstractmethod
    def notices(self):
        """All that the user has been shown apart from the model's words, as one string."""

    @abstractmethod
    def close(self):
        """Leave as a user would."""

    @abstractmethod
    def kill(self):
        """Go away without warning."""

    def choose(self, choices, word):
        [label] = [label for label in choices if label.startswith(word)]
        self.answer(label)

    def finish(self, word=None):
        """Wait for the turn's end, answering `word` each time. Returns how often it was asked."""
        asked = 0
        while choices := self.wait():
            asked += 1
            assert word and asked < 10, f"unexpected question: {choices}"
            self.choose(choices, word)
        return asked

    def turn(self, text, word=None):
        self.send(text)
        return self.finish(word)


class Driver(ABC):
    name: str
    """As in `jev-prune install NAME`."""
    npm: tuple[str, ...] = ()
    """Pinned packages, installed under CACHE/name."""
    pip: tuple[str, ...] = ()
    """The same, into a virtual environment at CACHE/name."""

    model, window = "small", 60_000
    limit = 44_000
    """About where the host finds `model`'s context full."""
    large_model, large_window = "large", 200_000
    chunk = 24_000
    """Bytes per file. The read tool must return that much whole. Larger is faster."""
    bytes_per_token = 3.3
    thinking = False
    """Whether the scripted model thinks before each call."""
    can_rewind = True

    def __init__(self, sandbox, provider):
        self.sandbox, self.provider = sandbox, provider
        provider.window = self.window
        provider.windows[self.large_model] = self.large_window
        provider.bytes_per_token = self.bytes_per_token
        provider.classify = self.classify

    @classmethod
    def cache(cls):
        """Where its packages are installed."""
        return CACHE / cls.name

    @classmethod
    def programs(cls):
        """Folders for the sandbox's PATH."""
        return [cls.cache() / ("bin" if cls.pip else "node_modules/.bin")]

    @classmethod  # noqa: B027
    def prepare(cls):
        """Finish the installation in CACHE, once, while package registries can be reached."""

    @abstractmethod
    def configure(self):
        """Write the user's own settings: both models at `provider.url`, no updates or telemetry.

        Extend `sandbox.env` as needed, and put anything to stop on `sandbox.cleanup`.
        """

    @abstractmethod
    def settings(self):
        """The host's settings, in a form that is equal before install and after uninstall."""

    @abstractmethod
    def classify(self, request):
        """Whether a request is a "task", the host's "summary", or an "aside" such as a title."""

    @abstractmethod
    def open(self, resume=None, fork=False, model=None):
        """Start a `Session`: a new one, the one with the id `resume`, or a fork of that."""

    @abstractmethod
    def headless(self, prompt):
        """Run one turn with nobody to ask. Returns a `CompletedProcess`, whatever its status."""

    @abstractmethod
    def read(self, path):
        """The `Call` that reads a file, given its absolute `Path`."""

    @abstractmethod
    def recall(self, arguments):
        """The `Call` of the recall tool."""

    def write(self, path, content):
        """The `Call` that writes a file, which the host allows. First called before `open`."""
        raise NotImplementedError

    def as_argument(self, content):
        """How a file's content stands in the arguments of `write`."""
        return content.strip()

    def rewind(self, session, text):
        """Go back to just before the user's last message, `text`. Returns the session to use."""
        raise NotImplementedError

    def forbidden(self, path):
        """Before `open`: a `Call` that would create `path`, but which the host will refuse."""
        raise NotImplementedError

    def delegate(self, prompt):
        """Before `open`: the `Call` that hands `prompt` to a sub-agent."""
        raise NotImplementedError

    def paused(self, result):
        """How a script tells from `headless`'s result that the task was paused."""
        return result.returncode != 0

    def prefix(self, request):
        """The pieces of a request that must not change between prunes."""
        return request.prefix

    def install(self, when_full="ask"):
        """Unchecked, which saves each test a start of the host."""
        self.sandbox.cli("install", self.name, "--yes", "--no-check", "--when-full", when_full)
