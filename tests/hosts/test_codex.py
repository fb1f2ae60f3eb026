"""Codex's own traps."""

import base64
import json
import re
import shutil
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import jev_prune
from jev_prune.hosts.codex import control
from jev_prune.hosts.codex.installer import trust
from jev_prune.model.conversation import Attachment, Output
from jev_prune.store import Archived, Store
from tests.hosts.drivers.codex import Codex, CodexCodeMode
from tests.hosts.provider import DONE, SUMMARY, Reply
from tests.hosts.sandbox import until
from tests.hosts.task import PROMPT, log, markers, needle, once
from tests.hosts.test_scenarios import GO_ON, assert_pruned, prunes_logged, reach_question, standing
from tests.hosts.tmux import Terminal, assert_snapshot

RECALL = {"server": "jev_prune", "tool": "recall", "arguments": {}}
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgYGAAAAAEAAH2FzhVAAAAAElFTkSuQmCC"
)


@pytest.fixture
def driver():
    return Codex


def edit_config(host, pattern, new):
    text, count = re.subn(pattern, new, host.config.read_text())
    assert count
    host.config.write_text(text)


def test_the_plugin_works_alone_with_no_model_turn(bare_host, provider):
    host, cli, before = bare_host, bare_host.sandbox.cli, bare_host.settings()
    assert "Live pruning is not set up" in cli("install", "codex").stdout
    assert provider.url in host.settings()
    assert host.route() is None
    assert "the skill and tools load" in cli("doctor", "codex").stdout

    session = host.open()
    codex = session.codex
    assert "jev-prune:prune" in [s["name"] for s in codex.call("skills/list")["data"][0]["skills"]]
    [server] = codex.call("mcpServerStatus/list")["data"]
    assert server["tools"]["recall"]["annotations"]["readOnlyHint"]

    def use(tool, **arguments):
        where = {"threadId": session.id, "server": "jev_prune", "tool": tool}
        return codex.call("mcpServer/tool/call", **where, arguments=arguments)

    words = "Keep the ledger as it is. " * 600
    said = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": words}]}
    codex.call("thread/inject_items", threadId=session.id, items=[said])
    written = use("handoff", goal="Audit the ledger.")["structuredContent"]
    assert "Keep the ledger" in use("recall", search="ledger")["content"][0]["text"]
    assert "Audit the ledger." in use("recall", id=written["recall_id"])["content"][0]["text"]
    assert use("recall", id="unknown")["isError"]
    session.close()

    cli("uninstall", "codex")
    assert host.settings() == before
    assert host.open().codex.call("mcpServerStatus/list")["data"] == []
    assert not provider.requests


def test_the_terminal_asks_and_takes_commands(host, task, provider):
    provider.script(task.fill())
    terminal = Terminal(host.sandbox, "codex", "--no-daemon")
    terminal.wait_for("default · ")
    terminal.submit(PROMPT)
    assert_snapshot("codex", terminal.wait_for("esc to cancel"), "Context is full", "esc to cancel")
    terminal.press("Enter")
    terminal.wait_for(DONE)
    terminal.wait_for(r"jev-prune: pruned \d+k to \d+k tokens, freeing")
    assert_pruned(provider)
    terminal.submit("$prune undo")
    terminal.wait_for(r"jev-prune: undid the last prune")
    terminal.submit("$prune ")
    terminal.wait_for(r"(?s)undid the last prune.*freeing")


@pytest.mark.parametrize("driver", [CodexCodeMode])
def test_the_model_sees_recall_but_not_the_hook_and_the_gateway_adds_nothing(bare_host, provider):
    def first_request():
        session = bare_host.open()
        # Waits for the server, which Codex's first request would not.
        session.codex.call("mcpServer/tool/call", threadId=session.id, **RECALL)
        session.turn(PROMPT)
        return provider.tasks[-1]

    bare_host.sandbox.cli("install", "codex")
    direct = first_request()
    bare_host.install()
    routed = first_request()
    assert routed.headers["Accept-Encoding"] == "identity" != direct.headers["Accept-Encoding"]
    assert routed.messages[0]["tools"] == direct.messages[0]["tools"]
    assert routed.text("system", "user") == direct.text("system", "user")
    assert "mcp__jev_prune__recall" in routed.text()
    assert "mcp__jev_prune__hook" not in routed.text()


