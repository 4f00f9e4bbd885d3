"""The log likelihood of the tables, with the hidden draws summed out, as a function that JAX can differentiate."""

import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from inference.families import DIRICHLET
from inference.lanes import padded
from inference.structure import Structure, Table
from inference.summing.bags import Bags, log_likelihood_and_gradient
from inference.summing.enumeration import Enumeration
from inference.tokens import TokenPattern

type LogTables = dict[str, Any]

MOST_DENSE_CELLS = 2**13
"""Up to this many documents times words, a matrix product beats the cost of calling out of JAX."""


def log_likelihood(structure: Structure, stop: threading.Event) -> Callable[[LogTables], Any]:
    pattern = TokenPattern.find(structure)
    enumeration = Enumeration(structure)
    of_tokens = _token_likelihood(pattern, stop) if pattern else None

    def of_tables(logs: LogTables) -> Any:
        naturals = {table.name: _natural(table, logs[table.name]) for table in structure.tables}
        settled = sum(jnp.sum(counts * naturals[name]) for name, counts in structure.settled_counts.items())
        if pattern and of_tokens:
            return settled + of_tokens(jnp.exp(logs[pattern.shares.name]), jnp.exp(logs[pattern.topics.name]))
        return (
            settled + enumeration.log_likelihood(lambda table, index: naturals[table.name][index], jnp).sum()
        )

    return of_tables


def _natural(table: Table, log: Any) -> Any:
    return log if table.family is DIRICHLET else jnp.stack([log, -jnp.exp(log)], axis=-1)


def _token_likelihood(pattern: TokenPattern, stop: threading.Event) -> Callable[[Any, Any], Any]:
    if pattern.n_docs * pattern.n_words <= MOST_DENSE_CELLS:
        counts = pattern.bags.toarray().astype(float)
        # An absent word may have probability zero.
        return lambda shares, topics: jnp.sum(counts * jnp.log(shares @ topics + (counts == 0)))

    bags, width = Bags.of(pattern), padded(pattern.n_topics)

    def on_host(context: Any, outputs: tuple, by_doc: Any, by_word: Any) -> None:
        value, *gradients = map(np.asarray, outputs)
        # A value that is not a number ends the trajectory, which could otherwise run on for many seconds.
        arrays = np.asarray(by_doc), np.asarray(by_word), *gradients
        value[...] = np.nan if stop.is_set() else log_likelihood_and_gradient(bags, *arrays)

    def with_gradient(by_doc: Any, by_word: Any) -> tuple[Any, tuple]:
        shapes = jax.ShapeDtypeStruct((), by_doc.dtype), *map(jax.ShapeDtypeStruct.like, (by_doc, by_word))
        value, *gradients = buffer_callback(on_host, shapes)(by_doc, by_word)
        return value, tuple(gradients)

    of_rows = jax.custom_vjp(lambda by_doc, by_word: with_gradient(by_doc, by_word)[0])
    of_rows.defvjp(with_gradient, lambda gradients, scale: tuple(scale * each for each in gradients))
    padding = ((0, 0), (0, width - pattern.n_topics))
    return lambda shares, topics: of_rows(jnp.pad(shares, padding), jnp.pad(topics.T, padding))
