"""The models and methods that `fit` and `compare` name, and the data for them."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import ppl_models as zoo
from inference.backends import as_method
from inference.running import Method
from ppl_models.cli import sources
from ppl_models.cli.arguments import MODELS, NETWORKS
from ppl_models.cli.options import given, refuse, settings
from ppl_models.tables.states import tidy

RUN = "seed", "chains", "workers", "memory"
TUNING = "warmup", "draws", "tune"
SIZES = "n_topics", "max_topics", "n_components", "n_classes"
NETWORK_PRIORS = "prior", "equivalent_sample_size"
TABULAR = "naive-bayes", "gaussian-mixture"


class Job(NamedTuple):
    models: list[Any]
    data: Any
    keywords: dict[str, Any]
    """What `fit` takes beside the options of the run."""


def prepare(names: Sequence[str], sizes: Sequence[int], options: Namespace) -> Job:
    """Every model at every size that it can take. Their options are checked before the data is read."""
    names = [_known(name) for name in names]
    is_network = [MODELS.get(name, "BayesNet") == "BayesNet" for name in names]
    if all(is_network):
        return _networks(names, options)
    is_tabular = [name in TABULAR for name in names]
    if any(is_network) or any(is_tabular) != all(is_tabular):
        raise ValueError(f"{', '.join(names)} are models of different kinds of data.")
    refuse(options, ["edge"], names[0])
    chosen = settings("--set", options.set)
    if options.kind:
        chosen["kinds"] = dict(map(_kind, options.kind))
    if options.labels is not None and not all(is_tabular):
        chosen["labels"] = tidy(options.labels)
    classes = {name: getattr(zoo, MODELS[name]) for name in names}
    offered = {name: [field.name for field in fields(model)] for name, model in classes.items()}
    _require_offered(chosen, {option for own in offered.values() for option in own}, names)
    if not any(set(SIZES).intersection(own) for own in offered.values()):
        refuse(options, ["k"], names[0])
    models = [model for name in classes for model in _models(name, classes[name], sizes, chosen)]
    if not all(is_tabular):
        return Job(models, sources.corpus(options), {})
    data = (
        sources.corpus(options) if sources.holds_documents(options) else sources.table(options.data, options)
    )
    return Job(models, data, {} if options.labels is None else {"labels": tidy(options.labels)})


def tuned(methods: Sequence[str | Method], options: Namespace) -> list[Method]:
    """Each method, with those of the options that it has."""
    chosen, plain = (
        given(options, "warmup", "draws") | settings("--tune", options.tune),
        map(as_method, methods),
    )
    offered = [(method, [field.name for field in fields(method)]) for method in plain]
    _require_offered(chosen, {name for _, own in offered for name in own}, [each.name for each, _ in offered])
    return [
        replace(method, **{name: chosen[name] for name in own if name in chosen}) for method, own in offered
    ]


def _known(name: str) -> str:
    """A model's name as listed, or a network's."""
    spelt = name.lower().replace("_", "-")
    by_class = {model.lower(): own for own, model in MODELS.items()}
    if spelt in MODELS or spelt in by_class:
        return by_class.get(spelt, spelt)
    if spelt in NETWORKS or Path(name).expanduser().is_file():
        return name
    raise ValueError(
        f"{name!r} is neither a model nor a network's file. Choose from {', '.join([*MODELS, *NETWORKS])}."
    )


def _kind(pair: str) -> tuple[str, str]:
    column, equals, kind = pair.rpartition("=")
    if not equals:
        raise ValueError(f"--kind takes COLUMN=KIND, not {pair!r}.")
    return tidy(column), kind


def _require_offered(chosen: Collection[str], offered: Collection[str], owners: Sequence[str]) -> None:
    if stray := [name for name in chosen if name not in offered]:
        raise ValueError(
            f"{stray[0]!r} is not an option of {' or '.join(owners)}. Try {', '.join(sorted(offered))}."
        )


def _models(name: str, model: Any, sizes: Sequence[int], chosen: dict[str, Any]) -> list[Any]:
    own = {field.name: chosen[field.name] for field in fields(model) if field.name in chosen}
    size = next((field for field in fields(model) if field.name in SIZES), None)
    if size and sizes:
        if size.name in own:
            raise ValueError(f"-k and --set both give {size.name}.")
        return [model(**own, **{size.name: each}) for each in sizes]
    if size and size.default is MISSING and size.name not in own:
        raise ValueError(f"{name} needs its number of {size.name.removeprefix('n_')}, as in -k 10.")
    return [model(**own)]


def _networks(names: Sequence[str], options: Namespace) -> Job:
    refuse(options, ("k", "labels", "kind"), "a network")
    if "network" not in names:
        refuse(options, ["edge"], "a network that has its own edges")
    priors = settings("--set", options.set)
    _require_offered(priors, NETWORK_PRIORS, ["a network"])
    nets = {name: sources.network(name, options) for name in names if name != "network"}
    states = {node: own for net in nets.values() for node, own in net.states.items()}
    if "network" not in names:
        return Job(list(nets.values()), sources.table_of_nodes(options.data, options, states), priors)
    table = sources.table(options.data, options, states=states)
    edges = [(tidy(parent), tidy(child)) for parent, child in options.edge]
    if absent := [node for edge in edges for node in edge if node not in table.columns]:
        raise ValueError(f"--edge names {absent[0]!r}, but the columns are {table.columns.tolist()}.")
    nets["network"] = (
        zoo.BayesNet([*table.columns, *edges])
        if edges
        else zoo.BayesNet.search(table, **given(options, "seed"))
    )
    return Job(list(nets.values()), table, priors)
