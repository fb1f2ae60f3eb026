# mypy: disable-error-code="import-not-found, misc"
"""The context engine: Hermes's own compressor, run only with consent, and the recall tool."""

import json
import logging
import sys
from typing import Any

from agent.context_compressor import ContextCompressor

from . import bridge, history
from .bridge import BridgeError, Json, failure_notice
from .stack import callers
from .turns import NEEDS, Turns

NAME = "jev-prune"
TOOLSET = "context_engine"
TOOL = bridge.INSTALLED["tool"]

# Hermes gives a plugin's engine neither its agent nor the user's `compression` settings. Both are
# read from the function that copies the engine, under these names.
_TUNING = {
    "threshold_percent": "compression_threshold",
    "protect_first_n": "compression_protect_first",
    "protect_last_n": "compression_protect_last",
    "summary_target_ratio": "compression_target_ratio",
    "abort_on_summary_failure": "compression_abort_on_summary_failure",
}
# In this mode Codex holds the history, not Hermes.
_CODEX = "codex_app_server"
# Their /compress does not pass `force`, and so looks like the gateway's unasked clean-up.
_MANUAL_CALLERS = ("tui_gateway.server", "acp_adapter.server")


class Engine(ContextCompressor):
    name = NAME

    def __init__(self, agent: Any = None, **tuning: Any) -> None:
        # Hermes sets the model next. Any window will do until then, and spares a look-up.
        quiet = getattr(agent, "quiet_mode", True)
        super().__init__("", config_context_length=200_000, quiet_mode=quiet, **tuning)
        self.database: Any = None
        self._turns = Turns(agent, self) if agent else None

    def __deepcopy__(self, _: object) -> "Engine":
        """Hermes copies the registered engine for each agent that it makes."""
        if lacking := missing():
            logging.getLogger(__name__).error(lacking)
            return Engine()
        making = next((names for names in callers("agent.agent_init") if "agent" in names), None)
        if making is None:
            return Engine()
        agent, tuning = making["agent"], {ours: making[name] for ours, name in _TUNING.items()}
        if agent.tools and TOOLSET not in (agent.enabled_toolsets or [TOOLSET]):
            # A choice of tools, such as `-t file`, is about the task. Its output needs recall too.
            agent.enabled_toolsets = [*agent.enabled_toolsets, TOOLSET]
        bridge.warm()
        return Engine(agent, max_tokens=agent.max_tokens, **tuning)

    def bind_session_state(self, session_db: Any = None, session_id: str = "") -> None:
        self.database = session_db
        super().bind_session_state(session_db, session_id)

    def update_from_response(self, usage: Json) -> None:
        super().update_from_response(usage)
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
        if self._action not in ("compact", "native"):
            if force or callers(*_MANUAL_CALLERS, before="agent.conversation_loop"):
                self._archive(messages)
            elif not _is_off():
                # Returning the messages as they are would make a gateway reset the session.
                why = missing() or "jev-prune: nobody chose a summary."
                raise RuntimeError(f"{why} Nothing was summarised; /compress still works.")
        compacted = super().compress(messages, current_tokens, focus_topic, force, memory_context)
        if self._turns:
            if compacted != messages:
                self._turns.session.forget_count()
            if self._turns.action == "compact":
                self._turns.action = "continue"
        return compacted

    def get_tool_schemas(self) -> list[Json]:
        agent = self._turns and self._turns.agent
        return [TOOL] if agent and TOOLSET not in (agent.disabled_toolsets or ()) else []

    def can_prune(self) -> bool:
        """Invariant "nothing is lost": no marker goes to an agent that cannot recall."""
        tools = self._turns.agent._context_engine_tool_names if self._turns else ()
        return TOOL["name"] in tools and self.api_mode != _CODEX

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

    def _archive(self, messages: list[Json]) -> None:
        if self._turns:
            try:
                self._turns.session.exchange(messages, {"op": "archive"})
            except Exception as error:  # Nothing of ours may stand in the way of /compress.
                self._turns.notify(failure_notice(error))


def missing() -> str:
    """A message that names the private interfaces which this Hermes lacks, if any."""
    from agent import agent_init
    from run_agent import AIAgent

    code = agent_init.init_agent.__code__
    names = [
        n for n in ("agent", *_TUNING.values()) if n not in code.co_varnames + code.co_cellvars
    ]
    names += [name for name in (*NEEDS, "_emit_status") if not hasattr(AIAgent, name)]
    return f"jev-prune cannot prune in this Hermes, which lacks {', '.join(names)}." * bool(names)


def self_check(_: object) -> None:
    """`hermes jev-prune`, which `jev-prune doctor` runs."""
    from hermes_cli.config import load_config
    from hermes_cli.plugins import get_plugin_context_engine

    config, registered = load_config(), get_plugin_context_engine()
    if lacking := missing():
        sys.exit(lacking)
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
    print(f"loads the plugin and reaches the bridge{manual}")


def _is_off() -> bool:
    try:
        return bool(bridge.call({"op": "hello"})["when_full"] == "off")
    except BridgeError:
        return False


def _url(media_type: str, data: str) -> str:
    return data if ":" in data[:16] else f"data:{media_type};base64,{data}"
