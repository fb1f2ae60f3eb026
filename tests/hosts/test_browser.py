"""The HTML reports in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.builders import Use, conversation, reads, source
from tests.hosts.prepare import system_programs
from tests.shim import writes

MARKUP = """</samp></del></style><script>parent.ran = 1</script><img src="/leak">" onclick="x"""
KEY = "ghp_" + "a1B2" * 9
ELEMENTS = set(
    "main section h1 h2 h3 p a label input ul li div span b code samp del details summary "
    "table thead tbody tr th td figure figcaption svg polyline footer".split()
)

# The reports allow no script, so a second page looks at them through a frame.
PROBE = """<!doctype html><pre></pre><iframe src="report.html" width="%d" height="800"></iframe>
<script>onload = () => {
  const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
  const visible = (query) => all(query).filter((element) => element.checkVisibility());
  const hidden = all("del").length - visible("del").length;
  const linesAtFirst = visible("polyline:not(.limit)").length;
  for (const box of all("input:not(:checked)")) box.click();
  for (const summary of all("details:not([open]) > summary")) summary.click();
  const wash = (query) => frames[0].getComputedStyle(all(query)[0]).backgroundColor;
  const right = page.documentElement.clientWidth;
  const seen = {
    ran: "ran" in window,
    elements: all("body *").map((element) => element.localName),
    handlers: all("[onclick]").length,
    text: page.body.innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    clipped: visible("td, th, code").filter((e) => e.getBoundingClientRect().right > right).length,
    lost: all("a").filter((link) => !page.querySelector(link.getAttribute("href"))).length,
    hidden,
    linesAtFirst,
    cut: visible("del").length,
    washes: [wash("samp"), wash("del")],
    lines: all("polyline:not(.limit)").map((line) => line.getBoundingClientRect().width),
  };
  for (const box of all("input")) box.click();
  seen.unticked = visible(".output, polyline:not(.limit)").length;
  document.querySelector("pre").textContent = JSON.stringify(seen);
};</script>"""


def look(folder, width):
    """What the browser made of folder/report.html, and the paths it asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    system_programs(["chromium"])
    (folder / "probe.html").write_text(PROBE % width)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        quiet = ("gpu", "quic", "sync", "background-networking", "component-update")
        command = [
            shutil.which("chromium"),
            "--headless",
            "--no-first-run",
            *(f"--disable-{feature}" for feature in quiet),
            *["--no-sandbox"] * (os.geteuid() == 0),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--user-data-dir={folder / 'profile'}",
            "--dump-dom",
            f"http://127.0.0.1:{server.server_port}/probe.html",
        ]
        try:
            environment = {"HOME": str(folder), "PATH": os.environ["PATH"]}
            done = subprocess.run(command, env=environment, capture_output=True, timeout=180)
        finally:
            server.shutdown()
    found = re.search(r"<pre>(.+?)</pre>", done.stdout.decode(), re.DOTALL)
    assert found, done.stderr
    return json.loads(html.unescape(found[1])), set(asked) - {"/favicon.ico"}


@pytest.mark.parametrize(
    ("command", "width"),
    [
        (["preview"], 380),
        (["preview", "--fold", "--keep", "20%"], 380),
        (["replay", "--window", "15k"], 380),
        (["replay", "--window", "15k"], 1200),
    ],
)
def test_report(cli, saved, tmp_path, command, width):
    output = f"{MARKUP}\n{KEY}\n\x1b[2J\u202e\ud800\n{'w' * 900}\n{source('odd')}"
    deep = Use("deep", source("deep"), "read", {"path": f"/{'long' * 40}/{MARKUP}.py"})
    odd = Use("odd", output, MARKUP, {"path": MARKUP})
    steps = [*writes(8), MARKUP, *reads(2), "Go on.", odd, deep, *reads(3, first=2)]
    session = saved(conversation(steps), "<i>session.json")
    assert cli(*command, session, "--html", tmp_path / "report.html")[0] == 0

    page, asked = look(tmp_path, width)
    assert asked == {"/probe.html", "/report.html"}
    assert (page["ran"], page["handlers"]) == (False, 0)
    assert set(page["elements"]) <= ELEMENTS
    for text in (MARKUP, "<i>session.json", r"\x1b[2J\u202e\ud800", "Where the tokens go"):
        assert text in page["text"]
    assert KEY not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page["overflow"] <= page["clipped"] == page["lost"] == page["unticked"] == 0
    assert page["cut"] == page["hidden"] > 0
    assert len(set(page["washes"])) == 2
    assert (page["linesAtFirst"], len(page["lines"])) == ((2, 6) if "replay" in command else (0, 0))
    assert all(line > width / 2 for line in page["lines"])
