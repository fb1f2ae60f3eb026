"""OpenClaw: a context-engine plugin, named in the `plugins` section of openclaw.json.

`openclaw plugins install` would strip that file's comments and displace the user's engine without
a word, so the same few members are written here.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jev_prune import hosts
from jev_prune.files import write_atomically
from jev_prune.hosts import HostError, Installer, User, json5text

if TYPE_CHECKING:
    from jev_prune.hosts.trial import Trial

ID = "jev-prune"
SHIM = Path(__file__).with_name("shim")
RECORDS = "installed.json"
SLOT = ("slots", "contextEngine")
ENTRY = ("entries", ID)
PATHS = ("load", "paths")
CONTAINERS = (PATHS, ("load",), ("entries",), ("slots",), ())
"""What install may have to create inside `plugins`, innermost first."""


@dataclass
class Plugins:
    """The `plugins` section, in the text of the file that holds it."""

    path: Path
    text: str
    root: tuple[str, ...]

    def get(self, *keys: str) -> Any:
        return json5text.get(self.text, (*self.root, *keys))

    def put(self, keys: tuple[str | int, ...], value: Any) -> None:
        self.text = json5text.put(self.text, (*self.root, *keys), value)

    def delete(self, *keys: str | int) -> None:
        self.text = json5text.delete(self.text, (*self.root, *keys))

    def add(self, keys: tuple[str, ...], item: str) -> None:
        if item not in (items := self.get(*keys) or []):
            self.put((*keys, len(items)), item)

    def discard(self, keys: tuple[str, ...], item: str) -> None:
        if item in (items := self.get(*keys) or []):
            self.delete(*keys, items.index(item))


@contextmanager
def editing(path: Path, root: tuple[str, ...] = ("plugins",)) -> Iterator[Plugins]:
    """Follow `$include` to the section, and save it if the block changed it and did not fail."""
    try:
        text = path.read_bytes().decode("utf-8")
        section = Plugins(path, text, root)
        if isinstance(included := section.get("$include"), str) and root:
            with editing(path.parent / included, ()) as section:
                yield section
            return
        if section.get("$include") or (json5text.get(text, ["$include"]) and section.get() is None):
            raise HostError(
                f"{path} may get its plugins from an `$include`: write `plugins: {{}}` in it, or "
                'move that section to a file of its own, as `plugins: {$include: "./FILE"}`'
            )
        yield section
    except ValueError as error:
        raise HostError(f"{path} cannot be edited: {error}") from None
    if section.text != text:
        write_atomically(path, section.text.encode("utf-8"))


class OpenClaw(Installer):
    name = "openclaw"
    title = "OpenClaw"
    program = "openclaw"
    minimum = "2026.9.6"
    kept = (RECORDS,)

    def shim(self) -> tuple[Path, Mapping[str, str]]:
        return SHIM, hosts.javascript()

    def install(self, user: User) -> None:
        config = self._config()
        if not config.exists():
            raise HostError(f"there is no {config} yet: run `openclaw onboard` first")
        records = self._records()
        with editing(config) as plugins:
            if plugins.get("enabled") is False:
                raise HostError(f"plugins are turned off by `plugins.enabled` in {plugins.path}")
            selected = plugins.get(*SLOT)
            other = None if selected in (ID, "legacy", "none") else selected
            if other and not user.confirm(
                f'OpenClaw uses the context engine "{other}". Put jev-prune in front of it? It '
                "would still assemble the context and make the summaries."
            ):
                raise HostError(f'nothing was changed: "{other}" is still the context engine')
            if selected != ID:
                absent = [keys for keys in CONTAINERS if plugins.get(*keys) is None]
                absent += records.get(str(config), {}).get("absent", [])
                records[str(config)] = {"selected": selected, "absent": absent}
                plugins.delete(*ENTRY, "config")
            plugins.put(SLOT, ID)
            plugins.put((*ENTRY, "enabled"), True)
            if other:
                plugins.put((*ENTRY, "config", "engine"), other)
            plugins.add(PATHS, str(self.folder))
            if plugins.get("allow"):
                plugins.add(("allow",), ID)
            # Before the file is saved: a running gateway loads the plugin at once.
            self.stage(SHIM, hosts.javascript() | {RECORDS: json.dumps(records, indent=2)})
        if other:
            self._keep_only_if_composed(other, user)
        user.say(f"Copied the plugin to {self.folder}. It adds /prune and a recall tool.")
        user.say(f"Listed it under `plugins` in {plugins.path}, as the context engine.")

    def uninstall(self, user: User) -> None:
        for config in self._records():
            self._withdraw(Path(config), user)
        self.unstage()
        user.say(f"Removed {self.folder}. Pruned sessions still open, and stay pruned and folded.")

    def check(self) -> str:
        self.check_staged(*self.shim())
        with editing(self._config()) as plugins:
            selected, other = plugins.get(*SLOT), plugins.get(*ENTRY, "config", "engine")
        if selected != ID:
            raise HostError(f"OpenClaw's context engine is {selected or 'its own'}, not {ID}")
        report = _json_in(self.run(ID))
        if report.get("problem") is not None:
            raise HostError(f"the plugin loads, but {report['problem']}")
        seen = "the plugin loads and reaches Python"
        if other:
            self._check_engine(other)
            seen += f', in front of the engine "{other}"'
        if not report["hooked"]:
            seen += "; this version lets it prune a running turn only when the provider refuses it"
        return seen

    def try_out(self, trial: "Trial") -> None:
        model = {"id": trial.model, "name": trial.model, "contextWindow": trial.window}
        model |= {"maxTokens": 4000, "compat": {"supportsUsageInStreaming": True}}
        provider = {"baseUrl": f"{trial.url}/v1", "api": "openai-completions", "apiKey": trial.key}
        agent = {"workspace": str(trial.project), "model": {"primary": f"trial/{trial.model}"}}
        config = {
            "update": {"checkOnStart": False},
            "telemetry": {"enabled": False},
            "logging": {"file": str(trial.home / "openclaw.log")},
            "models": {
                "mode": "replace",
                "catalogRefresh": {"enabled": False},
                "providers": {"trial": provider | {"models": [model]}},
            },
            "agents": {"defaults": agent | {"skipBootstrap": True}},
            "skills": {"allowBundled": ["none"], "workshop": {"autonomous": {"mode": "off"}}},
            "tools": {"profile": "coding"},
            "plugins": {"allow": [ID], "slots": {"memory": "none"}},
        }
        trial.write(trial.home / ".openclaw/openclaw.json", config)
        trial.env |= {"OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_NO_RESPAWN": "1"}
        trial.install(self.name)
        trial.read_with(lambda path: ("read", {"path": str(path)}))
        turn = ["--session-key", "agent:main:trial", "--message", trial.prompt]
        trial.run(self.program, "agent", "--local", *turn)

    def _config(self) -> Path:
        named = Path(os.environ.get("OPENCLAW_CONFIG_PATH", ""))
        if named.is_absolute():  # Asking OpenClaw takes seconds.
            return named
        return Path(self.run("config", "file").strip().splitlines()[-1]).expanduser()

    def _records(self) -> dict[str, Any]:
        """For each openclaw.json that was changed, what uninstall has to put back."""
        file = self.folder / RECORDS
        return dict(json.loads(file.read_text("utf-8"))) if file.exists() else {}

    def _withdraw(self, config: Path, user: User) -> None:
        if not config.exists():
            return
        record = self._records()[str(config)]
        with editing(config) as plugins:
            if plugins.get(*SLOT) == ID and record["selected"]:
                plugins.put(SLOT, record["selected"])
            elif plugins.get(*SLOT) == ID:
                plugins.delete(*SLOT)
            plugins.delete(*ENTRY)
            plugins.discard(PATHS, str(self.folder))
            plugins.discard(("allow",), ID)
            for keys in record["absent"]:
                if not plugins.get(*keys):
                    plugins.delete(*keys)
        user.say(f"Took jev-prune out of `plugins` in {plugins.path}.")

    def _keep_only_if_composed(self, other: str, user: User) -> None:
        try:
            self._check_engine(other)
        except HostError as error:
            self._withdraw(self._config(), user)
            if len(self._records()) == 1:
                self.unstage()
            raise HostError(f'{error}, so "{other}" stays the context engine') from None

    def _check_engine(self, engine: str) -> None:
        report = _json_in(self.run("plugins", "inspect", engine, "--runtime", "--json"))
        plugin = report["plugin"]
        manifest = Path(plugin["rootDir"], "openclaw.plugin.json").read_text("utf-8")
        starts = json5text.get(manifest, ["activation", "onStartup"])
        if not (starts and engine in plugin.get("contextEngineIds", [])):
            raise HostError(f'the engine "{engine}" does not load unless it is the selected one')


def _json_in(printed: str) -> dict[str, Any]:
    """The object in a command's output, which plugins' log lines may precede."""
    try:
        return dict(json.JSONDecoder().raw_decode(printed, f"\n{printed}".index("\n{"))[0])
    except ValueError:
        raise HostError(f"OpenClaw printed no report: {printed[-300:]}") from None


INSTALLER = OpenClaw()
