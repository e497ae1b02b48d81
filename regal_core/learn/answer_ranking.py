"""Choosing an answer among the reader's best spans and the rules' matches.

The reader's logit, each rule's vote and a few traits of a span add up to its score. Their weights
start from how far reader and rules agree, and annotations correct them under a Gaussian prior.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize, sparse

from regal_core.arrays import Floats, Ints, Mask, ranges
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.stop_words import is_filler
from regal_core.corpus.tokens import CURRENT_TOKENIZER, Tokenizer
from regal_core.denoise.span_votes import Marked, SpanVotes, overlapping, same_places
from regal_core.rules.spans import Spans

_LONGEST = 30
_BY_READER = 12
_ENDS_TRIED = 8
_VOTE = 1.0
_AGREED_VOTE = 1.0
"""In log-odds: what a rule's vote adds, and what more it adds if the reader always agrees."""
_EXACT_VOTE = 0.5
_OBJECTION = 6.0
_CERTAIN = 100.0
_PRIME = 32_749
_BUCKETS = 2 * _PRIME
_RULE_LEEWAY = 1.0
_TRAIT_LEEWAY = 0.35
_READER_LEEWAY = 0.15
_NO_ANSWER_LEEWAY = 4.0
_RIVALS = 5
_QUESTION_WORDS = ("how", "what", "when", "where", "which", "who", "whom", "whose", "why")
_OPEN_QUESTION_WORDS = ("how", "what", "which")


def family(question: str, tokenizer: Tokenizer = CURRENT_TOKENIZER) -> str:
    """What kind of answer a question asks for, as far as its wording shows.

    >>> family("In what year did it open?"), family("When did it open?")
    ('what year', 'when')
    """
    words = tokenizer.tokenize(question)
    place = next((n for n, word in enumerate(words) if word in _QUESTION_WORDS), 0)
    return " ".join(
        words[place : place + 1 + any(w in _OPEN_QUESTION_WORDS for w in words[place : place + 1])]
    )


def readers_best(index: TokenIndex, logits: Floats) -> Spans:
    found = []
    for first, after in zip(index.row_starts.tolist(), index.row_starts[1:].tolist(), strict=False):
        starts, ends = np.argsort(-logits[first:after], axis=0)[:_ENDS_TRIED].T + first
        lengths = ends - starts[:, None] + 1
        rows, columns = np.nonzero((lengths > 0) & (lengths <= _LONGEST))
        best = np.argsort(-logits[starts[rows], 0] - logits[ends[columns], 1])[:_BY_READER]
        # The likeliest start is always a span of its own, so that no text is left without any.
        firsts = np.append(starts[rows[best]], starts[:1])
        found.append(
            Spans.of_tokens(firsts, np.append(lengths[rows, columns][best], starts[:1] * 0 + 1))
        )
    return Spans.union(found)


