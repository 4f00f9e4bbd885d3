"""A folder in which a run's chains keep their place, so that the same call carries on after a kill."""

from __future__ import annotations

import json
import time
import zipfile
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from inference.atomic import replacing
from inference.checks import require_between

if TYPE_CHECKING:
    from inference.results.record import Record
    from inference.structure import Arrays

FORMAT_VERSION = 1
MANIFEST = "run.json"
WORK_PER_WRITE = 20
"""A chain works this many times as long as its last write took, however small `every` is."""


@dataclass(frozen=True)
class Checkpoint:
    """Where a run keeps its place, and the least seconds between a chain's writes."""

    folder: str | PathLike[str]
    every: float = 30.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder).expanduser().resolve())
        require_between("every", self.every, 0, 1e9, inclusive=True)

    def claim(self, run: dict[str, Any], is_seed_given: bool) -> int:
        """Take the folder for this run, or check that it is this run's. Returns the seed to use."""
        folder, run = Path(self.folder), json.loads(json.dumps(run, default=np.generic.item))
        if not (folder / MANIFEST).exists():
            if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
                raise FileExistsError(f"A checkpoint needs a new or empty folder, and {folder} is neither.")
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / MANIFEST) as file:
                file.write(json.dumps(run | {"format": FORMAT_VERSION}).encode())
            return run["seed"]
        try:
            saved = json.loads((folder / MANIFEST).read_bytes())
            is_newer, seed = saved["format"] > FORMAT_VERSION, saved["seed"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{folder / MANIFEST} is damaged, or is not a checkpoint's.") from None
        if is_newer:
            raise ValueError(f"The checkpoint in {folder} has a newer format. Upgrade ppl-models.")
        run["seed"] = run["seed"] if is_seed_given else seed
        if differing := [key for key in run if run[key] != saved.get(key)]:
            raise ValueError(
                f"The checkpoint in {folder} is of another run, which differs in its "
                f"{' and '.join(differing)}. Repeat that call, or choose another folder."
            )
        return seed

    def read(self, chain: int) -> Arrays | None:
        if not (path := self._path(chain)).exists():
            return None
        try:
            with path.open("rb") as file, np.load(file) as saved:
                return dict(saved)
        except (zipfile.BadZipFile, ValueError, EOFError, NotImplementedError):
            raise ValueError(f"{path} is damaged. Delete it, and that chain will start again.") from None

    def watch(self, chain: int, record: Record) -> None:
        """Write the record when it is due, and at its end."""
        due = time.monotonic() + self.every

        def write_if_due() -> None:
            nonlocal due
            if record.is_finished or time.monotonic() >= due:
                began = time.monotonic()
                with replacing(self._path(chain)) as file:
                    np.savez(file, allow_pickle=False, **record.snapshot())
                due = time.monotonic() + max(self.every, WORK_PER_WRITE * (time.monotonic() - began))

        record.on_pause = write_if_due

    def _path(self, chain: int) -> Path:
        return Path(self.folder) / f"chain-{chain}.npz"
