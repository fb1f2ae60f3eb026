"""Hermes Agent: a plugin in its `plugins` folder, and two lines of its config.yaml.

`hermes plugins enable` would rewrite that file without its comments, so the lines are written here.
"""

import contextlib
import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from jev_prune import hosts
from jev_prune.files import write_atomically
from jev_prune.hosts import HostError, Installer, User
from jev_prune.hosts.hermes import yamltext
from jev_prune.store import recalls
from jev_prune.transcripts.hermes import root as hermes_home

if TYPE_CHECKING:
    from jev_prune.hosts.trial import Trial

SOURCE = Path(__file__).with_name("plugin")
NAME = "jev-prune"
ENABLED, DISABLED, ENGINE = ("plugins", "enabled"), ("plugins", "disabled"), ("context", "engine")
_SMALLEST_WINDOW = 64_000
"""Hermes refuses a model with less."""
_CANNOT = "cannot prune in this Hermes"
_USE_THE_GATEWAY = (
    "Use the gateway instead: run `jev-prune uninstall hermes`, then `jev-prune gateway --upstream "
    "URL` with your provider's base URL. In config.yaml, set `model.base_url` to the address that "
    "it prints, and `compression.enabled` to false"
)

Before = dict[str, str | None]
"""How each value that install replaced was written, by its dotted key. None if it was absent."""


class Hermes(Installer):
    name = program = "hermes"
    title = "Hermes Agent"
    minimum = "0.19.0"
    kept = ("before.json",)

    @property
    def folder(self) -> Path:
        return _home() / "plugins" / NAME

    def installed(self) -> bool:
        return (self.folder / "installed.json").exists()

    def shim(self) -> tuple[Path, Mapping[str, str]]:
        return SOURCE, _generated()

    def install(self, user: User) -> None:
        if self.folder.exists() and not self.installed():
            raise HostError(f"{self.folder} holds another plugin: move it away first")
        before = self._before()

        def change(text: str) -> str:
            other = yamltext.get(text, ENGINE)
            if other not in (None, "", "compressor", NAME) and not user.confirm(
                f'Hermes uses the context engine "{other}", and can use only one. Replace it?'
            ):
                raise HostError(f'nothing was changed: "{other}" is still the context engine')
            return _select(text, before)

        text = _edited(change, selected=True)
        self.stage(SOURCE, _generated() | {"before.json": json.dumps(before)})
        write_atomically(_config(), text.encode())
        user.say(f"Wrote the plugin to {self.folder}. It adds /prune and a recall tool.")
        user.say(f"Named it in `plugins.enabled` and `context.engine` in {_config()}.")
        if yamltext.get(text, ("compression", "enabled")) is False:
            user.say("`compression.enabled` is false there, so only /prune will prune.")

    def uninstall(self, user: User) -> None:
        if _config().exists():
            before = self._before()
            text = _edited(lambda text: _deselect(text, before), selected=False)
            if "" in before and not text:
                _config().unlink()
            else:
                write_atomically(_config(), text.encode())
        self.unstage()
        with contextlib.suppress(OSError):  # It stays if other plugins are in it.
            self.folder.parent.rmdir()
        user.say(f"Removed {self.folder}, and its name from {_config()}.")
        user.say("Pruned and folded sessions still open, with their whole history back.")
        user.say("Hermes will summarise any that no longer fits.")

    def check(self) -> str:
        self.check_staged(*self.shim())
        try:
            return self.run(NAME).strip().splitlines()[-1]
        except HostError as error:
            if _CANNOT in str(error):
                cause = str(error).rpartition(_CANNOT)[2].partition("\n")[0]
                raise HostError(f"the plugin {_CANNOT}{cause} {_USE_THE_GATEWAY}") from None
            if "invalid choice" not in str(error):
                raise
            raise HostError(
                f"Hermes does not load {self.folder}: see `hermes plugins list`, "
                "or run `jev-prune install hermes` again"
            ) from None

    def try_out(self, trial: "Trial") -> None:
        model = {"provider": "custom", "base_url": f"{trial.url}/v1", "api_key": trial.key}
        config = {
            "model": model | {"default": trial.model, "context_length": _SMALLEST_WINDOW},
            "model_catalog": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            "auxiliary": {"title_generation": {"enabled": False}},
            "agent": {"environment_probe": False},
        }
        home = trial.home / ".hermes"
        trial.write(home / "config.yaml", yaml.safe_dump(config))
        trial.write(home / ".update_check", {"ts": time.time(), "behind": 0})
        trial.env["HERMES_HOME"] = str(home)
        trial.install(self.name)
        trial.read_with(lambda path: ("read_file", {"path": str(path)}))
        trial.run(self.program, "chat", "-Q", "-t", "file", "-q", trial.prompt)

    def _before(self) -> Before:
        try:
            return dict(json.loads((self.folder / "before.json").read_text("utf-8")))
        except (OSError, ValueError):
            return {} if _config().exists() else {"": None}


