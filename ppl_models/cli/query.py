"""`ppl-models query`."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

import ppl_models as zoo
from ppl_models.cli import sources
from ppl_models.cli.options import given, refuse
from ppl_models.cli.output import deliver
from ppl_models.tables.states import Matcher

SAMPLING = "method", "draws", "seed"
_NETCDF = b"\x89HDF"


def run(options: Namespace) -> None:
    fit = _fit_in(options)
    net = fit.model if fit else sources.network(options.network, options)
    asked = fit or net
    evidence, do = _states(net, "--evidence", options.evidence), _states(net, "--do", options.do)
    nodes = [net.node_named(name) for name in options.nodes]
    if options.table is None:
        refuse(options, (*sources.TABLE, "ids"), "a query without --table")
        nodes = nodes or [node for node in net.nodes if node not in evidence | do] or net.nodes
        deliver(_by_state(asked.query(nodes, evidence, do=do, **given(options, *SAMPLING))), options)
        return
    refuse(options, SAMPLING, "a table of evidence, which is answered exactly")
    rows = sources.table_of_nodes(options.table, options, net.states)
    for node, state in evidence.items():
        if node in rows.columns:
            raise ValueError(f"{node!r} is given both by --evidence and by the table.")
        rows[node] = state
    seen = {node for node, column in rows.items() if column.notna().all()} | set(do)
    nodes = nodes or [node for node in net.nodes if node not in seen] or net.nodes
    if asked is net:
        answer = net.query(nodes, rows, do=do)
    else:
        refuse(options, ["do"], "a table of evidence for a saved fit")
        answer = {node: asked.posterior_in_rows(rows, node) for node in nodes}
    deliver(pd.concat([own.add_prefix(f"{node}=") for node, own in answer.items()], axis=1), options)


def _fit_in(options: Namespace) -> Any:
    if not (path := Path(options.network).expanduser()).is_file():
        return None
    with path.open("rb") as file:
        if path.suffix != ".nc" and file.read(len(_NETCDF)) != _NETCDF:
            return None
    refuse(options, (*SAMPLING, "format"), "a saved fit")
    if (fit := zoo.load(path)).model.data_kind != "nodes":
        raise ValueError(f"{path} holds a fit that is not a network's. Use predict or topics.")
    return fit


def _states(net: Any, flag: str, pairs: Iterable[str]) -> dict[str, str]:
    """Names and states may hold an equals sign, so a pair is split at the first that follows a node."""
    find, found = Matcher(net.nodes).find, dict[str, str]()
    for pair in pairs:
        if not (cuts := [place for place, letter in enumerate(pair) if letter == "="]):
            raise ValueError(f"{flag} takes NODE=STATE, not {pair!r}.")
        cut = next((cut for cut in cuts if find(pair[:cut]) is not None), cuts[0])
        node, state = net.node_named(pair[:cut]), pair[cut + 1 :]
        if found.setdefault(node, state) != state:
            raise ValueError(f"{flag} gives {node!r} two states, {found[node]!r} and {state!r}.")
    return found


def _by_state(answer: Any) -> pd.DataFrame:
    tables = {
        node: own.to_frame("probability") if isinstance(own, pd.Series) else own
        for node, own in answer.items()
    }
    for node, errors in (answer.standard_errors or {}).items():
        tables[node]["standard_error"] = errors
    return pd.concat({node: own.rename(index=str) for node, own in tables.items()}, names=["node", "state"])
