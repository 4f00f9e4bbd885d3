"""Outputs are checked before any work."""

import tempfile
from argparse import Namespace
from itertools import count
from pathlib import Path

from ppl_models.text_files import BINARY_FORMATS

STANDARD_OUTPUT = "-"


def check_outputs(options: Namespace) -> None:
    given, taken = vars(options), _inputs(options)
    for name in ("out", "checkpoint", "plot"):
        if (text := given.get(name)) is None:
            continue
        if text == STANDARD_OUTPUT:
            if name == "out" and options.command != "fit":
                continue
            raise ValueError(f"--{name} needs the name of a file.")
        path = _resolved(text)
        for role, other in taken.items():
            if path == other or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"--{name} {text} would overwrite {role}. Choose another name.")
            if other in path.parents:
                raise ValueError(f"--{name} {text} lies in {role}, whose files are documents.")
        if name != "checkpoint":  # That is a folder, which the run itself checks at its start.
            _require_writable(f"--{name} {text}", path, names_folder=text.endswith("/"))
        taken[f"the file of --{name}"] = path
    if options.command != "fit" and Path(options.out or "").suffix.lower() in (".nc", *BINARY_FORMATS):
        raise ValueError(f"--out {options.out} would be written as CSV. End its name with .csv or .tsv.")


def unused_beside(text: str, mark: str) -> Path:
    """fit.nc gives fit.MARK.nc, then fit.MARK-2.nc."""
    path = Path(text).expanduser()
    names = (path.with_stem(f"{path.stem}.{mark}" + f"-{n}" * (n > 1)) for n in count(1))
    return next(name for name in names if not name.exists(follow_symlinks=False))


def _inputs(options: Namespace) -> dict[str, Path]:
    """Only the data can be a folder. A folder that is named like a model is no input."""
    given = vars(options)
    names = [given.get(name) for name in ("data", "fit", "network", "model", "vocabulary", "table")]
    names += given.get("stop_words", [])
    names.append(given.get("known_phrases"))
    paths = {name: _resolved(name) for name in (*names, *given.get("model", "").split(",")) if name}
    return {
        f"the input {name}": path
        for name, path in paths.items()
        if path.is_file() or (path.is_dir() and name == given.get("data"))
    }


def _resolved(text: str) -> Path:
    return Path(text).expanduser().resolve()


def _require_writable(subject: str, path: Path, names_folder: bool) -> None:
    if names_folder or (path.exists() and not path.is_file()):
        raise ValueError(f"{subject} is a folder or a device. Name a file.")
    if not path.parent.is_dir():
        raise ValueError(f"{subject}: its folder does not exist.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
        if path.exists():
            path.open("r+b").close()
    except OSError as error:
        raise ValueError(f"{subject} cannot be written: {error.strerror}.") from None
