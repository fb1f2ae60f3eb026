"""Writing a file so that a crash leaves the old one or the new one."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, data: bytes | Iterable[bytes]) -> None:
    """A new file is private to the user; an existing one keeps its mode, and a link its target."""
    chunks = [data] if isinstance(data, bytes) else data
    if path.exists() and not path.is_file():
        path.write_bytes(b"".join(chunks))  # A device or a pipe must not be replaced.
        return
    target = path.resolve()
    try:
        handle, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    temporary = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(handle)
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
