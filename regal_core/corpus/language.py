"""Whether a corpus is English, which decides its encoder and its stop words."""

import numpy as np

from regal_core.corpus.index import TokenIndex

# Common in English, and words in few other languages.
_ENGLISH = frozenset(
    "the and of to with you your my for that this what how it have has are not from".split()  # noqa: SIM905
)
_OTHER_LANGUAGES = frozenset(
    """der und ich nicht das ein mit le les et je une des pour pas el que los por una para con del
    che di il non uma com het een niet van och att jag jest nie ve bir yang dan""".split()  # noqa: SIM905
)
_MIN_ENGLISH = 0.02
_MAX_OTHER = 0.5
"""Of the count of English words. So a corpus that is a third foreign is not English."""


def is_english(index: TokenIndex) -> bool:
    counts = np.bincount(index.tokens, minlength=len(index.words)).tolist()
    words = [(word, n) for word, n in zip(index.words, counts, strict=True) if word.isalpha()]
    english = sum(n for word, n in words if word in _ENGLISH)
    other = sum(n for word, n in words if word in _OTHER_LANGUAGES or not word.isascii())
    total = sum(n for _, n in words)
    # A few short texts may hold no function word of any language.
    is_rare = english < _MIN_ENGLISH * total and total > 1000
    return not is_rare and other <= _MAX_OTHER * english