@pytest.mark.parametrize("driver", [Codex, CodexCodeMode])
def test_one_huge_output_cannot_reach_codexs_own_limit(host, task, provider):
    def creep(request):
        if (room := host.limit - 3000 - request.tokens) > 1500:
            return task.reply(task.read(min(host.chunk, room * 3)))
        return None

    huge = host.sandbox.write("huge.txt", "an endless build log line\n" * 40_000)
    read = host.shell(f"cat {huge}", max_output_tokens=200_000)
    provider.script(creep, read)
    assert host.open().turn(PROMPT, "Prune") == 1
    assert len(provider.tasks[-1].outputs[read.id]) > 30_000
    assert_pruned(provider)


def test_several_outputs_that_reach_codexs_own_limit_need_consent(host, task, provider):
    burst = task.reply(*(task.read() for _ in range(5)))
    session, choices = reach_question(host, task, task.read_to(40_000), burst)
    assert choices == ["Compact", "Pause"]
    session.answer(None)
    session.finish()
    assert "/compact" in session.notices()
    assert not provider.summaries
    provider.script()
    provider.window = host.large_window
    assert session.turn(GO_ON, "Compact") == 1
    assert SUMMARY in provider.tasks[-1].text()


def test_a_model_switch_that_compacts_whatever_the_size_does_not_wedge(host, provider):
    session = host.open()
    session.turn(PROMPT)
    session.switch_model(host.other_model)
    assert [session.turn(GO_ON, "Pause") for _ in range(2)] == [1, 1]
    assert "switch back" in session.notices()
    assert len(provider.requests) == 1

    session.switch_model(host.model)
    session.turn(GO_ON)
    assert (len(provider.tasks), provider.summaries) == (2, [])
    session.switch_model(host.other_model)
    assert session.turn(GO_ON, "Compact") == 1
    assert provider.tasks[-1].model == host.other_model
    assert SUMMARY in provider.tasks[-1].text()


def test_compact_after_prunes_fits_and_keeps_billed_counts_true(host, task, provider):
    provider.script(task.fill(rounds=3))
    session = host.open()
    session.send(PROMPT)
    for word in ("Prune", "Prune", "Compact"):
        session.choose(session.wait(), word)
    session.finish()
    [summary] = provider.summaries
    assert not provider.refused
    assert markers(summary)
    # Codex blanks this output, because its own history is over the window.
    assert needle(len(task.numbers)) in summary.text("output")
    billed = sum(request.tokens for request in provider.tasks)
    assert session.usage["inputTokens"] in (billed, billed + summary.tokens)


@standing("prune")
def test_uninstall_settles_a_thread_five_times_the_window(host, task, provider):
    reads = 5 * host.window * host.bytes_per_token // host.chunk + 6
    provider.script(*(task.reply(task.read()) for _ in range(reads)))
    session = host.open()
    session.turn(PROMPT)
    session.close()
    whole = {call: text for r in reversed(provider.tasks) for call, text in r.outputs.items()}
    assert provider.count("".join(whole.values())) > 5 * host.window

    def uninstall(answer):
        terminal = Terminal(host.sandbox, "jev-prune", "uninstall", "codex", columns=200)
        assert f"{session.id}: about" in terminal.wait_for("compact/handoff")
        terminal.submit(answer)
        return terminal.wait_for(r"exited \d")

    assert "still installed" in uninstall("cancel")
    assert "exited 0" in uninstall("handoff")
    handoff = (host.sandbox.state / f"handoffs/{session.id}.md").read_text()
    assert PROMPT in handoff
    assert provider.count(handoff) < host.window

    host.install()
    route = host.route()
    assert "exited 0" in uninstall("compact")
    until(lambda: not control.is_running(route), "the gateway's end")
    host.open(resume=session.id).turn(GO_ON)
    assert SUMMARY in provider.tasks[-1].text()
    assert len(provider.summaries) == 1
    assert not provider.refused


@standing("prune")
def test_folded_reasoning_does_not_bring_on_codexs_own_compaction(host, task, provider):
    """Codex would add every earlier turn's reasoning to the provider's count."""
    session = host.open()
    for turn in range(5):
        provider.script(*(Reply("", [task.read(500)], log(turn, 50_000)) for _ in range(2)))
        session.turn(GO_ON)
    session.close()
    host.open(resume=session.id).turn(GO_ON)
    assert len(provider.tasks) == 5 * 3 + 1
    assert not provider.summaries


@pytest.mark.parametrize("driver", [Codex, CodexCodeMode])
def test_recall_gives_the_model_plain_text_and_images(host, provider):
    text = 'a "quoted" line\n\tand C:\\a\\path\n'
    with Store.open(location=host.sandbox.state / "archive.sqlite") as store:
        recall_id = store.recall_id("earlier", "picture")
        original = Output("view", text, (Attachment("image/png", PIXEL),))
        store.commit("earlier", {recall_id: Archived(original, "view_image")})
    provider.script(recall := host.recall({"id": recall_id}))
    host.open().turn(PROMPT)
    assert text in provider.tasks[-1].outputs[recall.id]
    assert "image" in [part.kind for part in provider.tasks[-1].parts]


