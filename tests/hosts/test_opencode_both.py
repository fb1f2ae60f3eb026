"""What the two versions of OpenCode do alike, on the real programs. Neither stores a fold."""

import struct
import zlib

import pytest

from tests.hosts import test_opencode, test_opencode_2
from tests.hosts.drivers.opencode import DRIVERS, OpenCode, OpenCode2
from tests.hosts.provider import DONE, SUMMARY
from tests.hosts.sandbox import until
from tests.hosts.task import PROMPT, markers
from tests.hosts.test_scenarios import (
    GO_ON,
    assert_pruned,
    calls_of,
    reach_question,
    standing,
)
from tests.hosts.tmux import Terminal, assert_snapshot

CLAUDES = [test_opencode.Claude, test_opencode_2.Claude]
VERSIONS = ["1", "2"]
BUSY = "esc interrupt"


@pytest.mark.parametrize(
    ("driver", "options"), [(OpenCode, []), (OpenCode2, ["--standalone"])], ids=VERSIONS
)
def test_the_terminal(host, task, provider, options):
    provider.script(task.fill())
    terminal = Terminal(host.sandbox, "opencode", *options, columns=130)
    terminal.wait_for("Ask anything")
    type_command(terminal, "pin notes.txt")
    assert "cannot prune" not in terminal.wait_for("pinned notes.txt")
    terminal.wait_for("New session")  # What is typed on the start page meanwhile is lost.
    terminal.submit(PROMPT)
    terminal.wait_for("Always prune")
    sent = len(provider.tasks)
    terminal.press("Escape")
    terminal.wait_for("nothing was sent")
    wait_until_gone(terminal, BUSY)
    assert len(provider.tasks) == sent

    terminal.submit(GO_ON)
    screen = terminal.wait_for("Always prune")
    assert_snapshot("opencode", dialog(screen), "Context is full", "Always prune")
    terminal.press("Enter")
    terminal.wait_for(DONE)
    wait_until_gone(terminal, BUSY)
    assert_pruned(provider)

    type_command(terminal, "status")
    terminal.wait_for(r"(?s)jev-prune +esc.*for this session: notes.txt")
    terminal.press("Escape")
    wait_until_gone(terminal, "Filled by")

    type_command(terminal, "undo")
    terminal.wait_for("undid|does not fit")  # Version 1 may draw a message over its first line.
    assert len(provider.tasks) == sent + 1

    terminal.submit("Once more.")
    terminal.wait_for("Always prune")
    terminal.press("Down", "Enter")
    until(lambda: SUMMARY in provider.tasks[-1].text(), terminal.screen)
    assert len(provider.tasks) == sent + 2, "the full request went out before the summary"
    assert "/prune" not in provider.summaries[0].text()


def wait_until_gone(terminal, text):
    until(lambda: text not in terminal.screen(), terminal.screen)


def type_command(terminal, arguments):
    """At a person's pace: OpenCode drops what comes in a burst while its list is open."""
    listed = "Free room with no summary"
    terminal.press("/prune")
    terminal.wait_for(listed)
    terminal.press("Space")
    wait_until_gone(terminal, listed)
    terminal.press("-l", arguments)
    terminal.wait_for(f"/prune {arguments}")
    terminal.press("Enter")


def dialog(screen):
    """Without the session that shows on either side of it."""
    lines = screen.splitlines()
    title = next(line for line in lines if "Context is full" in line)
    left, right = title.index("Context is full"), title.rindex("esc")
    return "\n".join(line[left:right] for line in lines)


def black_png(side):
    header = b"IHDR" + struct.pack(">IIBxxxx", side, side, 8)
    chunks = header, b"IDAT" + zlib.compress(bytes(side * (side + 1))), b"IEND"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def images(request):
    return sum(part.kind == "image" for part in request.parts)


@pytest.mark.parametrize("driver", CLAUDES, ids=VERSIONS)
def test_thinking_and_images(host, task, provider):
    picture = host.sandbox.project / "picture.png"
    picture.write_bytes(black_png(900))
    look = host.read(picture)
    session, choices = reach_question(host, task, task.reply(look))
    assert provider.tasks[-1].text("thinking")
    assert images(provider.tasks[-1]) == 1
    session.choose(choices, "Prune")
    session.finish()
    assert "thinking blocks" in session.notices()
    assert_pruned(provider)
    assert images(provider.tasks[-1]) == 0

    session.id = session.post("fork")["id"]
    provider.script(task.reply(host.recall({"id": markers(provider.tasks[-1])[look.id]})))
    session.turn(GO_ON)
    assert provider.tasks[-1].text("thinking")
    assert images(provider.tasks[-1]) == 1
    session.turn(GO_ON)
    assert not provider.refused


