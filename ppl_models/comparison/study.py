"""The runs of one comparison: which are wanted, and those that are done."""

import math
from contextlib import closing
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from inference.backends import Exact, Laplace
from inference.base import Announcer, plain_bar, run_jobs
from inference.running import Method
from ppl_models.comparison.runs import Job, Run, run_job
from ppl_models.protocol.subject import Subject

ADVICE = (
    "To shorten it, use fewer repeats, methods or chains, shorter runs, less data or an executor. "
    "Ctrl-C stops it and keeps the fits that are done."
)


class Reference(NamedTuple):
    """What a model's posteriors are to be judged by. If it is automatic and fails, another stands in."""

    name: str
    method: Method
    is_automatic: bool


@dataclass
class Study:
    subjects: dict[str, Subject]
    grid: dict[str, dict[str, Method]]
    references: dict[str, Reference | None]
    repeats: int
    options: dict[str, Any]
    budgets: list[float]
    progress: bool
    done: dict[tuple[str, str, int, float], Run] = field(default_factory=dict)

    def run(self, executor: Any) -> None:
        """One repeat of everything comes first, so that an early Ctrl-C leaves a whole table."""
        jobs = [
            Job(model, name, method, repeat)
            for repeat in range(self.repeats)
            for model, methods in self.grid.items()
            for name, method in (self._extra_reference(model) | methods).items()
        ]
        self._run(jobs, executor)
        if executor is not None:  # It may be gone by the time of a plot, and seconds must be one machine's.
            self.run_shorter(executor)

    def run_shorter(self, executor: Any = None) -> None:
        """The runs for the curves that are not yet done."""
        jobs = [
            Job(model, name, shorter, repeat, budget)
            for model, methods in self.grid.items()
            for name in methods
            for shorter, budget in self._shortened(model, name)
            for repeat in range(self.repeats)
            if (model, name, repeat, budget) not in self.done
        ]
        self._run(jobs, executor)

    def runs(self, model: str, name: str, budget: float = 1.0) -> dict[int, Run]:
        """Those that are done, by repeat."""
        keys = ((model, name, repeat, budget) for repeat in range(self.repeats))
        return {key[2]: self.done[key] for key in keys if key in self.done}

    def reference(self, model: str) -> str | None:
        """The name of the run that the model's other posteriors are judged by."""
        if (asked := self.references[model]) is None:
            return None
        if any(run.marginals for run in self.runs(model, asked.name).values()):
            return asked.name
        mixing = {
            other: (not first.problems, first.figures["ess"])
            for other in self.grid[model]
            if (first := self.runs(model, other).get(0)) and "ess" in first.figures
        }
        return max(mixing, key=mixing.__getitem__) if mixing and asked.is_automatic else None

    def _extra_reference(self, model: str) -> dict[str, Method]:
        asked = self.references[model]
        return {asked.name: asked.method} if asked and asked.name not in self.grid[model] else {}

    def _run(self, jobs: list[Job], executor: Any) -> None:
        options = self.options | {"progress": self.progress and executor is None}
        label = "compare" if self.progress and executor is not None else None
        announcer, kinds = Announcer("compare", ADVICE), [(job.model, job.name, job.budget) for job in jobs]
        results: Any = run_jobs(run_job, (self.subjects, options), jobs, executor, announcer, kinds)
        keys = [(job.model, job.name, job.repeat, job.budget) for job in jobs]
        try:
            with plain_bar(label) as advance, closing(results):
                for place, run in results:
                    self.done[keys[place]] = run
                    advance(1 / len(jobs))
        except Exception as error:  # The executor's own, as a job reports its errors.
            for key in keys:
                self.done.setdefault(key, Run(failure=f"{type(error).__name__}: {error}"))

    def _shortened(self, model: str, name: str) -> list[tuple[Method, float]]:
        """The method with its warm-up and draws cut to each budget, or the epochs that it took."""
        method, first = self.grid[model][name], self.runs(model, name).get(0)
        if (
            not first
            or first.failure
            or self.subjects[model].test is None
            or isinstance(method, Exact | Laplace)
        ):
            return []
        options = {option.name: getattr(method, option.name) for option in fields(method)}
        lengths: dict[str, int] = {
            option: options[option] for option in ("warmup", "draws") if option in options
        }
        if "max_epochs" in options:
            lengths = {"max_epochs": int(first.fit.idata["chains"]["steps"].max())}
        cuts = {
            tuple(math.ceil(length * budget) for length in lengths.values()): budget
            for budget in self.budgets
        }
        return [
            (replace(method, **dict(zip(lengths, cut, strict=True))), budget)
            for cut, budget in cuts.items()
            if cut != tuple(lengths.values())
        ]
