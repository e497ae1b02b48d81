"""What rules say of places in a text, and how far each rule is to be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from regal_core.arrays import Floats, Ints, Mask, softmax
from regal_core.corpus.index import TokenIndex
from regal_core.denoise.label_matrix import PRIOR_PRECISION
from regal_core.errors import LimitError
from regal_core.labels import is_within
from regal_core.rules.context import Context
from regal_core.rules.matcher import Matcher
from regal_core.rules.rule import Rule
from regal_core.rules.spans import Spans, spans_at

_GUESS_PRECISION = 0.45
_PRIOR_ACCURACY = 0.85
_PRIOR_MATCHES = 4
_POOLED_MATCHES = 20
_MOST_ALTERNATIVES = 6
_EM_STEPS = 10


@dataclass(frozen=True)
class Marked:
    """The spans that people marked, sorted, and the rows that they read."""

    rows: Mask
    spans: Spans
    classes: Mask
    """Spans by classes. A broad label allows several."""

    @classmethod
    def of(
        cls, index: TokenIndex, annotations: Mapping[int, Any], classes: Sequence[str]
    ) -> Marked:
        rows = np.zeros(len(index), bool)
        rows[list(annotations)] = True
        given = [(row, span) for row, spans in annotations.items() for span in spans]
        places = [(row, span["start"], span["end"]) for row, span in given]
        spans = spans_at(index, *np.array(places, np.int64).reshape(-1, 3).T)
        order = np.lexsort((-spans.ends, spans.starts))
        order = order[spans.ends[order] > spans.starts[order]]
        return cls(rows, spans[order], _allowed([given[n][1].get("label") for n in order], classes))


@dataclass(frozen=True)
class RuleWeights:
    trust: Floats
    """In log-odds, beside the usual: that a rule's match is a span at all."""
    say: Floats
    """In log-odds: what its vote adds to its label."""

    @property
    def precisions(self) -> Floats:
        precisions: Floats = expit(self.trust + logit(PRIOR_PRECISION))
        return precisions


@dataclass(frozen=True)
class SpanVotes:
    rules: Sequence[Rule]
    spans: Spans
    """Each place that any of the rules matches."""
    matches: sparse.csr_array
    """Places by rules."""
    own: Mask
    """Rules by classes."""

    @classmethod
    def cast(cls, matcher: Matcher, rules: Sequence[Rule], classes: Sequence[str]) -> SpanVotes:
        found = [_spans(rule, matcher) for rule in rules]
        starts = np.concatenate([np.empty(0, np.int64), *(spans.starts for spans in found)])
        ends = np.concatenate([np.empty(0, np.int64), *(spans.ends for spans in found)])
        order = np.lexsort((ends, starts))
        is_new = (np.diff(starts[order], prepend=-1) | np.diff(ends[order], prepend=-1)) != 0
        voters = np.repeat(np.arange(len(rules)), [len(spans) for spans in found])[order]
        edges = np.append(np.flatnonzero(is_new), len(order))
        cells = np.ones(len(order), np.float32), voters, edges
        matches = sparse.csr_array(cells, shape=(len(edges) - 1, len(rules)))
        own = _allowed([None if rule.is_open else rule.label for rule in rules], classes)
        return cls(rules, Spans(starts, ends)[order[is_new]], matches, own)

    def __getitem__(self, chosen: Mask) -> SpanVotes:
        return SpanVotes(self.rules, self.spans[chosen], self.matches[chosen], self.own)

    @cached_property
    def firsts(self) -> Ints:
        return self.spans.firsts

    @cached_property
    def lengths(self) -> Ints:
        return self.spans.afters - self.firsts

    @cached_property
    def certain(self) -> Mask:
        """Places by classes: where a rule that is always right votes."""
        always = np.array([rule.always for rule in self.rules], bool)
        certain: Mask = self.matches @ (self.own & always[:, None]) > 0
        return certain

    def by_any(self, rules: Sequence[bool]) -> Mask:
        """The places that one of these rules matches."""
        found: Mask = self.matches @ np.array(rules, np.float32) > 0
        return found

    def highest(self, values: Floats) -> Floats:
        """For each place, the highest value among its rules."""
        edges = self.matches.indptr[:-1]
        return (
            np.maximum.reduceat(values[self.matches.indices], edges) if len(edges) else values[:0]
        )

    def preferences(self, say: Floats) -> Floats:
        """Places by classes: in log-odds, how far each is behind the favourite."""
        scores: Floats = self.matches @ (self.own * say[:, None]).astype(np.float32)
        scores -= scores.max(axis=1, keepdims=True)
        return scores

    def annotated_precision(self, index: TokenIndex, marked: Marked) -> tuple[Floats, Floats]:
        """For each rule, its annotated matches within a span of its label, and all annotated."""
        seen, truth = self._truth(index, marked)
        cells = self.matches[seen].tocoo()
        is_right = (truth[seen][cells.row] & self.own[cells.col]).any(axis=1)
        counts = np.bincount(cells.col, minlength=len(self.rules)).astype(float)
        return np.bincount(cells.col, is_right, len(self.rules)).astype(float), counts

    def weigh(self, index: TokenIndex, marked: Marked) -> RuleWeights:
        """Trust comes from annotations. Say also comes from agreement, by EM."""
        seen, truth = self._truth(index, marked)
        is_span = truth.sum(axis=1) > 0
        hits, counts = self.matches.T @ is_span.astype(float), self.matches.T @ seen.astype(float)
        expected = np.where(
            [is_guess(rule) for rule in self.rules], _GUESS_PRECISION, PRIOR_PRECISION
        )
        precision = (hits + _PRIOR_MATCHES * expected) / (counts + _PRIOR_MATCHES)

        # A lone vote agrees with itself, which says nothing.
        telling = is_span | (self.matches @ ~self.own.all(axis=1) * 1.0 > 1)
        matches, truth, is_span = self.matches[telling], truth[telling], is_span[telling]
        barred = np.where(is_span[:, None] & ~truth, -np.inf, 0)
        alternatives = np.clip(self.own.shape[1] - 1, 1, _MOST_ALTERNATIVES)
        # Few rules meet many annotations, so each starts from how the others have done.
        cells = matches[is_span].tocoo()
        own = self.own[cells.col]
        borne_out = (truth[is_span][cells.row] & own).any(axis=1)[~own.all(axis=1)]
        usual = (borne_out.sum() + _POOLED_MATCHES * _PRIOR_ACCURACY) / (
            len(borne_out) + _POOLED_MATCHES
        )
        accuracy = np.full(len(self.rules), usual)
        for _ in range(_EM_STEPS):
            say = np.log(alternatives * accuracy / (1 - accuracy)).clip(min=0.01)
            beliefs = softmax(matches @ (self.own * say[:, None]) + barred)
            right = ((matches.T @ beliefs) * self.own).sum(axis=1) + _PRIOR_MATCHES * usual
            accuracy = right / (matches.sum(axis=0) + _PRIOR_MATCHES)
        return RuleWeights(logit(precision) - logit(PRIOR_PRECISION), say)

    def _truth(self, index: TokenIndex, marked: Marked) -> tuple[Mask, Mask]:
        """Which places are in annotated rows, and the classes of the marked span around each."""
        around = enclosing(self.spans, marked.spans)
        nothing = np.zeros((1, self.own.shape[1]), bool)
        return marked.rows[index.row_of[self.firsts]], np.vstack([marked.classes, nothing])[around]


