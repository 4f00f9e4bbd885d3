"""A folder in which a run's chains keep their place, so that the same call carries on after a kill."""

from __future__ import annotations

import json
import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import numpy as np

from inference.base.atomic import replacing
from inference.base.checks import require_between
from inference.base.messages import say
from inference.base.snapshots import is_same_problem

if TYPE_CHECKING:
    from inference.results.record import Record
    from inference.structure.graph import Arrays

FORMAT_VERSION = 1
MANIFEST, LOCK = "run.json", ".lock"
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

    @contextmanager
    def claim(self, run: dict[str, Any], is_seed_given: bool) -> Iterator[Claim]:
        """Hold the folder while this run lasts. The system lets go of it if the process is killed."""
        folder, run = Path(self.folder), json.loads(json.dumps(run, default=np.generic.item))
        claim = Claim(folder, self.every, json.dumps(run | {"format": FORMAT_VERSION}).encode())
        if not _can_hold_a_run(folder):
            raise FileExistsError(f"A checkpoint needs a new or empty folder, and {folder} is neither.")
        with ExitStack() as held:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(filelock.FileLock(folder / LOCK, timeout=0))
            except filelock.Timeout:
                raise FileExistsError(
                    f"The checkpoint in {folder} is in use by a run that is still going. "
                    "Wait for it, stop it, or choose another folder."
                ) from None
            except (OSError, NotImplementedError):
                pass  # A folder that cannot be locked may yet be read, and a failure to write is reported.
            if os.path.exists(folder / MANIFEST):  # noqa: PTH110  Unlike Path's, it never raises.
                self._require_same(run, is_seed_given)
                claim.manifest = (folder / MANIFEST).read_bytes()
            else:
                claim.write(None)
            yield claim

    @property
    def digest(self) -> str | None:
        """That of the problem whose run the folder holds, if it holds one."""
        try:
            return str(json.loads((Path(self.folder) / MANIFEST).read_bytes())["model or data"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _require_same(self, run: dict[str, Any], is_seed_given: bool) -> None:
        folder = Path(self.folder)
        try:
            saved = json.loads((folder / MANIFEST).read_bytes())
            is_newer, seed = saved["format"] > FORMAT_VERSION, saved["seed"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{folder / MANIFEST} is damaged, or is not a checkpoint's.") from None
        if is_newer:
            raise ValueError(f"The checkpoint in {folder} has a newer format. Upgrade ppl-models.")
        run["seed"] = run["seed"] if is_seed_given else seed
        if is_same_problem(saved.get("model or data"), run["model or data"]):
            saved["model or data"] = run["model or data"]
        if differing := [key for key in run if run[key] != saved.get(key)]:
            raise ValueError(
                f"The checkpoint in {folder} is of another run, which differs in its "
                f"{' and '.join(differing)}. Repeat that call, or choose another folder."
            )


def _can_hold_a_run(folder: Path) -> bool:
    try:
        names = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError:
        return not os.path.isfile(folder)  # noqa: PTH113
    return not names or MANIFEST in names


@dataclass
class Claim:
    """A run's use of its folder, here or on a worker. No failure to write there ends the run."""

    folder: Path
    every: float
    manifest: bytes
    is_failing: bool = False

    @property
    def seed(self) -> int:
        return json.loads(self.manifest)["seed"]

    def read(self, chain: int) -> Arrays | None:
        if not (os.path.exists(path := self._path(chain)) and self._is_ours()):  # noqa: PTH110
            return None
        try:
            with path.open("rb") as file, np.load(file) as saved:
                return dict(saved)
        except OSError as error:
            say(f"{path} cannot be read ({error}), so that chain starts again.")
            return None
        except (zipfile.BadZipFile, ValueError, EOFError, NotImplementedError):
            raise ValueError(f"{path} is damaged. Delete it, and that chain will start again.") from None

    def watch(self, chain: int, record: Record) -> None:
        """Write the record when it is due, and at its end."""
        due = time.monotonic() + self.every

        def write_if_due() -> None:
            nonlocal due
            if record.is_finished or time.monotonic() >= due:
                began = time.monotonic()
                self.write((chain, record))
                due = time.monotonic() + max(self.every, WORK_PER_WRITE * (time.monotonic() - began))

        record.on_pause = write_if_due

    def write(self, place: tuple[int, Record] | None) -> None:
        """The manifest where it is missing, and a chain's record. Says when that stops or starts to work."""
        try:
            if not (self.folder / MANIFEST).exists():
                self.folder.mkdir(parents=True, exist_ok=True)
                with replacing(self.folder / MANIFEST) as file:
                    file.write(self.manifest)
                if place and not self.is_failing:
                    say(f"The checkpoint in {self.folder} was gone, and is being written anew.")
            if not self._is_ours():
                raise FileExistsError("another run has taken the folder")
            if place:
                with replacing(self._path(place[0])) as file:
                    np.savez(file, allow_pickle=False, **place[1].snapshot())
        except (OSError, MemoryError) as error:
            was_failing, self.is_failing = self.is_failing, True
            if not was_failing:
                say(
                    f"The checkpoint in {self.folder} cannot be written ({str(error) or 'no memory'}). "
                    "The run goes on and will try again. Until that works, a kill would lose its later draws."
                )
        else:
            was_failing, self.is_failing = self.is_failing, False
            if was_failing:
                say(f"The checkpoint in {self.folder} is being written again.")

    def _is_ours(self) -> bool:
        try:
            return (self.folder / MANIFEST).read_bytes() == self.manifest
        except OSError:
            return False

    def _path(self, chain: int) -> Path:
        return self.folder / f"chain-{chain}.npz"
