"""JAGS, driven through its command line, with its chains shared out between processes."""

import os
import pty
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class JagsModel:
    code: str
    data: dict[str, Any]
    monitored: str
    """The names of the continuous unknowns, between spaces."""
    starts: dict[str, Any] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    """Commands that choose its samplers."""


class Worker(NamedTuple):
    folder: Path
    process: subprocess.Popen
    keyboard: int
    """A terminal's. From a pipe, JAGS would read to the end before it began."""


class Session:
    """Processes that are all given the same commands."""

    def __init__(self, model: JagsModel, workers: list[Worker], chains_each: int) -> None:
        self.model, self.workers, self.chains_each = model, workers, chains_each

    def run(self, *commands: str) -> None:
        """Return when every process has finished them, which it shows by printing its folder."""
        for worker in self.workers:
            os.write(worker.keyboard, "\n".join([*commands, "pwd\n"]).encode())
        for folder, process, _ in self.workers:
            said = ""
            while str(folder) not in (line := process.stdout.readline()) and line:
                said += line
            if not line or "error" in said.lower():
                raise RuntimeError(f"JAGS failed:\n{said}")

    def warm_up(self, sweeps: int) -> None:
        """The first half adapts. Every later sweep is recorded."""
        updates = f"adapt {sweeps // 2}", f"update {sweeps - sweeps // 2}"
        self.run(*updates, *(f"monitor {name}" for name in self.model.monitored.split()))

    def cpu_seconds(self) -> float:
        stats = (Path(f"/proc/{worker.process.pid}/schedstat").read_text() for worker in self.workers)
        return sum(int(each.split()[0]) for each in stats) / 1e9

    def draws(self) -> dict[str, np.ndarray]:
        """What has been recorded so far, as chains by draws by each site's axes."""
        self.run("coda *")
        chains = [
            _read_coda(each.folder, chain + 1) for each in self.workers for chain in range(self.chains_each)
        ]
        return {name: np.stack([chain[name] for chain in chains]) for name in chains[0]}


@contextmanager
def session(model: JagsModel, chains: int, workers: int, seed: int) -> Iterator[Session]:
    """A model that is compiled and initialised."""
    if (program := shutil.which("jags")) is None:
        sys.exit("This benchmark needs jags on the PATH. conda-forge and Debian have it.")
    each, started = chains // workers, []
    with ExitStack() as stack:
        for worker in range(workers):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
            (folder / "model").write_text(f"model {{\n{model.code}\n}}\n")
            (folder / "data").write_text(_dump(model.data))
            for chain in range(each):
                generator = '".RNG.name" <- "base::Mersenne-Twister"\n'
                starts = model.starts | {".RNG.seed": 1 + seed * chains + worker * each + chain}
                (folder / f"start{chain}").write_text(generator + _dump(starts))
            keyboard, terminal = pty.openpty()
            pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = stack.enter_context(subprocess.Popen(program, cwd=folder, text=True, **pipes))
            os.close(terminal)
            stack.callback(os.close, keyboard)
            stack.callback(process.kill)
            started.append(Worker(folder, process, keyboard))
        ready = Session(model, started, each)
        ready.run(
            *model.settings,
            'model in "model"',
            'data in "data"',
            f"compile, nchains({each})",
            *(f'parameters in "start{chain}", chain({chain + 1})' for chain in range(each)),
            "initialize",
        )
        yield ready


def _dump(values: dict[str, Any]) -> str:
    """In the format of R's `dump`."""
    lines = []
    for name, value in values.items():
        numbers = f"c({', '.join(map(repr, np.ravel(value, 'F').tolist()))})"
        shaped = f"structure({numbers}, .Dim = c{np.shape(value)})" if np.ndim(value) > 1 else numbers
        lines.append(f'"{name}" <- {shaped}\n')
    return "".join(lines)


def _read_coda(folder: Path, chain: int) -> dict[str, np.ndarray]:
    values = pd.read_csv(folder / f"CODAchain{chain}.txt", sep=r"\s+", header=None, usecols=[1])[1].to_numpy()
    entries = defaultdict(dict)
    for line in (folder / "CODAindex.txt").read_text().splitlines():
        entry, first, last = line.split()
        name, _, index = entry.rstrip("]").partition("[")
        entries[name][tuple(map(int, index.split(","))) if index else ()] = values[int(first) - 1 : int(last)]
    return {
        name: np.stack([found[index] for index in sorted(found)], -1).reshape(-1, *max(found))
        for name, found in entries.items()
    }
