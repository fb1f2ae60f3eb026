# mypy: disable-error-code="import-not-found, misc"
"""The context engine: Hermes's own compressor, run only with consent, and the recall tool."""

import inspect
import json
import logging
import sys
from collections import ChainMap
from collections.abc import Mapping
from functools import partial
from typing import Any

from agent.context_compressor import ContextCompressor

from . import asking, bridge, history
from .bridge import BridgeError, Json, failure_notice
from .session import Session
from .stack import callers
from .turns import NEEDS, Turns, execute, read_tracker

NAME = "jev-prune"
TOOLSET = "context_engine"
TOOL = bridge.INSTALLED["tool"]

# Hermes gives a plugin's engine neither its agent nor the user's `compression` settings. Both are
# read from the function that copies the engine. It has each setting as a field of `cs`, or in
# 0.19.0 as a variable whose name begins with `compression_`.
_TUNING = {
    "threshold_percent": "threshold",
    "protect_first_n": "protect_first",
    "protect_last_n": "protect_last",
    "summary_target_ratio": "target_ratio",
    "abort_on_summary_failure": "abort_on_summary_failure",
    "threshold_tokens_cap": "threshold_tokens",
    "min_tail_user_messages": "min_tail_users",
    "tail_mode": "tail_mode",
}
# In this mode Codex holds the history, not Hermes.
_CODEX = "codex_app_server"
# Their /compress does not pass `force`, and so looks like the gateway's unasked clean-up.
_MANUAL_CALLERS = ("tui_gateway.server", "acp_adapter.server")


def register(ctx: Any) -> None:
    ctx.register_middleware("llm_execution", execute)
    ctx.register_context_engine(Engine())


class Engine(ContextCompressor):
    name = NAME

    def __init__(self, agent: Any = None, obstacle: str = "", **tuning: Any) -> None:
        # Hermes sets the model next. Any window will do until then, and spares a look-up.
        quiet = getattr(agent, "quiet_mode", True)
        super().__init__("", config_context_length=200_000, quiet_mode=quiet, **tuning)
        self.database: Any = None
        self._bound_id = ""
        self._turns = Turns(agent, self) if agent and not obstacle else None
        self._obstacle, self._is_told = obstacle, False
        self._tell = partial(asking.tell, agent)

    def __deepcopy__(self, _: object) -> "Engine":
        """Hermes copies the registered engine for each agent that it makes."""
        making = ChainMap(*callers("agent.agent_init"))
        agent = making.get("agent")
        if lacking := missing():
            logging.getLogger(__name__).error(lacking)
            return Engine(agent, lacking)
        if agent is None:
            return Engine(None, "jev-prune cannot prune in this Hermes, which hides its agent.")
        if agent.tools and TOOLSET not in (agent.enabled_toolsets or [TOOLSET]):
            # A choice of tools, such as `-t file`, is about the task. Its output needs recall too.
            agent.enabled_toolsets = [*agent.enabled_toolsets, TOOLSET]
        bridge.warm()
        return Engine(agent, max_tokens=agent.max_tokens, **_tuning(making))

    def select_context(self, request_messages: list[Json], **_: Any) -> list[Json] | None:
        """Hermes 0.19.0 never calls this."""
        return self._turns.select(request_messages) if self._turns else None

    def bind_session_state(self, session_db: Any = None, session_id: str = "") -> None:
        self.database, self._bound_id = session_db, session_id
        super().bind_session_state(session_db, session_id)

    def update_from_response(self, usage: Json) -> None:
        super().update_from_response(usage)
        if self._obstacle and not self._is_told:  # While an agent is made, it has no screen yet.
            self._tell(f"{self._obstacle} Run `jev-prune doctor`.")
            self._is_told = True
        if self._turns and usage.get("prompt_tokens"):
            self._turns.counted(usage)

    def shrink_window(self, window: int) -> None:
        route = (self.base_url, self.api_key, self.provider, self.api_mode)
        self.update_model(self.model, window, *route)

    def should_defer_preflight_to_real_usage(self, rough_tokens: int) -> bool:
        """At a turn's start Hermes measures the stored history, which a prune does not shrink."""
        if self._action == "native":
            return bool(super().should_defer_preflight_to_real_usage(rough_tokens))
        return self._action not in ("compact", "detached")

    def should_compress(self, prompt_tokens: int | None = None) -> bool:
        if self._action == "compact":
            return bool(super().should_compress(self.threshold_tokens))
        return self._action in ("native", "detached") and super().should_compress(prompt_tokens)

    def compress(
        self,
        messages: list[Json],
        current_tokens: int | None = None,
        focus_topic: str | None = None,
        force: bool = False,
        memory_context: str = "",
    ) -> Any:
        is_manual = force or callers(*_MANUAL_CALLERS, before="agent.conversation_loop")
        if not (is_manual or self._action in ("compact", "native") or _is_off()):
            if self._turns and self._turns.is_starting:
                return messages  # Later versions compact a session that was left idle.
            # After an overflow, unchanged messages would make a gateway reset the session.
            why = self._obstacle or "jev-prune: nobody chose a summary."
            raise RuntimeError(f"{why} Nothing was summarised; /compress still works.")
        shown = self._folded(messages)
        compacted = super().compress(
            shown, current_tokens, focus_topic, force=force, memory_context=memory_context
        )
        if self._turns and self._turns.action == "compact":
            self._turns.action = "continue"
        if compacted == shown:
            return messages
        if self._turns:
            self._turns.compacted()
        return compacted

    def get_tool_schemas(self) -> list[Json]:
        agent = self._turns and self._turns.agent
        return [TOOL] if agent and TOOLSET not in (agent.disabled_toolsets or ()) else []

    def can_recall(self) -> bool:
        """Whether the agent's tool of that name is ours."""
        return bool(self._turns and TOOL["name"] in self._turns.agent._context_engine_tool_names)

    def handle_tool_call(self, name: str, args: Json, **_: Any) -> Any:
        assert self._turns, "only an engine with an agent offers the tool"
        try:
            answer = self._turns.session.call({"op": "recall", "arguments": args})
        except BridgeError as error:
            return json.dumps({"error": failure_notice(error)})
        if answer["is_error"]:
            return json.dumps({"error": answer["text"]})
        # It may be part of a web page, without the warning that came with the whole.
        text = history.as_untrusted("mcp_jev_prune_recall", answer["text"])
        if not answer["attachments"]:
            return text
        images = [
            {"type": "image_url", "image_url": {"url": _url(**a)}} for a in answer["attachments"]
        ]
        content = [{"type": "text", "text": text or "[image]"}, *images]
        return {"_multimodal": True, "content": content, "text_summary": text}

    @property
    def _action(self) -> str:
        if self.api_mode == _CODEX:
            return "native"
        return self._turns.action if self._turns else "detached"

    def _folded(self, messages: list[Json]) -> list[Json]:
        """What is to be summarised. The stored history can be many windows long."""
        if self.api_mode == _CODEX or not (self._turns or self._bound_id):
            return messages
        try:
            # For /compress, later gateways make an engine that has no agent.
            session = self._turns.session if self._turns else Session(self._bound_id, self.database)
            session.exchange(messages, {"op": "project" if _is_off() else "archive"})
        except Exception as error:  # Nothing of ours may stand in the way of /compress.
            self._tell(failure_notice(error))
            return messages
        return session.view.fold.apply(messages)