def is_guess(rule: Rule) -> bool:
    """A context knows neither the words that it marks nor quite where they end."""
    return isinstance(rule.query, Context) and not rule.always


def enclosing(spans: Spans, others: Spans) -> Ints:
    """For each span, one of `others`, sorted by start, that it lies within. Otherwise -1."""
    if not len(others):
        return np.full(len(spans), -1)
    reach = np.maximum.accumulate(others.ends)
    widest = np.maximum.accumulate(np.arange(len(others)) * (others.ends == reach))
    before = others.starts.searchsorted(spans.starts, "right") - 1
    return np.where((before >= 0) & (reach[before] >= spans.ends), widest[before], -1)


def overlapping(spans: Spans, others: Spans) -> Mask:
    """Which of `spans` share anything with one of `others`, sorted by start."""
    reach = np.maximum.accumulate(np.append(-1, others.ends))
    overlaps: Mask = reach[others.starts.searchsorted(spans.ends)] > spans.starts
    return overlaps


def same_places(spans: Spans, others: Spans) -> Ints:
    """For each of the distinct `spans`, its number among the distinct `others`, or -1."""
    starts, ends = np.append(others.starts, spans.starts), np.append(others.ends, spans.ends)
    order = np.lexsort((ends, starts))
    pairs = np.flatnonzero((np.diff(starts[order]) == 0) & (np.diff(ends[order]) == 0))
    found = np.full(len(spans), -1)
    found[order[pairs + 1] - len(others)] = order[pairs]
    return found


def outermost(spans: Spans) -> Mask:
    """Which of the distinct `spans` lie within no other."""
    order = np.lexsort((-spans.ends, spans.starts))
    reach = np.maximum.accumulate(np.append(-1, spans.ends[order]))[:-1]
    is_outer = np.empty(len(spans), bool)
    is_outer[order] = spans.ends[order] > reach
    return is_outer


def apart(starts: Ints, ends: Ints, order: Ints) -> Ints:
    """Going through the spans in that order, those that overlap none already taken. Sorted."""
    edges, places = np.unique(np.concatenate([starts, ends]), return_inverse=True)
    firsts, afters = places[: len(starts)].tolist(), places[len(starts) :].tolist()
    taken, kept = bytearray(len(edges)), []
    for number in order.tolist():
        first, after = firsts[number], afters[number]
        if taken.find(1, first, after) < 0:
            taken[first:after] = b"\1" * (after - first)
            kept.append(number)
    return np.array(sorted(kept, key=firsts.__getitem__), np.int64)


def _allowed(labels: Sequence[str | None], classes: Sequence[str]) -> Mask:
    rows = {
        label: [label is None or is_within(name, label) for name in classes] for label in {*labels}
    }
    return np.array([rows[label] for label in labels], bool).reshape(len(labels), len(classes))


def _spans(rule: Rule, matcher: Matcher) -> Spans:
    try:
        return matcher.all_spans(rule.query)
    except LimitError:
        # A round has screened its rules, but a served model can meet a text that one chokes on.
        return Spans.union([])
