"""`ppl-models compare`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import ppl_models as zoo
from inference.base import replacing
from ppl_models.cli.models import RUN, TUNING, prepare, tuned
from ppl_models.cli.options import given
from ppl_models.cli.output import deliver
from ppl_models.cli.paths import STANDARD_OUTPUT
from ppl_models.cli.terminal import say, show

PICTURES = "png", "svg", "pdf"


def run(options: Namespace) -> None:
    picture = Path(options.plot or "").suffix.lower().removeprefix(".")
    if options.plot and picture not in PICTURES:
        raise ValueError(f"--plot {options.plot} must end in one of {', '.join(PICTURES)}.")
    if given(options, *TUNING) and not options.methods:
        raise ValueError("Name the methods to tune, as in --methods gibbs,svi.")
    methods = options.methods and tuned(options.methods, options)
    names = [options.model] if Path(options.model).is_file() else options.model.split(",")
    models, data, keywords = prepare(names, options.k or [], options)
    keywords |= given(options, *RUN, "score", "held_out", "repeats")
    try:
        comparison = zoo.compare(models, data, methods, **keywords)
    except zoo.Interrupted as stopped:
        # What is done is shown, and replaces no earlier file.
        (say if options.out == STANDARD_OUTPUT else show)(repr(stopped.fit))
        raise
    if options.out is not None:
        deliver(comparison.table, options)
    if options.plot and comparison.fits:
        _save_plot(comparison.plot() if len(models) == 1 else comparison.plot_scores(), options.plot, picture)
    if options.out != STANDARD_OUTPUT:
        show(repr(comparison))
    if comparison.failures:
        raise ValueError(" ".join(f"{name} failed: {cause}" for name, cause in comparison.failures.items()))


def _save_plot(figure: Any, path: str, format: str) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=format, dpi=150)
