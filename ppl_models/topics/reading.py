"""A topic model's program, read on a corpus: the training one, or new documents."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from inference.prediction import Documents, TokenProgram, stand_in_tokens
from inference.reading import Problem
from inference.structure import UnsupportedProgram
from ppl_models.corpus import Corpus
from ppl_models.subclasses import is_ours, owner


class Story(Protocol):
    """What the rest of this folder needs of a `TopicModel`."""

    @property
    def program(self) -> Callable[..., Any]: ...

    def arguments(self, corpus: Corpus, training: Corpus) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class Reader:
    model: Story
    training: Corpus

    @cached_property
    def program(self) -> TokenProgram:
        """As read on the training documents."""
        return self._read(self.training)

    @property
    def fitted(self) -> Documents:
        return Documents(self.program, self.training.counts, {})

    @property
    def shown(self) -> Documents:
        """The same with their topics as tables show them. A cluster's weight needs all of its words."""
        return replace(self.fitted, with_background=bool(self.program.cluster))

    def new(self, corpus: Corpus, shapes: Mapping[str, tuple[int, ...]] | None = None) -> Documents:
        """Documents whose own unknowns are to be inferred. `shapes` are the fitted unknowns', if at hand."""
        _ = self._is_consistent
        program, n_docs = self._read_with_gaps(corpus), len(self.training)
        if shapes is None or len(corpus) == n_docs > 1:
            other = (
                self.program if len(corpus) != n_docs or n_docs == 1 else self._read_with_gaps(corpus[:-1])
            )
            shapes = {site.name: site.shape + site.event_shape for site in other.above}
            n_docs = other.n_docs
        return Documents(program, corpus.counts, program.local_axes(shapes, n_docs))

    def _read(self, corpus: Corpus) -> TokenProgram:
        arguments, n_tokens = self.model.arguments(corpus, self.training), corpus.n_tokens
        tokens, uneven = stand_in_tokens(*corpus.counts.shape), []
        if by_token := [name for name, each in arguments.items() if np.shape(each)[:1] == (n_tokens,)]:
            doc, word = tokens["doc"], tokens["word"]
            counts = sparse.csr_array((np.ones(len(doc), np.int32), (doc, word)), corpus.counts.shape)
            stand_ins = self.model.arguments(
                replace(corpus, counts=counts, reading_order=None), self.training
            )
            is_within = np.diff(corpus.tokens()[0]) == 0
            for name in (name for name in by_token if np.shape(stand_ins[name]) != np.shape(arguments[name])):
                real, arguments[name] = np.asarray(arguments[name]), stand_ins[name]
                uneven += [name] * bool(np.any((real[1:] != real[:-1])[is_within]))
        return TokenProgram(Problem(self.model.program, tokens | arguments), uneven)

    def _read_with_gaps(self, corpus: Corpus) -> TokenProgram:
        """New documents may lack metadata that their words do not depend on, such as a response."""
        try:
            return self._read(corpus)
        except (KeyError, AttributeError):
            if not (
                missing := self.training.metadata.columns.difference(corpus.metadata.columns, sort=False)
            ).size:
                raise
        known = self.training.metadata[missing]
        usual = {name: _some_values(column)[0] for name, column in known.items()}
        program = self._read(_with_columns(corpus, usual))
        for name, column in known.items():
            other = self._read(_with_columns(corpus, usual | {name: _some_values(column)[1]}))
            for (site, first), (_, second) in zip(program.constants(), other.constants(), strict=False):
                if not np.array_equal(first, second):
                    raise UnsupportedProgram(
                        site, f"it needs the metadata column {name!r}, which these documents lack"
                    )
        return program

    @cached_property
    def _is_consistent(self) -> bool:
        """Codes or scales that `arguments` takes from `corpus` would change with the documents."""
        if is_ours(owner(type(self.model), "arguments")):
            return True
        training = self.training
        for name, whole in self.model.arguments(training, training).items():
            whole = np.asarray(whole)
            if whole.dtype.kind not in "biuf" or len(training) < 2 or whole.shape[:1] != (len(training),):
                continue
            row = int(whole.reshape(len(whole), -1).sum(axis=1).argmax())
            alone = np.asarray(self.model.arguments(training[[row]], training)[name])
            is_other = alone.shape == (1, *whole.shape[1:]) and not np.allclose(
                alone[0], whole[row], equal_nan=True
            )
            readers = (
                [
                    site.name
                    for site in (*self.program.above, self.program.word.site)
                    if name in site.arguments_read
                ]
                if is_other
                else []
            )
            if readers:
                reason = f"a document's {name!r} changes with the documents beside it"
                raise UnsupportedProgram(readers[0], f"{reason}. Take codes and scales from `training`")
        return True


def _some_values(column: pd.Series) -> pd.Series:
    """Two of a column's values, which differ if any do."""
    present = column.dropna() if column.notna().any() else column
    shown = present.astype(str).to_numpy()
    return present.iloc[[0, int(np.argmax(shown != shown[0]))]].reset_index(drop=True)


def _with_columns(corpus: Corpus, values: Mapping[Any, Any]) -> Corpus:
    added = pd.DataFrame({name: [value] * len(corpus) for name, value in values.items()}, corpus.ids)
    return Corpus.from_counts(corpus.counts, corpus.vocabulary, metadata=corpus.metadata.join(added))
