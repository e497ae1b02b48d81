"""The words that are a language's grammar, and say nothing alone."""

import numpy as np

from regal_core.arrays import Mask
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.tokens import is_unspaced

_LETTERS = 5
_SHARE = 0.003

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but
    by can could did didn do does doesn don during each even for from had has have he her here him
    his i if in into is isn it its just ll me more most much my now of off on once only or other our
    out over re said same says she should since so some still such than that the their them then
    there these they this those through to under until up us ve very was wasn we were which while
    will with would you your 的 了 是 在 和 与 被 将 着""".split()  # noqa: SIM905
)


def stop_words(index: TokenIndex, is_english: bool) -> frozenset[str]:
    if is_english:
        return STOP_WORDS
    # In any language, the short words that make up much of the text are its grammar.
    counts = np.bincount(index.tokens, minlength=len(index.words))
    common = (index.words[n] for n in np.flatnonzero(counts > _SHARE * len(index.tokens)))
    return STOP_WORDS | {word for word in common if len(word) <= _LETTERS and not is_unspaced(word)}


def is_filler(index: TokenIndex, stops: frozenset[str] = STOP_WORDS) -> Mask:
    """For each word of the vocabulary, whether it is a stop word or a symbol."""
    return np.array([word in stops or not word[:1].isalnum() for word in index.words], bool)
