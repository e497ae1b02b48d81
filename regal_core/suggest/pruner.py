"""The PhrasePruner: which phrases are fit to put before a person."""

import re
from collections.abc import Iterable

import numpy as np
import regex

from regal_core.arrays import Floats, Ints, Mask
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.stop_words import STOP_WORDS, stop_words
from regal_core.corpus.tokens import is_unspaced, token_spans
from regal_core.rules.matcher import Matcher
from regal_core.rules.query import AnyOf, Phrase, Query
from regal_core.rules.query_parser import literal
from regal_core.rules.rule import Rule

MAX_TOKENS = 3

_POLARITY = 0.4
"""The paper's β, times the number of classes."""
_MIN_COUNT = (3, 10)
"""The paper's α is 10. A small corpus gets less."""
_DOCUMENTS_PER_COUNT = 600
_OPENING_SHARE = 0.4
_OWN_SHARE = 0.3
"""A phrase with less than this share of its matches outside boilerplate is part of it."""
_MOSTLY = 0.8
_OCCURRENCES_CHECKED = 12

# These say nothing alone, but make the phrase that they open: "not worth".
_OPENERS = frozenset({"never", "no", "not", "too"})
# Where texts often open with one, it tells a kind of question with any words after it: "what is".
_QUESTION_WORDS = frozenset({"how", "what", "when", "where", "who", "why"})
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]+\d*")
_ENDING = re.compile(r"(?<=\w{3})(ies|ied|ing|ers|es|ed|er|ly|s|e|y)$")
# What stands against a word that is only part of something: an entity, a tag, an address, "isn't".
_JOINED_BEFORE = re.compile(r"(?:[&#<@\\/=_]|\w[-'’.])$")
_JOINED_AFTER = re.compile(r"[>=_]|[-.]\w|['’]t|://")


class Wording:
    """What each word of a vocabulary may do in a phrase."""

    def __init__(self, index: TokenIndex, is_english: bool) -> None:
        words = index.words
        self._character = np.array([is_unspaced(word) for word in words], bool)
        spelled = self._character | np.array([bool(_WORD.fullmatch(w)) for w in words], bool)
        stops = stop_words(index, is_english)
        stop = np.array([word in stops for word in words], bool)
        counts = np.bincount(index.tokens, minlength=len(words))
        self._inner = spelled | stop | np.array([word == "-" for word in words], bool)
        self._first = spelled & ~stop
        self._last = self._first & ~np.array([word in _OPENERS for word in words], bool)
        self._asks = np.array([word in _QUESTION_WORDS for word in words], bool)
        opening = index.tokens[index.row_starts[:-1][index.row_lengths > 0]]
        opens = np.bincount(opening, minlength=len(words)) > _OPENING_SHARE * counts
        self._last &= ~self._asks
        self._asks &= opens
        self._word = spelled

    def is_readable(self, phrases: Ints) -> Mask:
        """No punctuation, no bare numbers, no stop word at either end, no lone CJK character."""
        readable: Mask = (
            self._first[phrases[:, 0]]
            & (self._last[phrases[:, -1]] | self._asks[phrases[:, 0]] & self._word[phrases[:, -1]])
            & self._inner[phrases].all(axis=1)
        )
        return readable & ~self._character[phrases[:, 0]] if phrases.shape[1] == 1 else readable


class PhrasePruner:
    """Knows the rules that were already judged or asked, and keeps their likes from coming back."""

    def __init__(self, matcher: Matcher, content: Corpus, known: Iterable[Rule]) -> None:
        """`content` is the corpus without its boilerplate."""
        corpus, self._matcher = matcher.corpus, matcher
        self._index = corpus.index
        self._texts = corpus.texts
        self._content = content.index
        self.min_count = int(np.clip(len(corpus) // _DOCUMENTS_PER_COUNT, *_MIN_COUNT))
        self._stems: set[tuple[str, ...]] = set()
        self._rows: dict[str, list[Ints]] = {}
        for rule in known:
            self.remember(rule)

    @staticmethod
    def is_polar(scores: Floats) -> Mask:
        """Whether a phrase's best class leads its second by β, with scores summing to one."""
        second, best = np.sort(scores, axis=1)[:, -2:].T
        polar: Mask = best - second > scores.sum(axis=1) * _POLARITY / scores.shape[1]
        return polar

    def remember(self, rule: Rule) -> None:
        self._stems.update(map(_stem, _alternatives(rule.query)))
        self._rows.setdefault(rule.label, []).append(self._matcher.rows(rule.query))

    def is_known(self, query: Query, label: str, rows: Ints) -> bool:
        """Whether it is a known rule in another form, or matches little that one does not."""
        if not isinstance(query, Phrase):
            # A refinement lies within its rule on purpose.
            return False
        return _stem(query) in self._stems or any(
            is_mostly_within(rows, known) for known in self._rows.get(label, [])
        )

    def spelling(self, phrase: Phrase) -> str | None:
        """The phrase as a query, or None if it is mostly boilerplate or part of a longer one."""
        index, size = self._index, len(phrase.words)
        starts = index.find(phrase.words)
        if not 0 < _OWN_SHARE * len(starts) <= len(self._content.find(phrase.words)):
            return None
        for neighbours in (starts - 1, starts + size):
            inside = neighbours.clip(0, len(index.tokens) - 1)
            beside = (inside == neighbours) & (index.row_of[inside] == index.row_of[starts])
            tokens, counts = np.unique(index.tokens[inside[beside]], return_counts=True)
            for token in tokens[counts >= _MOSTLY * len(starts)]:
                word = index.words[token]
                if word not in STOP_WORDS and (is_unspaced(word) or _WORD.fullmatch(word)):
                    return None
        checked = starts[:: -(-len(starts) // _OCCURRENCES_CHECKED)]
        whole = [found for start in checked if (found := self._whole_occurrence(start, size))]
        return literal(max(whole, key=whole.count)) if 2 * len(whole) > len(checked) else None

    def _whole_occurrence(self, position: int, size: int) -> str | None:
        row = int(self._index.row_of[position])
        text, place = self._texts[row], position - self._index.row_starts[row]
        spans = token_spans(text, place + size)
        start, end = spans[place][0], spans[-1][1]
        if _JOINED_BEFORE.search(text[max(0, start - 2) : start]) or _JOINED_AFTER.match(text, end):
            return None
        return text[start:end].lower()


def is_mostly_within(rows: Ints, others: Ints) -> bool:
    """Both must be sorted."""
    if not 0 < _MOSTLY * len(rows) <= len(others):
        return False
    nearest = others[np.searchsorted(others, rows).clip(max=len(others) - 1)]
    return bool(np.count_nonzero(nearest == rows) >= _MOSTLY * len(rows))


def _alternatives(query: Query) -> list[Phrase]:
    """The phrases that are each enough for a match."""
    if isinstance(query, AnyOf):
        return [phrase for operand in query.operands for phrase in _alternatives(operand)]
    return [query] if isinstance(query, Phrase) else []


def _stem(phrase: Phrase) -> tuple[str, ...]:
    return tuple(_ENDING.sub("", word) for word in phrase.words)