@dataclass(frozen=True)
class Candidates:
    """Scores are flat: one for each span, and then one for each row's having no answer."""

    index: TokenIndex
    spans: Spans
    logits: Floats
    families: Sequence[str]
    votes: SpanVotes
    objections: SpanVotes
    no_answer: float
    """The logit of having no answer."""

    @cached_property
    def rows(self) -> Ints:
        return np.append(self.index.row_of[self.spans.firsts], np.arange(len(self.index)))

    @cached_property
    def _by_reader(self) -> Floats:
        own = self.logits[self.spans.firsts, 0] + self.logits[self.spans.afters - 1, 1]
        return np.append(own, np.full(len(self.index), self.no_answer))

    @cached_property
    def voted(self) -> sparse.coo_array:
        """Spans by rules."""
        around = same_places(self.spans, self.votes.spans)
        nothing = sparse.csr_array((1, len(self.votes.rules)), dtype=np.float32)
        return sparse.vstack([self.votes.matches, nothing], format="csr")[around].tocoo()

    @cached_property
    def _family_keys(self) -> Ints:
        return np.array([_key(name) for name in self.families])[self.rows]

    @cached_property
    def touched(self) -> sparse.coo_array:
        """Spans by rules: whether they overlap a match. Rules are poor at where answers end."""
        spans, matches = self.spans, self.votes.matches.tocsc()
        owns = (self.votes.spans[matches[:, [rule]].indices] for rule in range(matches.shape[1]))
        columns = [np.flatnonzero(overlapping(spans, own)) for own in owns]
        rules = np.repeat(np.arange(len(columns)), [*map(len, columns)])
        cells = np.concatenate([np.empty(0, np.int64), *columns]), rules
        return sparse.coo_array((np.ones(len(rules)), cells), (len(spans), len(columns)))

    def _buckets(self, cells: sparse.coo_array, trait: str) -> Ints:
        rules = np.array([_key(trait + rule.text) for rule in self.votes.rules], np.int64)
        return _bucket(rules[cells.col], self._family_keys[cells.row])

    def first_weights(self) -> Floats:
        """A rule counts for more on the kind of question where the reader favours its matches."""
        cases = (
            self._buckets(self.touched, "overlaps") * len(self.index) + self.rows[self.touched.row]
        )
        distinct, case = np.unique(cases, return_inverse=True)
        agreement = np.bincount(case, self.chances(self._by_reader)[self.touched.row])
        buckets = distinct // len(self.index)
        counts = np.bincount(buckets, minlength=_BUCKETS)
        weights: Floats = _AGREED_VOTE * np.bincount(buckets, agreement, _BUCKETS) / (counts + 1)
        return weights

    def scores(self, weights: Floats) -> Floats:
        fixed = self._by_reader.copy()
        always = np.array([rule.always for rule in self.votes.rules], bool)
        fixed[np.unique(self.touched.row)] += _VOTE
        fixed[np.unique(self.voted.row)] += _EXACT_VOTE
        fixed[np.unique(self.voted.row[always[self.voted.col]])] += _CERTAIN
        against, own = self.objections, fixed[: len(self.spans)]
        own -= _OBJECTION * overlapping(self.spans, against.spans)
        own -= 2 * _CERTAIN * overlapping(self.spans, against.spans[against.certain[:, 0]])
        scores: Floats = fixed + self._features @ weights
        return scores

    def chances(self, scores: Floats) -> Floats:
        return _by_group(scores, self.rows)

    def learn(self, marked: Marked) -> Floats:
        """The weights, after the annotations."""
        weights = np.append(self.first_weights(), [0, 0])
        weights /= self._leeways
        taught = np.flatnonzero(marked.rows[self.rows])
        merits = self._merits(marked)[taught]
        _, groups = np.unique(self.rows[taught], return_inverse=True)
        features, start = self._features[taught], self.scores(weights)[taught]
        used = np.unique(features.indices)
        features = features[:, used]

        def loss(corrections: Floats) -> tuple[float, Floats]:
            chances = _by_group(start + features @ corrections, groups)
            right = np.bincount(groups, chances * merits) + 1e-12
            slope = features.T @ (chances - chances * merits / right[groups])
            return corrections @ corrections / 2 - np.log(right).sum(), slope + corrections

        if len(used):
            weights[used] += optimize.minimize(
                loss, np.zeros(len(used)), jac=True, method="L-BFGS-B"
            ).x
        return weights

    def best(self, chances: Floats) -> tuple[Ints, Floats]:
        """Each row's candidate that is expected to overlap the answer most, and by how much."""
        order = np.lexsort((-chances, self.rows))
        firsts = self.rows[order].searchsorted(np.arange(len(self.index)))
        counts = np.diff(firsts, append=len(order))[:, None]
        rivals = order[firsts[:, None] + np.minimum(np.arange(_RIVALS), counts - 1)]
        weights = chances[rivals] * (np.arange(_RIVALS) < counts)
        # Having no answer is a span of its own, far from the others.
        starts, ends = (
            np.append(edge, np.full(len(self.index), far))[rivals]
            for edge, far in ((self.spans.firsts, -2), (self.spans.afters, -1))
        )
        overlaps = _overlap(starts[:, :, None], ends[:, :, None], starts[:, None], ends[:, None])
        expected = np.einsum("rab,rb->ra", overlaps, weights)
        return rivals[np.arange(len(rivals)), expected.argmax(axis=1)], expected.max(axis=1)

    def _merits(self, marked: Marked) -> Floats:
        """1 for a marked span, and little for one that only overlaps."""
        spans, merits = self.spans, np.zeros(len(self.rows))
        marked_rows = self.index.row_of[marked.spans.firsts]
        low = self.rows[: len(spans)].searchsorted(marked_rows)
        counts = self.rows[: len(spans)].searchsorted(marked_rows, "right") - low
        own, truth = ranges(low, counts), marked.spans[np.repeat(np.arange(len(low)), counts)]
        np.maximum.at(
            merits,
            own,
            _overlap(spans.firsts[own], spans.afters[own], truth.firsts, truth.afters) ** 8,
        )
        merits[len(spans) :] = np.bincount(marked_rows, minlength=len(self.index)) == 0
        return merits

    @cached_property
    def _leeways(self) -> Floats:
        """Votes take the odd buckets, and traits the even ones."""
        leeways = np.tile([_TRAIT_LEEWAY, _RULE_LEEWAY], _BUCKETS // 2)
        return np.append(leeways, [_READER_LEEWAY, _NO_ANSWER_LEEWAY])

    @cached_property
    def _features(self) -> sparse.csr_array:
        """Candidates by weights, each in units of its leeway."""
        index, spans, count = self.index, self.spans, len(self.spans)
        shapes = [
            w if f else "0" * len(w) if w.isdigit() else "a"
            for w, f in zip(index.words, is_filler(index), strict=True)
        ]
        keys = np.array([*map(_key, shapes), 0], np.int64)
        rows = self.rows[:count]

        def shape_at(positions: Ints) -> Ints:
            inside: Mask = (positions >= index.row_starts[rows]) & (
                positions < index.row_starts[rows + 1]
            )
            return keys[np.where(inside, index.tokens[positions * inside], -1)]

        edges = spans.firsts - 1, spans.firsts, spans.afters - 1, spans.afters
        traits = [*map(shape_at, edges), np.log2(spans.afters - spans.firsts).astype(np.int64)]
        columns = [
            _bucket(trait * 8 + number, asked) - 1
            for number, trait in enumerate(traits)
            for asked in (self._family_keys[:count], np.zeros(count, np.int64))
        ]
        every = np.arange(len(self.rows))
        blocks: list[tuple[Any, Any, Any]] = [
            *((every[:count], buckets, 1.0) for buckets in columns),
            (self.touched.row, self._buckets(self.touched, "overlaps"), 1.0),
            (self.voted.row, self._buckets(self.voted, "is"), 1.0),
            (every, _BUCKETS, self._by_reader),
            (every[count:], _BUCKETS + 1, 1.0),
        ]
        places, weights, values = map(
            np.concatenate, zip(*(np.broadcast_arrays(*b) for b in blocks), strict=True)
        )
        cells = values * self._leeways[weights], (places, weights)
        return sparse.csr_array(cells, (len(every), _BUCKETS + 2))


def _key(text: str) -> int:
    return zlib.crc32(text.encode())


def _bucket(keys: Ints, families: Ints) -> Ints:
    """Always odd. Hashing lets a saved model read any corpus."""
    buckets: Ints = (keys * 1_000_003 + families) % _PRIME * 2 + 1
    return buckets


def _by_group(scores: Floats, groups: Ints) -> Floats:
    highest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(highest, groups, scores)
    odds = np.exp(scores - highest[groups])
    chances: Floats = odds / np.bincount(groups, odds)[groups]
    return chances


def _overlap(starts: Ints, ends: Ints, other_starts: Ints, other_ends: Ints) -> Floats:
    shared = (np.minimum(ends, other_ends) - np.maximum(starts, other_starts)).clip(min=0)
    f1: Floats = 2 * shared / (ends - starts + other_ends - other_starts)
    return f1