def folded_session(host, task):
    """Its whole history is larger than the window."""
    host.provider.script(task.write_until(lambda _: len(task.written) >= 26))
    session = host.open()
    session.turn(PROMPT)
    assert task.folded_write(host.provider.tasks[-1])
    return session


@standing("prune")
@pytest.mark.parametrize("driver", DRIVERS, ids=VERSIONS)
def test_without_the_plugin_the_whole_history_is_back(host, task, provider):
    session = folded_session(host, task)
    session.close()
    assert "as the model sees it" in host.sandbox.cli("preview").stdout
    host.sandbox.cli("uninstall", "opencode", "--yes")

    host.open(resume=session.id).turn(GO_ON)
    assert set(provider.refused[0].outputs) == set(task.written)
    assert SUMMARY in provider.tasks[-1].text()


@standing("prune")
@pytest.mark.parametrize("driver", DRIVERS, ids=VERSIONS)
def test_a_fold_outlasts_python_and_is_what_a_summary_reads(host, task, provider):
    session = folded_session(host, task)
    folded = provider.tasks[-1]
    with host.sandbox.fault("crash"):
        session.kill_bridge()
        session.turn(GO_ON)
        assert "jev-prune failed" in session.notices()
        assert calls_of(provider.tasks[-1]) == calls_of(folded)
    session.close()

    host.open(resume=session.id).command("/compact")
    assert task.folded_write(provider.summaries[0]) == task.folded_write(folded)
    assert not provider.refused


@standing("prune")
@pytest.mark.parametrize("driver", DRIVERS, ids=VERSIONS)
def test_an_old_shim_refreshes_itself_and_its_task_goes_on(host, task, provider):
    staged = host.config / "jev-prune/step.mjs"
    current = staged.read_text()
    staged.write_text(f"// An earlier release.\n{current}")
    provider.script(task.fill())
    result = host.headless(PROMPT)
    assert result.returncode == 0, result.stderr
    assert_pruned(provider)
    assert staged.read_text() == current


@pytest.mark.parametrize("driver", CLAUDES, ids=VERSIONS)
def test_a_revert_to_before_a_prune_takes_it_back(host, task, provider):
    """Otherwise thinking would be sent beside an output other than the one it is bound to."""
    provider.script(*(task.reply(task.read(12_000)) for _ in range(4)))
    session = host.open()
    session.turn(PROMPT)
    whole = provider.tasks[-1]
    provider.script(*(task.reply(task.read(6000)) for _ in range(2)))
    session.turn("A wrong turn.")
    session.command("/prune")
    session.turn(GO_ON)
    assert set(markers(provider.tasks[-1])) & set(whole.outputs)

    host.rewind(session, "A wrong turn.").turn(GO_ON)
    assert provider.tasks[-1].outputs == whole.outputs
    assert provider.tasks[-1].text("thinking") == whole.text("thinking")
    assert not provider.refused


@pytest.mark.parametrize("driver", DRIVERS, ids=VERSIONS)
def test_a_broken_python_is_reported_before_the_first_message(host, provider):
    with host.sandbox.fault("missing"):
        session = host.open()
        until(lambda: "jev-prune cannot prune" in session.notices(), session.notices)
    assert not provider.requests


@standing("prune")
@pytest.mark.parametrize("driver", DRIVERS, ids=VERSIONS)
def test_early_prune_and_a_command_of_the_users_own(host, task, provider):
    host.set(command={"prune": {"template": "Trim the roses."}})
    with (host.sandbox.state / "settings.toml").open("a") as settings:
        settings.write("\nprune_early = true\n")
    provider.script(task.fill())
    session = host.open(model=host.large_model)
    session.turn(PROMPT)
    assert_pruned(provider)
    assert "early" in host.sandbox.cli("log").stdout

    session.command("/jev-prune undo")
    assert "undid" in session.notices()
    session.command("/prune")
    until(lambda: "Trim the roses." in provider.tasks[-1].text("user"))
