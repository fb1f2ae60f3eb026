"""Install, check and uninstall, through Codex's own plugin commands and app-server."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jev_prune.hosts import HostError, Installer, User, staging
from jev_prune.hosts.codex import config, control, manifest
from jev_prune.hosts.codex.appserver import AppServer
from jev_prune.hosts.codex.config import Route
from jev_prune.hosts.codex.manifest import HOOKS, NAME, PLUGIN, SERVER

if TYPE_CHECKING:
    from jev_prune.hosts.trial import Trial

_CONSENT = (
    "Live pruning routes Codex's model traffic, with your login, through a gateway on this "
    "machine, and needs Codex to trust the plugin's hooks, through upgrades too. Set that up?"
)
_SHIPPED = Path(__file__).with_name("plugin")
_AGAIN = "run `jev-prune install codex`"


class CodexInstaller(Installer):
    name = "codex"
    title = "Codex"
    program = "codex"
    minimum = "0.177.0"

    def install(self, user: User) -> None:
        config.home().mkdir(parents=True, exist_ok=True)
        config.read()
        old = _route()
        new = None
        if old or user.confirm(_CONSENT):
            with AppServer() as codex:
                new = config.plan(codex.call("config/read")["config"], old)
            if old and control.is_taken(old):
                new = replace(new, port=config.free_port())
            if new.upstream:
                from jev_prune.gateway.upstream import base_url

                base_url(new.upstream)
        self.stage(_SHIPPED, manifest.files(self.folder, new))
        self.run("plugin", "marketplace", "add", self.folder)
        self.run("plugin", "add", PLUGIN)
        user.say(f"Added the plugin {PLUGIN}, with the tools recall and handoff.")
        if new is None:
            user.say("Live pruning is not set up; install again to add it.")
            return
        # Trust comes before the route: with no hooks, nothing would start the gateway.
        with AppServer() as codex:
            trust(codex)
        if old and old.key != new.key:
            config.disconnect(old)
        config.connect(new)
        if old:
            control.stop(old)  # It may have an earlier version, or another upstream.
        user.say(f"Trusted its hooks, and set {'.'.join(new.key)} to {new.url} in {config.path()}.")
        user.say(f"The gateway starts with Codex and forwards to {_destination(new)}.")

    def uninstall(self, user: User) -> None:
        if route := _route():
            from jev_prune.hosts.codex import oversized

            oversized.settle_pruned_threads(user, route, self.found())
            config.disconnect(route)
            control.stop(route)
            user.say(f"Restored {'.'.join(route.key)} in {config.path()}, and stopped the gateway.")
        if self.found():
            self._remove_plugin()
            _distrust()
            user.say(f"Removed the plugin {PLUGIN}. Restart any Codex that is running.")
        else:
            user.say(f"Codex is not on the PATH; where it is, run `codex plugin remove {PLUGIN}`.")
        self.unstage()

    def installed(self) -> bool:
        return super().installed() or config.route_file().exists()

    def check(self) -> str:
        route = _route()
        self.check_staged(*self.shim())
        with AppServer() as codex:
            skills = codex.call("skills/list")["data"][0]["skills"]
            servers = codex.call("mcpServerStatus/list")["data"]
            hooks = _hooks(codex)
            effective = codex.call("config/read")["config"]
        tools = [name for server in servers if server["name"] == SERVER for name in server["tools"]]
        if not any(skill["name"] == f"{NAME}:prune" for skill in skills):
            raise HostError(f"Codex does not load the plugin: enable it, or {_AGAIN}")
        if not {"recall", "handoff"} <= set(tools):
            raise HostError(f"the plugin's MCP server does not start: {_AGAIN}")
        if route is None:
            return "the skill and tools load; live pruning is not set up"
        if not _are_trusted(hooks):
            raise HostError(f"Codex does not trust or run the hooks: see its /hooks, or {_AGAIN}")
        if config.plan(effective, route) != route:
            raise HostError(f"Codex's provider has changed and bypasses the gateway: {_AGAIN}")
        was_running = control.is_running(route)
        control.ensure_current(route)
        if not was_running:
            control.stop(route)  # It is to have the proxy variables of the Codex that starts it.
        return (
            "the skill and tools load, the hooks are trusted, and the gateway on port "
            f"{route.port} forwards to {_destination(route)}"
        )

    def shim(self) -> tuple[Path, Mapping[str, str]]:
        return _SHIPPED, manifest.files(self.folder, _route())

    def refresh(self) -> bool:
        """Codex runs a copy of the plugin, and withdraws its trust when any file of that changes.

        Trust is renewed only for the very hooks that have it now. New hooks need `install`.
        """
        source, files = self.shim()
        if not staging.first_stale(self.folder, staging.contents(source, files)):
            return False
        name = f"{NAME}/{HOOKS}"
        hooks = files.get(name)
        if hooks is not None:
            with AppServer() as codex:
                is_trusted = _are_trusted(_hooks(codex))
            if not is_trusted or staging.first_stale(self.folder, {Path(name): hooks.encode()}):
                raise HostError(
                    f"the plugin is out of date, and so is the trust in its hooks: {_AGAIN}"
                )
        if not super().refresh():
            return False
        self.run("plugin", "add", PLUGIN)
        if hooks is not None:
            with AppServer() as codex:
                trust(codex)
        return True

    def try_out(self, trial: "Trial") -> None:
        import tomlkit

        provider = {"name": "trial", "base_url": f"{trial.url}/v1", "env_key": "TRIAL_KEY"}
        chosen = {
            "model": trial.model,
            "model_provider": "trial",
            "model_context_window": trial.window,
            # The scripted model only reads its own logs, and not every machine has a sandbox.
            "sandbox_mode": "danger-full-access",
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "features": {"daemon_auto_start": False, "remote_plugin": False},
            "model_providers": {"trial": provider},
        }
        trial.write(trial.home / ".codex/config.toml", tomlkit.dumps(chosen))
        trial.env["TRIAL_KEY"] = trial.key
        trial.install(self.name)
        trial.read_with(lambda path: ("exec_command", {"cmd": f"cat {path.name}", "login": False}))
        try:
            trial.run(self.program, "exec", "--skip-git-repo-check", trial.prompt)
        finally:
            if route := config.route(Path(trial.env["JEV_PRUNE_HOME"])):
                control.stop(route)

    def _remove_plugin(self) -> None:
        present = config.read()
        if config.value_at(present, ["plugins", PLUGIN]) is not None:
            self.run("plugin", "remove", PLUGIN)
        if config.value_at(present, ["marketplaces", NAME]) is not None:
            self.run("plugin", "marketplace", "remove", NAME)


def trust(codex: AppServer) -> None:
    """Record trust in this plugin's hooks, as Codex's own review of them would."""
    state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in _hooks(codex)}
    edit = {"keyPath": "hooks.state", "value": state, "mergeStrategy": "upsert"}
    codex.call("config/batchWrite", edits=[edit])


def _distrust() -> None:
    """Codex keeps its trust in a plugin's hooks after the plugin has gone."""
    hooks = config.read().get("hooks", {})
    state = hooks.get("state", {})
    if ours := [f'hooks.state."{key}"' for key in state if key.startswith(f"{PLUGIN}:")]:
        if len(ours) == len(state):
            ours = ["hooks.state" if len(hooks) > 1 else "hooks"]
        edits = [{"keyPath": key, "value": None, "mergeStrategy": "replace"} for key in ours]
        with AppServer() as codex:
            codex.call("config/batchWrite", edits=edits)


def _route() -> Route | None:
    route = config.route()
    if route and Path(route.codex_home).resolve() != config.home().resolve():
        raise HostError(
            f"the gateway is set up for CODEX_HOME={route.codex_home}: use that, or give this "
            "Codex a JEV_PRUNE_HOME of its own"
        )
    return route


def _hooks(codex: AppServer) -> list[dict[str, Any]]:
    listed = codex.call("hooks/list")["data"][0]["hooks"]
    return [hook for hook in listed if hook.get("pluginId") == PLUGIN]


def _are_trusted(hooks: list[dict[str, Any]]) -> bool:
    return bool(hooks) and all(h["enabled"] and h["trustStatus"] == "trusted" for h in hooks)


def _destination(route: Route) -> str:
    return route.upstream or "OpenAI's API or ChatGPT, whichever you are logged in to"