def missing() -> str:
    """A message that names the private interfaces which this Hermes lacks, if any."""
    from agent import agent_init
    from run_agent import AIAgent

    names = [
        n for n in (*NEEDS, "_sanitize_api_messages", "_emit_status") if not hasattr(AIAgent, n)
    ]
    if "agent" not in inspect.signature(agent_init.init_agent).parameters:
        names.append("init_agent(agent)")
    if not read_tracker():
        names.append("reset_file_dedup")
    if not names:
        return ""
    return f"jev-prune cannot prune in this Hermes, which lacks {', '.join(names)}."


def _tuning(making: Mapping[str, Any]) -> Json:
    accepted = inspect.signature(ContextCompressor.__init__).parameters
    found = {
        ours: getattr(making.get("cs"), theirs, making.get(f"compression_{theirs}"))
        for ours, theirs in _TUNING.items()
    }
    return {name: value for name, value in found.items() if name in accepted and value is not None}


def self_check(_: object) -> None:
    """`hermes jev-prune`, which `jev-prune doctor` runs."""
    from hermes_cli.config import load_config
    from hermes_cli.plugins import get_plugin_context_engine

    config, registered = load_config(), get_plugin_context_engine()
    if lacking := missing():
        sys.exit(lacking)
    if (config.get("plugins") or {}).get("isolation") == "host":
        sys.exit("jev-prune cannot prune in this Hermes while `plugins.isolation` is `host`.")
    if (selected := (config.get("context") or {}).get("engine")) != NAME:
        sys.exit(f"`context.engine` is {selected}: run `jev-prune install hermes` again")
    if registered.name != NAME:
        sys.exit(f"another plugin took the one place for a context engine: {registered.name}")
    try:
        bridge.call({"op": "hello"})
    except BridgeError as error:
        sys.exit(str(error))
    enabled = str((config.get("compression") or {}).get("enabled", True)).lower()
    manual = "" if enabled in ("true", "1", "yes") else "; only by /prune, as compression is off"
    print(f"the plugin loads and reaches Python{manual}")


def _is_off() -> bool:
    try:
        return bool(bridge.call({"op": "hello"})["when_full"] == "off")
    except BridgeError:
        return False


def _url(media_type: str, data: str) -> str:
    return data if ":" in data[:16] else f"data:{media_type};base64,{data}"
