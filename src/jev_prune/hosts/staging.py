"""A plugin's folder, replaced so that a kill at any moment leaves what `repair` can put right."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path


def contents(source: Path, files: Mapping[str, str]) -> dict[Path, bytes]:
    """What a staged folder holds, by relative path: the files of `source`, and `files`."""
    shipped = {name: (source / name).read_bytes() for name in _names(source)}
    return shipped | {Path(name): text.encode() for name, text in files.items()}


def held(folder: Path, names: Iterable[str]) -> dict[Path, bytes]:
    """The contents of those of `names` that are in `folder`."""
    return {Path(name): (folder / name).read_bytes() for name in names if (folder / name).is_file()}


def first_stale(folder: Path, wanted: Mapping[Path, bytes]) -> Path | None:
    for name, data in wanted.items():
        if not (folder / name).is_file() or (folder / name).read_bytes() != data:
            return folder / name
    return None


def replace(folder: Path, wanted: Mapping[Path, bytes]) -> None:
    repair(folder)
    swap = _swap(folder)
    for name, data in wanted.items():
        (swap / "new" / name).parent.mkdir(parents=True, exist_ok=True)
        (swap / "new" / name).write_bytes(data)
    if folder.exists():
        folder.rename(swap / "old")
    (swap / "new").rename(folder)
    shutil.rmtree(swap)


def remove(folder: Path) -> None:
    repair(folder)
    if folder.exists():
        swap = _swap(folder)
        swap.mkdir()
        folder.rename(swap / "removed")
        shutil.rmtree(swap)


def repair(folder: Path) -> None:
    """Clear up after an install or an uninstall that was cut short."""
    swap = _swap(folder)
    if (swap / "old").exists() and not folder.exists():
        (swap / "old").rename(folder)
    if swap.exists():
        shutil.rmtree(swap)
    # Version 0.1.0 made its copy here, and then deleted the old folder file by file.
    copy = folder.with_name(f".{folder.name}.new")
    if copy.exists() and folder.exists() and _names(folder) <= _names(copy):
        shutil.rmtree(folder)
        copy.rename(folder)
    if copy.exists():
        shutil.rmtree(copy)


def _swap(folder: Path) -> Path:
    """The copies stand one level down in this, where no host looks for a plugin."""
    return folder.with_name(f".{folder.name}.swap")


def _names(folder: Path) -> set[Path]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {name for name in found if "__pycache__" not in name.parts}
