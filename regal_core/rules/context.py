"""A phrase with a blank in it, which matches the words that fill the blank."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from regal_core.arrays import Ints, Mask
from regal_core.corpus.stop_words import is_filler
from regal_core.corpus.tokens import CURRENT_TOKENIZER, Tokenizer
from regal_core.errors import RuleError
from regal_core.rules.query import Phrase, Term
from regal_core.rules.spans import Spans

if TYPE_CHECKING:
    from regal_core.rules.matcher import Matcher

BLANK = "_"
MAX_FILLING = 4


@dataclass(frozen=True)
class Context(Term):
    """The blank is a run of words with no stop word or symbol in it, and is filled to its ends."""

    before: Phrase
    after: Phrase

    @classmethod
    def of(cls, text: str, tokenizer: Tokenizer = CURRENT_TOKENIZER) -> Context:
        words = tokenizer.tokenize(text)
        blanks = [place for place, word in enumerate(words) if word == BLANK]
        if not 0 < len(blanks) < len(words) or blanks[-1] - blanks[0] >= len(blanks):
            raise RuleError('a context is words and one blank, as in context:"the _ is broken".')
        spans = tokenizer.find_spans(text)
        before, after = text[: spans[blanks[0]][0]], text[spans[blanks[-1]][1] :]
        return cls(Phrase.from_text(before, tokenizer), Phrase.from_text(after, tokenizer))

    def find(self, matcher: Matcher, rows: Mask) -> Spans:
        index = matcher.index
        fillers = matcher.remembered(Context, lambda: is_filler(index))
        before, after = self.before.words, self.after.words
        step = 1 if before else -1
        anchors = (self.before if before else self.after).find_starts(index)
        edges = anchors + (len(before) or -1)

        def fills(distance: int) -> Mask:
            places = edges + step * distance
            inside: Ints = places.clip(0, len(index.tokens) - 1)
            same_row: Mask = (inside == places) & (index.row_of[inside] == index.row_of[anchors])
            return same_row & ~fillers[index.tokens[inside]]

        closers = self.after.find_starts(index) if before and after else None
        lengths, is_open = np.zeros(len(edges), np.int64), fills(0)
        for length in range(1, MAX_FILLING + 1):
            if closers is None:
                ends = is_open & ~fills(length)
            else:
                ends = is_open & np.isin(edges + length, closers)
                ends[ends] = index.row_of[edges[ends] + length] == index.row_of[anchors[ends]]
            lengths[ends] = length
            is_open &= ~ends & fills(length)
        firsts = edges if before else edges - lengths + 1
        return Spans.union([Spans.of_tokens(firsts[lengths > 0], lengths[lengths > 0])])
