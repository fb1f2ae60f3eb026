"""Draw the README's picture from the demo: `python scripts/picture.py > docs/demo.svg`."""

import io
import os
import re
import subprocess
import sys
import tempfile

from rich.console import Console
from rich.text import Text

WIDTH = 100

with tempfile.TemporaryDirectory() as home:
    env = os.environ | {"JEV_PRUNE_HOME": home, "FORCE_COLOR": "1", "COLUMNS": str(WIDTH)}
    shown = subprocess.check_output([sys.executable, "-m", "jev_prune", "demo"], env=env, text=True)
console = Console(file=io.StringIO(), record=True, width=WIDTH)
console.print(Text.from_ansi(shown))
# The picture must fetch nothing, so the web fonts go.
print(re.sub(r"\s*@font-face \{.*?\}", "", console.export_svg(title="jev-prune demo"), flags=re.S))
