"""Cutting documents into sentences or paragraphs, by punctuation and blank lines alone."""

import re
from bisect import bisect_left
from enum import StrEnum

import numpy as np

from regal_core.arrays import Ints, Mask
from regal_core.corpus.corpus import Corpus

_BLANK_LINE = re.compile(r"\n[^\S\n]*\n|\u2029|<br ?/?>\s?<br ?/?>")
_FIRST_WIDE_CHARACTER = "\u2e80"
_STOPS = (".", "!", "?", "...", "।", "؟")
_CLOSERS = ('"', "'", ")", "]", "」", "』")
_ABBREVIATIONS = """approx capt co col corp dept dr fig gen gov inc jan feb aug sept oct nov dec jr
    lt ltd mr mrs ms mt prof rep rev sen sgt sr st vol vs
    b c d e f g h j k l m n o p q r s u v w x y z""".split()  # noqa: SIM905


class Unit(StrEnum):
    DOCUMENT = "document"
    PARAGRAPH = "paragraph"
    SENTENCE = "sentence"


def passage_starts(corpus: Corpus, unit: Unit) -> Ints:
    """The position of each passage's first token, followed by the number of tokens."""
    index = corpus.index
    opens = np.zeros(len(index.tokens) + 1, bool)
    opens[index.row_starts] = True
    if unit != Unit.DOCUMENT:
        starts, _ = index.offsets
        for row, text in enumerate(corpus.texts):
            if gaps := [gap.end() for gap in _BLANK_LINE.finditer(text)]:
                first, after = index.row_starts[row : row + 2]
                opens[first + starts[first:after].searchsorted(gaps)] = True
    if unit == Unit.SENTENCE and len(index.tokens):
        opens[1:] |= _ends_sentence(corpus)
    return np.flatnonzero(opens)


def _ends_sentence(corpus: Corpus) -> Mask:
    index = corpus.index
    starts, ends = index.offsets

    def among(words: list[str] | tuple[str, ...]) -> Mask:
        return np.isin(index.tokens, index.ids_of(words), kind="table")

    joined = np.append((starts[1:] == ends[:-1]) & (np.diff(index.row_of) == 0), False)
    abbreviated = among(_ABBREVIATIONS) & joined & ~_after(among(["'"]) & joined)
    stops = among(_STOPS) & ~(among(["."]) & _after(abbreviated))
    # Chinese and Japanese put no space after a sentence.
    wide = among(["。"]) | (among(["!", "?"]) & _after(_is_wide(corpus)))
    closers = among(_CLOSERS) & _after(joined)
    for _ in range(2):
        stops |= closers & _after(stops)
        wide |= closers & _after(wide)
    goes_on = np.append((closers | stops)[1:], False) & joined
    ends_sentence: Mask = (stops & ~joined) | (wide & ~goes_on)
    return ends_sentence


def _is_wide(corpus: Corpus) -> Mask:
    index = corpus.index
    return index.tokens >= bisect_left(index.words, _FIRST_WIDE_CHARACTER)


def _after(marked: Mask) -> Mask:
    return np.append(False, marked[:-1])
