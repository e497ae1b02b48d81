"""Who voted for what on each document."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse, special

from regal_core.arrays import Floats, Ints, Mask, boundaries, softmax
from regal_core.errors import LimitError
from regal_core.rules.matcher import Matcher
from regal_core.rules.query import Cost, cost_of
from regal_core.rules.rule import Rule

ABSTAIN = -1
MANY_CLASSES = 160
"""With more classes than this, training avoids the steps whose time grows faster than the count."""
PRIOR_PRECISION = 0.8
PRIOR_MATCHES = 8
"""The prior weighs as much as this many annotated matches."""
_ABOUT_BOILERPLATE_BELOW = 0.01


def match_matrix(rules: Sequence[Rule], matcher: Matcher) -> sparse.csc_array:
    """Documents by rules, 1 where the rule matches."""
    return _columns([_rows(rule, matcher) for rule in rules], len(matcher.corpus))


def smoothed_precisions(hits: Floats, seen: Floats) -> Floats:
    return (hits + PRIOR_MATCHES * PRIOR_PRECISION) / (seen + PRIOR_MATCHES)


def reads_content(rules: Sequence[Rule], whole: Matcher, content: Matcher) -> Mask:
    """A match in a signature or a quoted reply is no evidence, unless the rule is about those.

    Programs and functions are too slow to run twice, and read the whole text.
    """
    return np.array(
        [
            cost_of(rule.query) < Cost.MODEL
            and len(_rows(rule, content)) >= _ABOUT_BOILERPLATE_BELOW * len(_rows(rule, whole))
            for rule in rules
        ],
        bool,
    )


def evidence_matrix(
    rules: Sequence[Rule], whole: Matcher, content: Matcher, in_content: Mask
) -> sparse.csc_array:
    chosen = zip(rules, in_content, strict=True)
    rows = [_rows(rule, content if is_inside else whole) for rule, is_inside in chosen]
    return _columns(rows, len(whole.corpus))


def _rows(rule: Rule, matcher: Matcher) -> Ints:
    try:
        return matcher.rows(rule.query)
    except LimitError:
        # A round has screened its rules, but a served model can meet a text that one chokes on.
        return np.empty(0, np.int64)


def _columns(rows: Sequence[Ints], height: int) -> sparse.csc_array:
    matched = np.concatenate([np.empty(0, np.int64), *rows])
    edges = boundaries(np.array([len(found) for found in rows], np.int64))
    ones = np.ones(len(matched), np.float32)
    return sparse.csc_array((ones, matched, edges), shape=(height, len(rows)))


@dataclass(frozen=True)
class LabelMatrix:
    """A sparse column for each accepted rule, and one column of human annotations."""

    matches: sparse.csc_array
    rule_classes: Ints
    human: Ints
    """Each document's annotated class, or ABSTAIN."""
    class_count: int
    names: Sequence[Hashable]
    """What tells each rule's column from one matrix to the next."""
    always: list[int] = field(default_factory=list)
    """The columns of the rules that are always right."""
    against: list[int] = field(default_factory=list)
    """The columns of the rules that vote against their class."""
    is_exclusive: ClassVar[bool] = True
    """Whether a document has exactly one class."""

    @classmethod
    def build(
        cls,
        matcher: Matcher,
        rules: Sequence[Rule],
        annotations: Mapping[int, Any],
        labels: Sequence[str],
    ) -> Self:
        classes = {label: number for number, label in enumerate(labels)}
        matrix = cls(
            match_matrix(rules, matcher),
            np.array([classes[rule.label] for rule in rules], np.int64),
            np.full(len(matcher.corpus), ABSTAIN),
            len(labels),
            rules,
            [number for number, rule in enumerate(rules) if rule.always],
            [number for number, rule in enumerate(rules) if rule.against],
        )
        return matrix._completed(annotations, classes)

    def _completed(self, annotations: Mapping[int, Any], classes: Mapping[str, int]) -> Self:
        self.human[list(annotations)] = [classes[label] for label in annotations.values()]
        if self.class_count == 2:
            # To be against one of two classes is to be for the other.
            self.rule_classes[self.against] ^= 1
            self.against.clear()
        return self

    @cached_property
    def signs(self) -> Floats:
        signs = np.ones(len(self.rule_classes), np.float32)
        signs[self.against] = -1
        return signs

    @cached_property
    def leanings(self) -> Floats:
        """Rules by classes: 1 for, -1 against."""
        own: Floats = np.eye(self.class_count, dtype=np.float32)[self.rule_classes]
        return own * self.signs[:, None]

    @cached_property
    def votes(self) -> Floats:
        """Documents by classes: how many rules voted for each."""
        counts: Floats = self.matches @ self.leanings.clip(min=0)
        return counts

    @cached_property
    def annotated(self) -> Ints:
        return np.flatnonzero(self.human != ABSTAIN)

    @cached_property
    def answers(self) -> Floats:
        """The annotated rows by classes."""
        answers: Floats = np.eye(self.class_count, dtype=np.float32)[self.human[self.annotated]]
        return answers

    @staticmethod
    def probabilities(scores: Floats) -> Floats:
        if scores.shape[1] <= MANY_CLASSES:
            return softmax(scores)
        # `softmax` transposes, which triples the time for rows this long.
        probabilities: Floats = special.softmax(scores, axis=1)
        return probabilities

    @staticmethod
    def slope(probabilities: Floats, pull: Floats) -> Floats:
        """A slope in the probabilities, as one in their scores."""
        pulled = pull * probabilities
        slope: Floats = pulled - probabilities * pulled.sum(axis=1, keepdims=True)
        return slope

    @staticmethod
    def surprise(probabilities: Floats, answers: Floats) -> float:
        return -float(np.log((probabilities * answers).sum(axis=1) + 1e-30).sum(dtype=np.float64))

    @staticmethod
    def doubts(probabilities: Floats) -> Floats:
        second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
        doubts: Floats = second - best
        return doubts

    @staticmethod
    def with_rest(probabilities: Floats) -> Floats:
        """With a last column for having no label, where that is possible."""
        return probabilities

    def sources(self, decided: Mask, is_voted: Mask) -> list[Any]:
        conditions = [self.human != ABSTAIN, ~decided, is_voted]
        return list(np.select(conditions, ["human", "none", "rules"], default="model").tolist())

    def overrule(self, beliefs: Floats) -> Floats:
        """Where rules that are always right match, only their classes remain, bar annotations."""
        if not self.always:
            return beliefs
        matches, leanings = self.matches[:, self.always], self.leanings[self.always]
        named, barred = matches @ (leanings > 0) > 0, matches @ (leanings < 0) > 0
        allowed = (named | ~named.any(axis=1, keepdims=True)) & ~barred
        rows = allowed.any(axis=1) & ~allowed.all(axis=1) & (self.human == ABSTAIN)
        kept, overruled = (beliefs[rows] + 1e-9) * allowed[rows], beliefs.copy()
        overruled[rows] = kept / kept.sum(axis=1, keepdims=True)
        return overruled

    def annotated_precision(self) -> tuple[Floats, Floats]:
        """For each rule, the annotated matches that bear it out, and all annotated matches."""
        matches = self.matches[self.annotated].astype(np.float64)
        seen = matches.sum(axis=0)
        hits = (matches.T @ self.answers)[np.arange(len(seen)), self.rule_classes]
        return np.where(self.signs > 0, hits, seen - hits), seen

    def supporting(self) -> LabelMatrix:
        """Without the rules that vote against."""
        if not self.against:
            return self
        kept = np.flatnonzero(self.signs > 0)
        names = [self.names[number] for number in kept.tolist()]
        return LabelMatrix(
            self.matches[:, kept], self.rule_classes[kept], self.human, self.class_count, names
        )

    def balanced(self) -> LabelMatrix:
        """Drop votes at random until no class has more than the rarest, as the REGAL paper does."""
        totals = self.votes.sum(axis=0)
        chances = totals[totals > 0].min(initial=np.inf) / np.maximum(totals, 1)
        matches = self.matches.copy()
        by_vote = np.repeat(chances[self.rule_classes], np.diff(matches.indptr))
        matches.data *= np.random.default_rng(0).random(matches.nnz) < by_vote
        matches.eliminate_zeros()
        return replace(self, matches=matches)

    def select(self, rows: Ints) -> Self:
        return replace(self, matches=self.matches[rows], human=self.human[rows])

    def to_snorkel(self) -> Ints:
        """The dense form: a class or ABSTAIN in each cell, with the annotations last."""
        dense = np.full((len(self.human), len(self.rule_classes) + 1), ABSTAIN, np.int16)
        rows, columns = self.matches.nonzero()
        dense[rows, columns], dense[:, -1] = self.rule_classes[columns], self.human
        return dense
