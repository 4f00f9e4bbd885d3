"""Documents as word counts, from texts, tokens, matrices or files."""

from ppl_models.corpus.corpus import Corpus
from ppl_models.corpus.text import Tokenizer

__all__ = ["Corpus", "Tokenizer"]