def test_commands_follow_a_rewind_and_the_projects_own_pins(host, task, provider):
    host.sandbox.write(".jev-prune.toml", 'pin_paths = ["logs/0001.txt"]')
    reads = [task.read(host.chunk // 3) for _ in range(6)]
    session = host.open()
    session.turn("Hello.")
    session.turn("A wrong turn.")
    session = host.rewind(session, "A wrong turn.")
    provider.script(*map(task.reply, reads))
    session.turn(PROMPT)
    session.command("/prune")
    session.turn(GO_ON)
    assert markers(provider.tasks[-1])
    assert needle(1) in provider.tasks[-1].outputs[reads[0].id]
    assert reads[0].id not in markers(provider.tasks[-1])


def test_an_undo_that_cannot_last_says_why_when_nobody_is_asked(bare_host, task, provider):
    edit_config(bare_host, '"on-request"', '"never"')
    bare_host.install()
    provider.script(task.fill())
    session = bare_host.open()
    session.turn(PROMPT)
    session.command("/prune undo")
    assert "does not fit" in session.notices()
    session.turn(GO_ON)
    assert "The undo had left the context full" in session.notices()
    assert_pruned(provider)


def test_an_upgrade_replaces_the_gateway_and_the_plugin_and_keeps_the_trust(host, task, provider):
    """The earlier version is a copy of this one, in another place and with another skill."""
    earlier = host.sandbox.root / "earlier"
    shutil.copytree(Path(jev_prune.__file__).parent, earlier / "jev_prune")
    [skill] = earlier.glob("**/SKILL.md")
    skill.write_text(skill.read_text() + "An earlier skill.\n")
    [packages] = host.sandbox.root.glob("python/lib/*/site-packages")
    host.sandbox.write(packages / "0.pth", f"import sys; sys.path.insert(0, {str(earlier)!r})\n")
    host.install()
    session = host.open()
    session.turn("Hello.")
    session.close()
    route = host.route()
    assert control.running_build(route) not in (None, control.build())

    (packages / "0.pth").unlink()
    provider.script(task.fill())
    session = host.open()
    assert session.turn(PROMPT, "Prune") == 1
    assert control.running_build(route) == control.build()

    session.close()
    host.stop_gateway()
    impatient = "from jev_prune.hosts.codex import daemon; daemon.IDLE_SECONDS = 0; daemon.main()"
    assert "refreshed" in host.sandbox.run("python", "-c", impatient).stderr
    [skill] = host.home.glob("plugins/cache/**/SKILL.md")
    assert "An earlier skill." not in skill.read_text()
    provider.script(task.fill())
    assert host.open().turn(PROMPT, "Prune") == 1


def test_a_gateway_that_stops_in_a_turn_comes_back_with_its_prunes(host, task, provider):
    stop = once(lambda request: host.stop_gateway() or task.reply(task.read(2000)))
    provider.script(task.fill(), stop, task.reply(task.read(2000)))
    assert host.open().turn(PROMPT, "Prune") == 1
    assert_pruned(provider)


def test_a_prompt_is_held_while_another_program_has_the_port(host, provider):
    seen = []

    class Stranger(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.headers)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(404)

    with HTTPServer(("127.0.0.1", host.route().port), Stranger) as stranger:
        threading.Thread(target=stranger.serve_forever, daemon=True).start()
        session = host.open()
        session.turn(PROMPT)
        session.close()
        assert "another program" in session.notices()
        assert not any("Authorization" in h or control.TOKEN_HEADER in h for h in seen)
        host.install()
        host.open().turn(PROMPT)
        stranger.shutdown()
    assert len(provider.tasks) == 1


def test_an_open_question_stalls_no_other_codex(host, task, provider):
    session, choices = reach_question(host, task)
    provider.script(task.read(2000), when="Something else")
    assert DONE in host.headless("Something else").stdout
    assert len(provider.tasks[-1].outputs) == 1
    session.choose(choices, "Prune")
    session.finish()
    assert markers(provider.tasks[-1])


def test_a_users_decline_pauses_but_codexs_own_prunes(host, task, provider):
    session, _ = reach_question(host, task)
    session.codex.send({"id": session.asked["id"], "result": {"action": "decline"}})
    session.finish()
    assert "paused" in session.notices()
    assert not prunes_logged(host)
    words = [{"type": "text", "text": GO_ON}]
    session.codex.call("turn/start", threadId=session.id, input=words, approvalPolicy="never")
    session.finish()
    assert_pruned(provider)


def test_a_thread_without_the_recall_tool_is_not_pruned_and_is_told(host, task, provider):
    table = '[plugins."jev-prune@jev-prune".mcp_servers.jev_prune]'
    host.config.write_text(f'{host.settings()}\n{table}\ndisabled_tools = ["recall"]\n')
    provider.script(task.fill())
    session = host.open()
    assert session.turn(PROMPT, "Pause") == 1
    assert "no way to recall" in session.notices()
    assert not any(map(markers, provider.requests))
    assert not provider.summaries


def test_a_hook_that_times_out_is_a_pause(host, task, provider):
    [hooks] = host.home.glob("plugins/cache/**/hooks.json")
    document = json.loads(hooks.read_text())
    document["hooks"]["PreModelRequest"][0]["hooks"][0]["timeout"] = 1
    hooks.write_text(json.dumps(document))
    assert "does not trust" in host.sandbox.cli("doctor", "codex", check=False).stdout
    with host.app_server() as codex:
        trust(codex)

    provider.script(task.fill())
    session = host.open()
    session.send(PROMPT)
    while session.wait():
        pass  # Nobody answers.
    assert "paused" in session.notices()
    assert provider.requests[-1].tokens < host.limit
    assert not prunes_logged(host)
    assert not provider.summaries


def test_exec_has_its_own_settings_and_nobody_to_ask(host, task, provider):
    session = host.open()
    session.turn("Hello.")
    session.close()
    provider.script(task.fill())
    assert host.headless("resume", session.id, PROMPT).returncode == 0
    assert_pruned(provider)
    provider.script(task.fill())
    assert host.headless(PROMPT, env={"JEV_PRUNE_WHEN_FULL": "off"}).returncode == 0
    assert provider.summaries


def test_a_custom_provider_is_routed_and_compacts_with_a_prompt(bare_host, task, provider):
    host = bare_host
    host.install()
    edit_config(host, "approval_policy", 'model_provider = "corp"\napproval_policy')
    table = f'\n[model_providers.corp]\nname = "corp"\nbase_url = "{provider.url}/corp/v1"\n'
    host.config.write_text(host.settings() + table)
    assert "bypasses the gateway" in host.sandbox.cli("doctor", "codex", check=False).stdout
    session = host.open()
    session.turn("Hello.")
    session.close()
    assert "bypasses the gateway" in session.notices()
    host.install()
    assert tomllib.loads(host.settings())["openai_base_url"] == f"{provider.url}/v1"

    provider.script(task.fill(rounds=2))
    session = host.open()
    session.send(PROMPT)
    for word in ("Prune", "Compact"):
        session.choose(session.wait(), word)
    session.finish()
    assert {request.path for request in provider.requests} == {"/corp/v1/responses"}
    assert markers(provider.summaries[0])
    assert SUMMARY in provider.tasks[-1].text("user")
    host.sandbox.cli("uninstall", "codex")
    assert host.settings().endswith(table)


@pytest.mark.parametrize("way_out", ["uninstall", "unplug"])
def test_the_default_provider_is_routed_and_restored(bare_host, way_out):
    host = bare_host
    edit_config(host, "openai_base_url.*\n", "")
    if way_out == "uninstall":
        others = '\n[hooks.state]\n\n[hooks.state."other:0"]\nenabled = false\n'
        host.config.write_text(host.settings() + others)
    before, later = host.settings(), "\n# Added later.\n[tui]\nanimations = false\n"
    host.install()
    host.config.write_text(host.settings() + later)
    assert tomllib.loads(host.settings())["openai_base_url"].endswith("/backend-api/codex")
    if way_out == "unplug":
        host.sandbox.run("sh", host.sandbox.state / "plugins/codex/unplug.sh")
        assert "openai_base_url" not in host.settings()
    host.sandbox.cli("uninstall", "codex")
    assert host.settings() == before + later


def test_a_made_up_chatgpt_login_is_pruned_through_its_compression(host, task, provider):
    claims = {"https://api.openai.com/auth": {"chatgpt_plan_type": "pro"}}
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().strip('=')}.x"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "x", "account_id": "me"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"}
    host.sandbox.write(host.home / "auth.json", login)
    provider.script(task.fill())
    assert host.open().turn(PROMPT, "Prune") == 1
    assert_pruned(provider)
    headers = provider.tasks[-1].headers
    assert (headers["ChatGPT-Account-ID"], headers["Content-Encoding"]) == ("me", "zstd")
