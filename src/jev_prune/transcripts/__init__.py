"""Reading files and finding sessions. Nothing here ever writes to a host's storage.

A path is a file, `-` for standard input, a host's SQLite store (its latest session), or
`STORE#ID`. Formats are recognised by content.
"""

from jev_prune.transcripts.finding import find, latest
from jev_prune.transcripts.loading import Source, history, load, parse, read, stretches

__all__ = ["Source", "find", "history", "latest", "load", "parse", "read", "stretches"]
