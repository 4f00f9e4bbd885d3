"""The models and methods that `fit` and `compare` name, and the data for them."""

import inspect
import re
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import ppl_models as zoo
from inference.backends import as_method
from inference.running import Method
from ppl_models.catalogue import exported_model, exported_models
from ppl_models.cli import sources
from ppl_models.cli.arguments import NETWORKS
from ppl_models.cli.options import given, refuse, settings
from ppl_models.protocol.model import Estimator
from ppl_models.subclasses import field_names
from ppl_models.tables.states import tidy

RUN = "seed", "chains", "workers", "memory"
TUNING = "warmup", "draws", "tune"
SIZES = "n_topics", "max_topics", "n_components", "n_classes", "n_states"
SEQUENCES = "by", "columns"
COLUMNS = "content", "time", "response"
METADATA = "prevalence", *COLUMNS, "keywords"
SHORT_NAMES = {"mixture": "MixtureOfUnigrams", "network": "BayesNet"}
BARE_NETWORK = "network", "bayesnet", "bayes-net", "bayes_net"


class Task(NamedTuple):
    models: list[Any]
    data: Any
    keywords: dict[str, Any]
    """What `fit` takes beside the options of the run."""


def prepare(names: Sequence[str], sizes: Sequence[int], options: Namespace) -> Task:
    """Every model at every size that it can take. Their options are checked before the data is read."""
    found = list(map(_model_named, names))
    if len({model.data_kind for model in found}) > 1:
        raise ValueError(f"{', '.join(names)} are models of different kinds of data.")
    if found[0].data_kind != "sequences":
        refuse(options, SEQUENCES, names[0])
    taken = {name for model in found for name in field_names(model)}
    refuse(options, [name for name in METADATA if name not in taken], " or ".join(names))
    if found[0].data_kind == "nodes":
        return _networks(["network" if name.lower() in BARE_NETWORK else name for name in names], options)
    classes: dict[str, Any] = {_typed_name(model): model for model in found}
    names, takes_labels = list(classes), "labels" in found[0].data_options
    refuse(options, ["edge"], names[0])
    chosen = settings("--set", options.set)
    if twice := chosen.keys() & given(options, *METADATA):
        raise ValueError(f"--{min(twice)} and --set both give {min(twice)}.")
    chosen |= given(options, "prevalence") | {
        name: tidy(column) for name, column in given(options, *COLUMNS).items()
    }
    if options.keywords:
        chosen["keywords"] = _keywords(options.keywords)
    if options.kind:
        chosen["kinds"] = dict(map(_kind, options.kind))
    if options.labels is not None and not takes_labels:
        chosen["labels"] = tidy(options.labels)
    offered = {name: [field.name for field in fields(model)] for name, model in classes.items()}
    _require_offered(chosen, {option for own in offered.values() for option in own}, names)
    if not any(set(SIZES).intersection(own) for own in offered.values()):
        refuse(options, ["k"], names[0])
    models = [model for name in classes for model in _models(name, classes[name], sizes, chosen)]
    if found[0].data_kind == "documents":
        return Task(models, sources.corpus(options), {})
    if found[0].data_kind == "sequences":
        return Task(models, sources.steps(options), given(options, *SEQUENCES))
    data = (
        sources.corpus(options) if sources.holds_documents(options) else sources.table(options.data, options)
    )
    return Task(models, data, {} if options.labels is None else {"labels": tidy(options.labels)})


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


def _model_named(name: str) -> type[Estimator]:
    """A model of the export list, in any case and with or without hyphens, or a network's."""
    letters = re.sub("[-_]", "", name.lower())
    exported = next((each for each in dir(zoo) if each.lower() == letters), SHORT_NAMES.get(letters, ""))
    if (model := exported_model(exported)) and _is_usable(model):
        return model
    if name.lower().replace("_", "-") in NETWORKS or Path(name).expanduser().is_file():
        return zoo.BayesNet
    known = [_typed_name(model) for model in exported_models() if _is_usable(model)]
    raise ValueError(
        f"{name!r} is neither a model nor a network's file. Choose from {', '.join([*known, *NETWORKS])}."
    )


def _is_usable(model: type[Estimator]) -> bool:
    """A model that needs a program cannot be typed."""
    return not inspect.isabstract(model) and model.data_kind != "arguments"


def _typed_name(model: type[Estimator]) -> str:
    short = next((short for short, name in SHORT_NAMES.items() if name == model.__name__), None)
    return short or re.sub("(?<=[a-z])(?=[A-Z])", "-", model.__name__).lower()


def _kind(pair: str) -> tuple[str, str]:
    column, equals, kind = pair.rpartition("=")
    if not equals:
        raise ValueError(f"--kind takes COLUMN=KIND, not {pair!r}.")
    return tidy(column), kind


def _keywords(pairs: Sequence[str]) -> dict[str, list[str]]:
    topics: dict[str, list[str]] = {}
    for pair in pairs:
        name, _, words = pair.partition("=")
        if not (name.strip() and (listed := words.replace(",", " ").split())):
            raise ValueError(f"--keywords takes NAME=WORD,WORD, not {pair!r}.")
        topics.setdefault(name.strip(), []).extend(listed)
    return topics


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


def _networks(names: Sequence[str], options: Namespace) -> Task:
    refuse(options, ("k", "labels", "kind"), "a network")
    if "network" not in names:
        refuse(options, ["edge"], "a network that has its own edges")
    priors = settings("--set", options.set)
    _require_offered(priors, zoo.BayesNet.data_options, ["a network"])
    nets = {name: sources.network(name, options) for name in names if name != "network"}
    states = {node: own for net in nets.values() for node, own in net.states.items()}
    if "network" not in names:
        return Task(list(nets.values()), sources.table_of_nodes(options.data, options, states), priors)
    table = sources.table(options.data, options, states=states)
    edges = [(tidy(parent), tidy(child)) for parent, child in options.edge]
    if absent := [node for edge in edges for node in edge if node not in table.columns]:
        raise ValueError(f"--edge names {absent[0]!r}, but the columns are {table.columns.tolist()}.")
    nets["network"] = (
        zoo.BayesNet([*table.columns, *edges])
        if edges
        else zoo.BayesNet.search(table, **given(options, "seed"))
    )
    return Task(list(nets.values()), table, priors)
