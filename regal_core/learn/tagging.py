"""Running the tagger over a corpus, with the rules' evidence."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from regal_core.arrays import Floats, Ints, Mask, softmax
from regal_core.corpus.passages import Unit
from regal_core.documents import Documents
from regal_core.learn.lattice import Passages, at_ends
from regal_core.learn.span_evidence import JUDGING, SpanEvidence
from regal_core.rules.spans import TOKEN, Spans

if TYPE_CHECKING:
    from regal_core.learn.tagger import Tagger

_CELLS_AT_ONCE = 1_000_000
_MOST_TOKENS_AT_ONCE = 20_000
_WORTH_KEEPING = 0.03
_ECHO = 0.5
"""How far a phrase follows its other mentions in the document."""
_ECHO_POWER = 3
_TERM_FLOOR = 0.6
_TRUSTED = 0.8
_NEARLY_CERTAIN = 0.9999


@dataclass(frozen=True)
class SpanBeliefs:
    """The spans that may be there, which can overlap."""

    spans: Spans
    chances: Floats
    """Spans by classes."""

    @classmethod
    def join(cls, parts: list[SpanBeliefs]) -> SpanBeliefs:
        starts, ends = zip(*((part.spans.starts, part.spans.ends) for part in parts), strict=True)
        spans = Spans(np.concatenate(starts), np.concatenate(ends))
        joined = cls(spans, np.concatenate([part.chances for part in parts]))
        return joined[np.lexsort((spans.ends, spans.starts))]

    def __getitem__(self, chosen: Ints | Mask) -> SpanBeliefs:
        return SpanBeliefs(self.spans[chosen], self.chances[chosen])

    def at(self, spans: Spans) -> Floats:
        """The chances at those places, taken as whole tokens."""
        known, order = self._keys
        places = known.searchsorted(wanted := _token_keys(spans))
        return self._padded[np.where(known[places] == wanted, order[places], -1)]

    @cached_property
    def _keys(self) -> tuple[Ints, Ints]:
        keys = np.append(_token_keys(self.spans), np.iinfo(np.int64).max)
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    @cached_property
    def _padded(self) -> Floats:
        return np.vstack([self.chances, np.zeros((1, self.chances.shape[1]), np.float32)])


def _token_keys(spans: Spans) -> Ints:
    return spans.firsts * TOKEN + spans.afters - spans.firsts


def tag(
    documents: Documents, tagger: Tagger, evidence: SpanEvidence, shift: float
) -> tuple[SpanBeliefs, Floats]:
    """Return the likely spans, and each token's probability of lying inside any span."""
    index, classes = documents.corpus.index, evidence.votes.own.shape[1]
    passages = Passages.between(documents.matcher.passages(Unit.SENTENCE))
    size = min(_MOST_TOKENS_AT_ONCE, _CELLS_AT_ONCE // (tagger.longest * classes))
    found, rows = [], np.flatnonzero(index.row_lengths)
    coverage = np.zeros(len(index.tokens), np.float32)
    for block in np.split(rows, np.flatnonzero(np.diff(index.row_starts[rows] // size)) + 1):
        states, first = documents.token_states.of_rows(block), index.row_starts[block[0]]
        own = passages[slice(*passages.starts.searchsorted([first, first + len(states)]))]
        # Only one very long document makes several parts.
        cuts = np.flatnonzero(np.diff((own.starts - first) // (2 * size))) + 1
        for part in (own[numbers] for numbers in np.split(np.arange(len(own)), cuts)):
            said, is_unmatched = evidence.scores(part, tagger.longest, JUDGING)
            said += np.float32(shift) * is_unmatched[:, :, None]
            chances = part.marginals(tagger.scores(states[part.positions - first], part) + said)
            totals = np.einsum("plk->pl", chances) + 1e-20
            echoed = _echoed(totals, index.tokens[part.positions], index.row_of[part.positions])
            places, lengths = np.nonzero((echoed > _WORTH_KEEPING) & (totals > 1e-12))
            kept = chances[places, lengths] * (echoed / totals)[places, lengths, None]
            found.append(SpanBeliefs(Spans.of_tokens(part.positions[places], lengths + 1), kept))
            coverage[part.positions] = sum_by_token(echoed)
    return SpanBeliefs.join(found), coverage


def sum_by_token(probabilities: Floats) -> Floats:
    """Sum an array of shape (token_count, max_length) over the spans that hold each token."""
    token_count, max_length = probabilities.shape
    at_least_as_long = probabilities[:, ::-1].cumsum(axis=1)[:, ::-1]
    tokens = np.arange(token_count)[:, None] + np.arange(max_length)
    return np.bincount(tokens.ravel(), at_least_as_long.ravel())[:token_count].astype(np.float32)


def with_matches(tagged: SpanBeliefs, evidence: SpanEvidence, longest: int) -> SpanBeliefs:
    """A match keeps its exact ends, and stands unless annotations doubt it or a span outdoes it."""
    votes, strengths = evidence.votes, evidence.strengths
    trust = expit(JUDGING.match / 2 + strengths.max(axis=1))
    passages = Passages.between(evidence.matcher.passages(Unit.SENTENCE))
    inside, _ = passages.locate(votes.firsts, votes.lengths, longest)
    totals, size = tagged.chances.sum(axis=1), len(evidence.matcher.index.tokens) + 1
    changes = np.bincount(tagged.spans.firsts, totals, size) - np.bincount(
        tagged.spans.afters, totals, size
    )
    own = np.zeros_like(strengths)
    own[inside] = tagged.at(votes.spans[inside])
    # A term may be part of a longer span. Any other match is the span itself.
    held = np.where(evidence.is_term, changes.cumsum()[votes.spans.afters - 1], own.sum(axis=1))
    owed = np.where(evidence.is_term, _TERM_FLOOR * (trust > _TRUSTED), trust)
    own += softmax(strengths) * (owed - held).clip(min=0)[:, None]
    own = own.clip(max=_NEARLY_CERTAIN)

    is_certain = votes.certain.sum(axis=1) > 0
    shares = (own[is_certain] + 1e-9) * votes.certain[is_certain]
    own[is_certain] = shares / shares.sum(axis=1, keepdims=True)
    matched = SpanBeliefs(votes.spans, own * ~evidence.barred)
    others = tagged[matched.at(tagged.spans).sum(axis=1) == 0]
    return SpanBeliefs.join([matched, SpanBeliefs(others.spans, others.chances * _NEARLY_CERTAIN)])


def _echoed(chances: Floats, words: Ints, rows: Ints) -> Floats:
    """An abbreviation is plainly a span where it is defined, and so it is further on."""
    longest = chances.shape[1]
    factors = np.random.default_rng(0).integers(1 << 62, size=longest + 1)
    keys = (at_ends(words + 1, longest) * factors[1:]).cumsum(axis=1) + rows[:, None] * factors[0]
    _, group, counts = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
    means = (np.bincount(group, chances.ravel() ** _ECHO_POWER) / counts) ** (1 / _ECHO_POWER)
    echoed: Floats = chances + _ECHO * (means[group].reshape(chances.shape) - chances)
    return echoed.astype(np.float32)
