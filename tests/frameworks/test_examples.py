"""The examples in docs/frameworks.md, as they stand but for a smaller limit."""

import json
import re
from pathlib import Path

import pytest

from tests.frameworks import story
from tests.frameworks.driver import read, write
from tests.hosts.task import PROMPT

PAGE = (Path(__file__).parents[2] / "docs/frameworks.md").read_text()


def example(title, language="python"):
    section = PAGE.partition(f"\n## {title}\n")[2]
    code = re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]
    return code.replace("120_000", "14_000")


def for_langchain():
    from langchain_openai import ChatOpenAI

    return {"model": ChatOpenAI(model="gpt-4.1"), "tools": [read, write]}


def for_openai_agents():
    from agents import function_tool

    return {"model": "gpt-5.5", "tools": [function_tool(read), function_tool(write)]}


def for_pydantic_ai():
    return {"model": "openai:gpt-5.5", "tools": [read, write]}


def for_strands():
    from strands import tool
    from strands.models.openai import OpenAIModel

    return {"model": OpenAIModel(model_id="gpt-4.1"), "tools": [tool(read), tool(write)]}


def for_litellm():
    from tests.frameworks.drivers.litellm import TOOLS

    handlers = {
        "read": lambda arguments: read(**json.loads(arguments)),
        "write": lambda arguments: write(**json.loads(arguments)),
    }
    return {"model": "openai/gpt-4.1", "tools": TOOLS, "handlers": handlers}


EXAMPLES = {
    "LangChain": for_langchain,
    "LangGraph": for_langchain,
    "OpenAI Agents SDK": for_openai_agents,
    "Pydantic AI": for_pydantic_ai,
    "Strands Agents": for_strands,
    "LiteLLM SDK": for_litellm,
}


@pytest.mark.parametrize("title", EXAMPLES)
def test_the_example_outlasts_its_window_and_recalls(provider, monkeypatch, title):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    steps, lookup = story.work(provider, thinks=False), story.Lookup()
    provider.script(*steps, lookup)
    exec(example(title), EXAMPLES[title]() | {"prompt": PROMPT})
    story.assert_it_outlasted_the_window(provider, lookup, len(steps) + 3)


def test_no_example_is_left_out():
    """The proxy's is run by test_litellm_proxy.py."""
    assert PAGE.count("```python") == len(EXAMPLES) + 1