def _select(text: str, before: Before) -> str:
    def put(keys: tuple[str, ...], written: str) -> str:
        before[".".join(keys)] = yamltext.source(text, keys)
        return yamltext.put(text, keys, written)

    for section in ("plugins", "context"):
        if yamltext.get(text, [section]) is None:
            text = put((section,), "{}")
    if yamltext.get(text, ENABLED) is None:
        text = put(ENABLED, "[]")
    if NAME not in yamltext.get(text, ENABLED):
        text = yamltext.add(text, ENABLED, NAME)
    if yamltext.get(text, ENGINE) != NAME:
        text = put(ENGINE, NAME)
    return yamltext.remove(text, DISABLED, NAME)


def _deselect(text: str, before: Before) -> str:
    """What the user has changed since stays as they have it."""
    text = yamltext.remove(yamltext.remove(text, ENABLED, NAME), DISABLED, NAME)
    for keys in (ENGINE, ENABLED, ("context",), ("plugins",)):
        value, name = yamltext.get(text, keys), ".".join(keys)
        if value == NAME or (name in before and not value):
            written = before.get(name)
            if written is None:
                text = yamltext.remove(text, keys[:-1], keys[-1])
            elif yamltext.source(text, keys) is not None:
                text = yamltext.put(text, keys, written)
    return text


def _edited(change: Callable[[str], str], selected: bool) -> str:
    """The new text of config.yaml, once it is known to differ in our settings and no other."""
    try:
        text = _config().read_bytes().decode() if _config().exists() else ""
        new = change(text)
        named = NAME in (yamltext.get(new, ENABLED) or []), yamltext.get(new, ENGINE) == NAME
        if _others(new) != _others(text) or named != (selected, selected):
            raise ValueError("`plugins` or `context` shares its value with another setting")
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise HostError(f"{_config()} cannot be edited: {error}") from None
    return new


def _others(text: str) -> dict[str, Any]:
    config = dict(yaml.safe_load(text) or {})
    plugins, context = (dict(config.get(section) or {}) for section in ("plugins", "context"))
    for key in ("enabled", "disabled"):
        plugins[key] = [name for name in plugins.get(key) or [] if name != NAME]
    return config | {"plugins": plugins, "context": context | {"engine": None}}


def _home() -> Path:
    """The folder of the profile that `hermes` would run."""
    root = hermes_home().absolute()
    chosen = root / "active_profile"
    profile = chosen.read_text("utf-8").strip() if chosen.exists() else ""
    return root if profile in ("", "default") else root / "profiles" / profile


def _config() -> Path:
    return _home() / "config.yaml"


def _generated() -> dict[str, str]:
    # With the definition on disk, an agent is made without waiting for Python.
    facts = hosts.launch() | {"tool": recalls.definition()}
    return {"installed.json": json.dumps(facts, indent=2) + "\n"}


INSTALLER = Hermes()
