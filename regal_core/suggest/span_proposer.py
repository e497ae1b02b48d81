"""Suggesting rules for spans: terms that people marked, terms the model suspects, and contexts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from regal_core.arrays import Floats, Ints, Mask
from regal_core.denoise.span_votes import SpanVotes, enclosing
from regal_core.documents import Documents
from regal_core.labels import is_within
from regal_core.learn.span_evidence import phrase_keys, supporting
from regal_core.learn.tagging import SpanBeliefs
from regal_core.rules.context import BLANK, MAX_FILLING, Context
from regal_core.rules.query import Query
from regal_core.rules.query_parser import literal
from regal_core.rules.rule import OWN_LABEL, Rule
from regal_core.rules.spans import Spans
from regal_core.suggest.proposer import Suggestion

_LEAST_MARKED_PRECISION = 0.4
_LEAST_CONTEXT_PRECISION = 0.6
_ONE_LABEL = 0.8
"""A term is asked about with a label only if that label has this share of it."""
_LONGEST_TERM = 8
_TERMS_TRIED = 400
_CONTEXTS_TRIED = 40
_CONTEXT_SHAPES = ((1, 0), (2, 0), (3, 0), (0, 1), (0, 2), (1, 1), (2, 1))
_SPANS_READ = 5000
_LEAST_FILLINGS = 4
_SUGGESTIONS_A_CONTEXT = 6
_MARKED_WORTH = 20
_KNOWN_SHARE = 0.9
_APPEAL = 3


@dataclass(frozen=True)
class SpanProposer:
    documents: Documents
    labels: Sequence[str]
    classes: Sequence[str]
    beliefs: SpanBeliefs
    """In annotated rows, they are the annotations."""
    annotated: Mask
    verdicts: Sequence[Rule]
    least_precision: float

    def reassess(self, waiting: Sequence[Rule]) -> list[Suggestion]:
        found = (
            self._assess(rule.query, rule.text, rule.label)
            for rule in waiting
            if rule not in self.verdicts and (rule.is_open or rule.label in self.labels)
        )
        return [item for item in found if item and item.precision > self.least_precision / 2]

    def propose(self, count: int, asked: Sequence[Rule]) -> list[Suggestion]:
        known = [*self.verdicts, *asked]
        queries = {rule.query for rule in known}
        # Counted over the whole review, since the queue is mostly refilled one at a time.
        room = (len(known) + count) // _SUGGESTIONS_A_CONTEXT
        room -= sum(isinstance(query, Context) for query in queries)
        contexts = list(islice(self._contexts(queries), max(0, min(room, 1 + count // 10))))
        terms = self.marked_terms(asked)
        terms += self._ranked(self._terms(marked=False), queries, self.least_precision)
        terms.sort(key=lambda item: -item.worth)
        return contexts + terms[: count - len(contexts)]

    def marked_terms(self, asked: Sequence[Rule]) -> list[Suggestion]:
        known = {rule.query for rule in (*self.verdicts, *asked)}
        least = max(self.least_precision, _LEAST_MARKED_PRECISION)
        return self._ranked(self._terms(marked=True), known, least)

    def _terms(self, marked: bool) -> Iterator[str]:
        spans, index = self.beliefs.spans, self.documents.corpus.index
        lengths = spans.afters - spans.firsts
        open_to_it = np.flatnonzero((lengths <= _LONGEST_TERM) & ~self._is_covered(spans))
        keys = phrase_keys(index.tokens, spans.firsts[open_to_it], lengths[open_to_it])
        _, first, term = np.unique(keys, return_index=True, return_inverse=True)
        mass = np.bincount(term, self.beliefs.chances[open_to_it].sum(axis=1))
        is_marked = np.bincount(term, self.annotated[index.row_of[spans.firsts[open_to_it]]]) > 0
        among = np.flatnonzero(is_marked == marked)
        best = among[np.argsort(-mass[among], kind="stable")[:_TERMS_TRIED]]
        return map(literal, self.documents.matcher.texts(spans[open_to_it[first[best]]]))

    def _contexts(self, known: set[Query]) -> Iterator[Suggestion]:
        index, spans = self.documents.corpus.index, self.beliefs.spans
        is_likely = self.beliefs.chances.sum(axis=1) > 0.5
        likely = spans[is_likely & (spans.afters - spans.firsts <= MAX_FILLING)]
        likely = likely[:: 1 + len(likely) // _SPANS_READ]
        fillings = set()
        for first, after in zip(likely.firsts.tolist(), likely.afters.tolist(), strict=True):
            low, high = index.row_starts[index.row_of[first] :][:2].tolist()
            before = index.tokens[max(low, first - 3) : first].tolist()
            following = index.tokens[after : min(high, after + 2)].tolist()
            filling = index.tokens[first:after].tobytes()
            for left, right in _CONTEXT_SHAPES:
                if left <= len(before) and right <= len(following):
                    fillings.add(((*before[len(before) - left :], -1, *following[:right]), filling))
        counts = Counter(context for context, _ in sorted(fillings))
        spelled = (
            [BLANK if token < 0 else index.words[token] for token in context]
            for context, count in counts.most_common()
            if count >= _LEAST_FILLINGS
        )
        readable = (words for words in spelled if _is_readable(words))
        texts = (f"context:{literal(' '.join(words))}" for words in readable)
        yield from self._ranked(islice(texts, _CONTEXTS_TRIED), known, _LEAST_CONTEXT_PRECISION)

    def _ranked(self, texts: Iterator[str], known: set[Query], least: float) -> list[Suggestion]:
        queries = {Rule.of(text, OWN_LABEL).query: text for text in texts}
        found = (self._assess(query, text) for query, text in queries.items() if query not in known)
        usable = [item for item in found if item and item.precision >= least]
        return sorted(usable, key=lambda item: -item.worth)

    def _assess(self, query: Query, text: str, label: str | None = None) -> Suggestion | None:
        matcher = self.documents.matcher
        spans = matcher.spans(query, self.documents.corpus.has_text)
        rows, is_new = matcher.index.row_of[spans.firsts], ~self._is_covered(spans)
        is_read = self.annotated[rows]
        news = np.count_nonzero(is_new & ~is_read)
        if news <= (1 - _KNOWN_SHARE) * len(spans) or self._is_once(rows):
            return None
        chances = self.beliefs.at(spans)
        label = label or self._label(chances.sum(axis=0))
        right = chances @ self._within(label)
        precision = float(right.mean())
        worth = news * precision**_APPEAL * (1.1 - precision)
        if not isinstance(query, Context) and right[is_read].sum() > 0.5:
            # What people said of some mentions counts for more than the model's guess at the rest.
            precision = float(right[is_read].sum() + precision) / (int(is_read.sum()) + 1)
            worth = _MARKED_WORTH * news * precision
        uncovered = len(np.unique(rows[is_new]))
        return Suggestion(Rule(query, label, text), np.unique(rows), precision, uncovered, worth)

    def _is_once(self, rows: Ints) -> bool:
        """Copies of one text do not make a term recur."""
        texts = self.documents.corpus.keys
        return len(rows) <= len(np.unique(rows)) and len({texts[row] for row in rows[:9]}) < 2

    def _label(self, mass: Floats) -> str:
        """The narrowest that holds most of the mass."""
        fitting = [n for n in self.labels if mass @ self._within(n) >= _ONE_LABEL * mass.sum() > 0]
        return max(fitting, key=len, default=OWN_LABEL)

    def _within(self, label: str) -> Floats:
        is_any = label == OWN_LABEL
        return np.array([is_any or is_within(name, label) for name in self.classes], np.float32)

    def _is_covered(self, spans: Spans) -> Mask:
        return enclosing(spans, self._covered) >= 0

    @cached_property
    def _covered(self) -> Spans:
        return SpanVotes.cast(self.documents.matcher, supporting(self.verdicts), self.classes).spans


def _is_readable(words: list[str]) -> bool:
    return words.count(BLANK) == 1 and any(word.isalpha() for word in words)
