"""The docs say what the program does."""

import json
import re
import subprocess
import sys
from pathlib import Path

import openai

import jev_prune
from tests.builders import source
from tests.hosts.provider import Call, Provider, Reply

ROOT = Path(__file__).parent.parent


def test_the_command_reference_is_the_commands_help():
    def words(text):
        # Python versions wrap help differently, and 3.13 stopped repeating an option's value.
        return re.sub(r"(-\w) [A-Z]+,", r"\1,", " ".join(text.split()))

    script = ROOT / "scripts/cli_reference.py"
    fresh = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert words((ROOT / "docs/cli.md").read_text()) == words(fresh.stdout)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page}: {path}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in slugs, f"{page}: {path}#{anchor}"


def test_the_agent_loop_outlasts_its_window_and_recalls():
    loop = re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)[0]
    reads = [Reply(calls=[Call("read", {"path": f"part{n}"})]) for n in range(30)]
    search = Reply(calls=[Call("recall", {"search": "_29 order.shipping"})])
    with Provider(window=16_000) as provider:
        provider.script(*reads, search, Reply("Done."))
        names = {
            "jev_prune": jev_prune,
            "client": openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy"),
            "handlers": {"read": lambda arguments: source(json.loads(arguments)["path"])},
            "messages": [{"role": "user", "content": "Read everything."}],
            "my_tools": [],
            "model": "m",
            "limit": 13_000,
        }
        exec(loop, names)
    assert names["messages"][-1]["content"] == "Done."
    assert "_29 = order.price" in names["messages"][-2]["content"]
