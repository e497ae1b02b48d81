"""Choosing each row's spans from the tagger's beliefs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regal_core.arrays import Floats, Ints, Mask, ranges
from regal_core.denoise.span_votes import apart, enclosing, same_places
from regal_core.learn.span_evidence import SpanEvidence
from regal_core.learn.tagging import SpanBeliefs

_THRESHOLD = 0.4
"""F1 is highest at about half its own value, and a wrong span is quicker to delete than to add."""


@dataclass(frozen=True)
class DecodedSpans:
    """The spans that a model predicts for a corpus, with what they were chosen from."""

    evidence: SpanEvidence
    beliefs: SpanBeliefs
    coverage: Floats
    """Shape (token_count,): the tagger's probability that each token lies inside a span."""

    @cached_property
    def chosen(self) -> SpanBeliefs:
        """The likely spans that overlap no likelier one, sorted."""
        likely = self.beliefs[self.beliefs.chances.sum(axis=1) > _THRESHOLD]
        order = np.argsort(-likely.chances.sum(axis=1))
        return likely[apart(likely.spans.starts, likely.spans.ends, order)]

    @cached_property
    def chosen_rows(self) -> Ints:
        """The row of each chosen span."""
        return self.evidence.matcher.index.row_of[self.chosen.spans.firsts]

    @cached_property
    def chosen_classes(self) -> Ints:
        """The class index of each chosen span."""
        classes: Ints = self.chosen.chances.argmax(axis=1)
        return classes

    @cached_property
    def vote_indices(self) -> Ints:
        """For each chosen span, the index in `evidence.votes` of the equal match, or -1."""
        return same_places(self.chosen.spans, self.evidence.votes.spans)

    @cached_property
    def voted_classes(self) -> Mask:
        """Shape (chosen_count, class_count): the classes that rules matching each span allow."""
        votes, is_matched = self.evidence.votes, self.vote_indices >= 0
        voted_classes = np.zeros(self.chosen.chances.shape, bool)
        voted_classes[is_matched] = votes.matches[self.vote_indices[is_matched]] @ votes.own > 0
        return voted_classes

    @cached_property
    def confidences(self) -> Floats:
        """For each row, the probability of its least certain decision to keep or drop a span."""
        index, totals = self.evidence.matcher.index, self.beliefs.chances.sum(axis=1)
        by_span = np.where(totals > _THRESHOLD, self.beliefs.chances.max(axis=1), 1 - totals)
        confidences = np.ones(len(index))
        np.minimum.at(confidences, index.row_of[self.beliefs.spans.firsts], by_span)
        return confidences.round(4)

    def find_outside_tokens(self) -> Ints:
        """Return the positions of the tokens that lie in no chosen span."""
        spans = self.chosen.spans
        inside = ranges(spans.firsts, spans.afters - spans.firsts)
        return np.delete(np.arange(len(self.coverage)), inside)

    def find_fully_voted_rows(self) -> Mask:
        """Mark the rows that have spans, each one a match of a rule that allows its label."""
        matcher = self.evidence.matcher
        is_voted = self.voted_classes[np.arange(len(self.chosen_classes)), self.chosen_classes]
        return matcher.row_mask(self.chosen_rows) & ~matcher.row_mask(self.chosen_rows[~is_voted])

    def find_partly_voted_rows(self) -> Mask:
        """Mark the rows in which any chosen span lies within a match."""
        is_voted = enclosing(self.chosen.spans, self.evidence.votes.spans) >= 0
        return self.evidence.matcher.row_mask(self.chosen_rows[is_voted])
