"""A plugin that makes Hermes 0.19.0 treat a context engine as the repository's Hermes does.

It follows our reading of that source, which cannot be installed from a package index.
"""

import asyncio
import copy
import sys
import types
from importlib.machinery import ModuleSpec
from pathlib import Path

SETTINGS = (
    "threshold",
    "protect_first",
    "protect_last",
    "target_ratio",
    "abort_on_summary_failure",
)
MAKING = """
def _build_context_engine(engine, cs):
    return engine.clone_for_agent()
"""


def register(ctx):
    from hermes_cli import plugins

    refuse_a_second_copy()
    keep_settings_in_an_object(plugins)
    run_commands_on_a_thread(plugins)
    move_the_read_tracker()
    compact_when_idle()
    ctx.register_hook("post_llm_call", ask_on_the_side)


def note(event):
    with Path(__file__).with_name("events").open("a") as events:
        print(event, file=events)


def refuse_a_second_copy():
    """A folder whose `__init__.py` has these words would be loaded again, as a bare engine."""
    file = Path(__file__).parent.parent / "jev-prune/__init__.py"
    source = file.read_text() if file.exists() else ""
    assert "register_context_engine" not in source
    assert "ContextEngine" not in source


def keep_settings_in_an_object(plugins):
    from agent import agent_init
    from agent.context_engine import ContextEngine

    code = agent_init.init_agent.__code__
    hidden = {f"compression_{name}": f"hidden_{name}" for name in SETTINGS}
    names = tuple(hidden.get(name, name) for name in code.co_varnames)
    agent_init.init_agent.__code__ = code.replace(co_varnames=names)
    exec(MAKING, vars(agent_init))
    ContextEngine.clone_for_agent = lambda engine: copy.deepcopy(engine)
    registered = plugins.get_plugin_context_engine

    class Candidate:
        name = property(lambda _: registered().name)

        def __deepcopy__(self, _):
            making = sys._getframe(2).f_locals
            select_context(making["agent"])
            cs = types.SimpleNamespace(**{name: making[f"hidden_{name}"] for name in SETTINGS})
            return agent_init._build_context_engine(registered(), cs)

    plugins.get_plugin_context_engine = Candidate


def run_commands_on_a_thread(plugins):
    find = plugins.get_plugin_command_handler

    def find_for_the_gateway(name):
        handler = find(name)
        if not handler or sys._getframe(1).f_globals["__name__"] != "gateway.run":
            return handler

        async def dispatch(text):
            result = await asyncio.to_thread(handler, text)
            return await result if asyncio.iscoroutine(result) else result

        return dispatch

    plugins.get_plugin_command_handler = find_for_the_gateway


def move_the_read_tracker():
    from tools import file_tools

    moved = types.ModuleType("tools.file_tools_read_tracking")
    moved.__spec__ = ModuleSpec(moved.__name__, None)
    moved.reset_file_dedup = vars(file_tools).pop("reset_file_dedup")
    sys.modules[moved.__name__] = moved


def select_context(agent):
    """Once for each step of the loop, before the messages are sanitised. Errors are ignored."""
    sanitize = agent._sanitize_api_messages

    def select_and_sanitize(messages):
        if sys._getframe(1).f_globals["__name__"] == "agent.conversation_loop":
            messages = selected(agent, messages)
        return sanitize(messages)

    agent._sanitize_api_messages = select_and_sanitize


def selected(agent, messages):
    engine = agent.context_compressor
    if not hasattr(engine, "select_context"):
        return messages
    facts = {"conversation_messages": messages, "incoming_message": None}
    try:
        chosen = engine.select_context(messages, **facts, budget_tokens=engine.context_length)
    except Exception as error:
        note(f"failed {error!r}")
        return messages
    if chosen and len(str(chosen)) < len(str(messages)):
        note("selected less")
    return chosen or messages


def compact_when_idle():
    """The file `idle` stands for an idle spell. `should_compress` is not asked."""
    from agent import conversation_loop

    begin = conversation_loop.build_turn_context

    def compact_and_begin(agent, *args, **options):
        context = begin(agent, *args, **options)
        if Path(__file__).with_name("idle").exists():
            assert agent.context_compressor.compress(context.messages) is context.messages
            note("left an idle session")
        return context

    conversation_loop.build_turn_context = compact_and_begin


def ask_on_the_side(conversation_history, **_):
    """A side question is assembled outside the turn, on a thread of its own."""
    from concurrent.futures import ThreadPoolExecutor

    frame = sys._getframe()
    while "agent" not in frame.f_locals:
        frame = frame.f_back
    with ThreadPoolExecutor() as pool:
        aside = pool.submit(selected, frame.f_locals["agent"], conversation_history).result()
    if len(str(aside)) < len(str(conversation_history)):
        note("asked less on the side")
