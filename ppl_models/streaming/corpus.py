"""A corpus that stays on disk."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ppl_models.corpus import Corpus, page
from ppl_models.corpus.files import FORMAT_OF_SUFFIX, TABLES, each_line, format_of, words_in
from ppl_models.corpus.lines import TextFile
from ppl_models.corpus.passages import Passages, check_passages
from ppl_models.corpus.saved_tokenizers import giving_back
from ppl_models.corpus.storage import from_dataset
from ppl_models.corpus.tokenizers import Phrases, Splitter, with_stop_words
from ppl_models.display.markup import line, note
from ppl_models.streaming import sources, writing
from ppl_models.streaming.store import RecordReader, open_records, unpack
from ppl_models.streaming.writing import ENTRY, write_parts
from ppl_models.text_files import suffix_of

FORMATS = ("ldac", "uci", "lines")

type Where = str | PathLike[str]


class DiskCorpus:
    """Word counts in one file, which SVI streams. `DiskCorpus(path)` opens one that has been written.

    Write one with `from_parts`, `from_texts` or `from_file`. Each holds only a part of the documents at a
    time, and puts the file in place only when it is whole. `corpus[positions]` loads documents as a `Corpus`.
    `tokenizer` gives back a function or one of your own class, as for `load`.

    Attributes:
        known: All the tokens as one document, which carries the vocabulary and the tokenizer.
        word_totals: Each word's number of tokens.
    """

    def __init__(self, path: Where, *, tokenizer: Splitter | None = None) -> None:
        path = Path(path).expanduser().resolve()
        with open_records(path) as records, giving_back(tokenizer):
            self._describe(unpack(records.read(*records.last)).assign(path=str(path), digest=records.digest))

    @classmethod
    def from_parts(cls, parts: Corpus | Iterable[Corpus], path: Where) -> Self:
        """Join corpora, matching their columns by word. New words go at the end of the vocabulary.

        If every part's ids are 0, 1, 2, ..., the documents are numbered on through the parts.
        """
        if isinstance(parts, Corpus):
            parts = [parts]
        return cls(path, tokenizer=write_parts(parts, path))

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        path: Where,
        *,
        stop_words: Iterable[str] | None = None,
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
        tokenizer: Splitter | None = None,
        phrases: Phrases = False,
        passages: Passages = None,
    ) -> Self:
        """As `Corpus.from_texts`, with one pass over `texts`, which may be a generator.

        `phrases=True` learns them from the first 20 million characters.
        """
        check_passages(passages)
        sources.check_filters(min_df, max_df, max_words)
        parts = sources.text_parts(texts, with_stop_words(tokenizer, stop_words), phrases, passages)
        with _draft_beside(path) as draft_path:
            draft = cls.from_parts(parts, draft_path)
            words = sources.kept_words(draft, min_df, max_df, max_words)
            return cls.from_parts((part.with_vocabulary(words) for part in draft.parts()), path)

    @classmethod
    def from_file(
        cls,
        source: Where,
        path: Where,
        vocabulary: Any = None,
        *,
        format: Literal["ldac", "uci", "lines"] | None = None,
        encoding: str = "utf-8",
        **text_options: Any,
    ) -> Self:
        """Convert a file of LDA-C, of UCI counts or with a text on each line, as `Corpus.read` reads it.

        `text_options` are those of `from_texts`. A UCI file must list its documents in order. A table is read
        into memory whole, with the options of `Corpus.read`.
        """
        if format not in (None, *FORMATS):
            raise ValueError(f"format must be one of {', '.join(map(repr, FORMATS))}, not {format!r}.")
        if Path(path).expanduser().resolve() == Path(source).expanduser().resolve():
            raise ValueError(f"Writing to {path} would replace the file that is read. Give another path.")
        chosen = format or FORMAT_OF_SUFFIX.get(suffix_of(Path(source)))
        if chosen in TABLES:
            return cls.from_parts(Corpus.read(source, vocabulary, encoding=encoding, **text_options), path)
        file = TextFile(source, encoding)
        chosen = chosen or format_of(file, has_columns=False, has_words=vocabulary is not None)
        if chosen not in FORMATS:
            raise ValueError(
                f"{source} looks like {chosen!r}, and from_file reads {', '.join(map(repr, FORMATS))}. "
                "Read it in pieces, and give those to from_parts or from_texts."
            )
        if chosen == "lines":
            if vocabulary is not None:
                raise TypeError("Lines of text have their own vocabulary, so leave vocabulary out.")
            return cls.from_texts(each_line(file), path, **text_options)
        if text_options:
            raise TypeError(f"{next(iter(text_options))} is for lines of text, and {source} holds counts.")
        words = None if vocabulary is None else words_in(vocabulary, encoding)
        return cls.from_parts(
            (sources.ldac_parts if chosen == "ldac" else sources.uci_parts)(file, words), path
        )

    @classmethod
    def from_summary(cls, summary: xr.Dataset) -> Self:
        """The corpus that has this `summary`. Its file is not touched until documents are needed."""
        corpus = cls.__new__(cls)
        corpus._describe(summary)
        return corpus

    def _describe(self, summary: xr.Dataset) -> None:
        self.summary, self.path = summary, Path(summary["path"].item())
        self.known, self.word_totals = from_dataset(summary), summary["word_totals"].values
        self.vocabulary, self.tokenizer = self.known.vocabulary, self.known.tokenizer
        self.n_tokens, self.digest = int(self.word_totals.sum()), summary["digest"].item()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_summary, (self.summary,), {"known": self.known, "tokenizer": self.tokenizer}

    def __len__(self) -> int:
        return int(self.summary["n_docs"])

    def _repr_html_(self) -> str:
        """It reads the first documents only. A saved fit's corpus may have lost its file."""
        try:
            parts = page.contents(self[: page.N_DOCUMENTS], self.lengths, self.word_totals)
            parts.append(note(f"In {self.path}"))
        except (OSError, ValueError) as error:
            parts = [line(error)]
        return str(page.corpus_page("DiskCorpus", len(self), len(self.vocabulary), self.n_tokens, *parts))

    def __repr__(self) -> str:
        sizes = f"{len(self):,} documents, {len(self.vocabulary):,} words, {self.n_tokens:,} tokens"
        return f"<DiskCorpus: {sizes}, in {self.path}>"

    @property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each document."""
        return self._index["lengths"]

    @property
    def n_entries(self) -> np.ndarray:
        """The number of distinct words in each document."""
        return self._index["n_entries"]

    @property
    def ids(self) -> pd.Index:
        """The documents' labels."""
        return pd.RangeIndex(len(self), name="doc") if self.summary["numbered"] else self.metadata.index

    @property
    def metadata(self) -> pd.DataFrame:
        """What is known about each document. It is read from the file each time."""
        return self._labels(np.arange(len(self)))

    def __getitem__(self, selection: Any) -> Corpus:
        """The documents at some positions (a slice, integers or a mask), in memory."""
        if isinstance(selection, slice):
            rows = np.arange(*selection.indices(len(self)))
        else:
            rows = np.atleast_1d(np.arange(len(self))[selection])
        corpus = Corpus.from_counts(self.read_counts(rows), self.vocabulary, metadata=self._labels(rows))
        return replace(corpus, tokenizer=self.tokenizer)

    def parts(self) -> Iterator[Corpus]:
        """All the documents in order, as corpora of even size that take a few megabytes each."""
        ends = np.cumsum(self.n_entries + writing.DOCUMENT_SIZE, dtype=np.int64)
        n_parts = -(-ends[-1] // writing.PART_SIZE)
        lasts = np.unique(np.searchsorted(ends, np.arange(1, n_parts + 1) * ends[-1] // n_parts) + 1).tolist()
        return (self[first:last] for first, last in zip([0, *lasts], lasts, strict=False))

    def sample(self, n_entries: int, seed: int | None = 0) -> Corpus:
        """Random documents with about so many non-zero counts in all, or all if they have fewer."""
        share = n_entries / self.n_entries.sum(dtype=np.int64)
        return self[np.random.default_rng(seed).random(len(self)) < share]

    def read_counts(self, docs: np.ndarray) -> sparse.csr_array:
        """The counts of the documents at these positions."""
        n_entries = self.n_entries[docs].astype(np.int64)
        with self._records() as records:
            places = self._index["offsets"][docs].tolist(), (n_entries * ENTRY.itemsize).tolist()
            entries = np.frombuffer(b"".join(map(records.read, *places)), ENTRY)
            word, count = entries["word"].astype(np.int32), entries["count"].astype(np.int32)
            # Kernels check no bounds, and a checksum shows only that a record is as it was written.
            if len(word) and (word.min() < 0 or word.max() >= len(self.vocabulary) or count.min() < 1):
                raise records.damaged()
        return sparse.csr_array(
            (count, word, np.r_[0, n_entries.cumsum()]), (len(docs), len(self.vocabulary))
        )

    @contextmanager
    def _records(self) -> Iterator[RecordReader]:
        if not self.path.exists():
            raise FileNotFoundError(
                f"The documents were in {self.path}, which is gone. If it has moved, open it again; for a "
                "fit, set fit.corpus = DiskCorpus(new_path)."
            )
        with open_records(self.path) as records:
            if records.digest != self.digest:
                raise ValueError(f"{self.path} has been written again since it was opened or fitted.")
            yield records

    @cached_property
    def _index(self) -> dict[str, np.ndarray]:
        with self._records() as records:
            index = unpack(records.read(*self.summary["index_place"].values.tolist()))
        arrays = {str(name): each.values for name, each in index.items()}
        for each in arrays.values():
            each.flags.writeable = False
        return arrays

    def _labels(self, rows: np.ndarray) -> pd.DataFrame:
        firsts, offsets, sizes = (self._index[f"label_{name}"] for name in ("firsts", "offsets", "sizes"))
        order = np.argsort(rows, kind="stable")
        groups = np.split(rows[order], np.searchsorted(rows[order], firsts[1:]))
        with self._records() as records:
            frames = [
                from_dataset(unpack(records.read(offsets[i], sizes[i]))).metadata.iloc[own - firsts[i]]
                for i, own in enumerate(groups)
                if len(own) or not (i or len(rows))
            ]
        frame = pd.concat(frames).iloc[np.argsort(order)]
        return frame.set_axis(pd.Index(rows, name="doc")) if self.summary["numbered"] else frame


@contextmanager
def _draft_beside(path: Where) -> Iterator[Path]:
    """A temporary path on the same disk, as the usual folder for those may be held in memory."""
    with TemporaryDirectory(prefix=".", dir=Path(path).expanduser().resolve().parent) as folder:
        yield Path(folder) / "draft"
