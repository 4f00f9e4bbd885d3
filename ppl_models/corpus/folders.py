"""A folder with a document in each file."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ppl_models.text_files import MAX_LINE, composed, open_surveyed, survey

_SYSTEM_NAMES = {
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "icon\r",
    "$recycle.bin",
    "system volume information",
}


def find_files(folder: Path) -> dict[str, Path]:
    """The files at any depth, sorted by their paths within the folder."""
    found: dict[str, Path] = {}
    seen: dict[Path, Path] = {}
    for parent, subfolders, names in folder.walk(on_error=_raise, follow_symlinks=True):
        if (first := seen.setdefault(parent.resolve(), parent)) != parent:
            raise ValueError(f"{parent} and {first} are one folder, by way of a link. Remove the link")
        subfolders[:] = filter(_is_visible, subfolders)
        for path in map(parent.joinpath, filter(_is_visible, names)):
            name = composed(path.relative_to(folder).as_posix())
            if found.setdefault(name, path) != path:
                raise ValueError(
                    f"{folder} has two files named {name!r}, with their accents stored differently"
                )
    if not found:
        raise ValueError(f"{folder} holds no files, other than hidden ones")
    return dict(sorted(found.items()))


def describe_files(names: list[str]) -> pd.DataFrame:
    """A row for each file, with the `folder` that it lies in if any lies in one."""
    folders = [name.rpartition("/")[0] or None for name in names]
    return pd.DataFrame({"folder": folders} if any(folders) else {}, index=names)


def read_each(paths: list[Path], encoding: str) -> Iterator[str]:
    survey(paths, encoding, MAX_LINE)
    for path in paths:
        with open_surveyed(path, encoding) as (file, _):
            text = file.read()
        yield text


def _is_visible(name: str) -> bool:
    """Editors leave backups that end in ~, and Office leaves locks that begin with ~$."""
    return not (name.startswith((".", "~$")) or name.endswith("~") or name.lower() in _SYSTEM_NAMES)


def _raise(error: OSError) -> None:
    raise error
