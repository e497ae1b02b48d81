"""The final classifier: self-trained scores, corrected by what people said.

Annotations count by cross-entropy. A verdict is a noisy report of whether the mean probability of
the rule's label over its matches is above the reviewer's bar. Every correction is penalised, so
with nothing to correct the self-trained scores stand.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit, logit

from regal_core.arrays import Floats, Ints, boundaries
from regal_core.denoise.label_matrix import ABSTAIN, LabelMatrix
from regal_core.learn.features import Features
from regal_core.learn.linear import LinearScores

ACCEPTED_ABOVE = 0.7
"""The precision at which a reviewer accepts a rule, as in the REGAL paper."""

_BAR_BLUR = 0.4
"""In log-odds: how unsure a reviewer is near the bar."""
_SLIPS = 0.05
"""The share of verdicts taken to be mistakes, so that no single one can bend the model far."""
# How far each kind of correction is expected to go: the deviation of its Gaussian prior.
_FEATURE_LEEWAY = 1.7
_BIAS_LEEWAY = 0.3
_SCALE_LEEWAY = 0.15
_RULE_LEEWAY = 0.4
_OBJECTION = 2.0
"""In log-odds: what a vote against is expected to weigh. Self-training spreads only those for."""
_MAX_ITERATIONS = 40
_BENEFIT_OF_DOUBT = 4
"""Annotations against an accepted rule outweigh its verdict once there are more than this."""
_OBJECTED_ABOVE = 0.92
"""Most documents lack any one label, so a vote against claims more than one for."""
_RAISING_STEPS = 25


@dataclass(frozen=True)
class LinearHead:
    pooled: Floats
    ngrams: Floats
    bias: Floats
    rules: Floats
    """Rules by classes: what each adds to the log-odds where it matches."""

    def scores(self, features: Features, matches: sparse.csc_array) -> Floats:
        scores = LinearScores(self.pooled, self.ngrams, self.bias)(features)
        scores += matches @ self.rules
        return scores


def fit_head(
    features: Features, start: LinearScores, matrix: LabelMatrix, rejected: LabelMatrix
) -> LinearHead:
    judged = sparse.hstack([matrix.matches, rejected.matches], format="csr")
    rows = np.flatnonzero((matrix.human != ABSTAIN) | (np.diff(judged.indptr) > 0))
    loss = _Loss(features[rows], start, matrix.select(rows), rejected.select(rows))
    found = optimize.minimize(
        loss,
        np.zeros(loss.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_ITERATIONS, "maxcor": 6, "ftol": 1e-5},
    )
    return loss.head(found.x)


def honour_rules(head: LinearHead, features: Features, matrix: LabelMatrix) -> LinearHead:
    """Raise each accepted rule's own weight until its matches are right as often as was said.

    So a rule that the model disbelieves still labels its matches, and changes nothing else.
    """
    rows = np.flatnonzero(np.bincount(matrix.matches.indices, minlength=len(features)))
    matches, classes = matrix.matches[rows], matrix.rule_classes
    counts, rules = np.diff(matches.indptr), np.arange(len(classes))
    hits, seen = matrix.annotated_precision()
    believed = (hits + _BENEFIT_OF_DOUBT) / (seen + _BENEFIT_OF_DOUBT)
    goals = logit(np.minimum(np.where(matrix.signs > 0, ACCEPTED_ABOVE, _OBJECTED_ABOVE), believed))
    scores = LinearScores(head.pooled, head.ngrams, head.bias)(features)[rows]
    weights = head.rules.copy()
    for _ in range(_RAISING_STEPS):
        probabilities = matrix.probabilities(scores + matches @ weights)
        found = (matches.T @ probabilities)[rules, classes]
        means = (found / np.maximum(counts, 1)).clip(1e-6, 1 - 1e-6)
        short = (counts > 0) * (goals - matrix.signs * logit(means)).clip(0, 1)
        if not (short > 0.02).any():
            break
        weights[rules, classes] += matrix.signs * short
    return replace(head, rules=weights)


def weigh_unmatched_rules(head: LinearHead, features: Features, matrix: LabelMatrix) -> LinearHead:
    """Give each supporting rule with no match the weight that labels a typical document.

    A label that the corpus lacks has low scores, and its rules must still work on new texts.
    """
    rule_indices = np.flatnonzero((np.diff(matrix.matches.indptr) == 0) & (matrix.signs > 0))
    if not len(rule_indices):
        return head
    scores = LinearScores(head.pooled, head.ngrams, head.bias)(features).astype(np.float64)
    log_odds = logit(np.median(matrix.probabilities(scores), axis=0).clip(1e-15, ACCEPTED_ABOVE))
    class_indices, weights = matrix.rule_classes[rule_indices], head.rules.copy()
    weights[rule_indices, class_indices] = logit(ACCEPTED_ABOVE) - log_odds[class_indices]
    return replace(head, rules=weights)


class _Loss:
    """A function of one flat vector of corrections, each in units of its leeway."""

    def __init__(
        self, features: Features, start: LinearScores, matrix: LabelMatrix, rejected: LabelMatrix
    ) -> None:
        self._start = start
        self._start_scores = start(features)
        self._pooled = features.pooled
        self._matrix, self._matches = matrix, matrix.matches
        self._annotated = matrix.annotated
        # Only an annotation can teach about an n-gram, so the others need no weights.
        self._ngram_columns: Ints = np.unique(features.ngrams[self._annotated].indices)
        self._ngrams = features.ngrams[:, self._ngram_columns]

        judged = sparse.hstack([matrix.matches, rejected.matches], format="csc")
        counts = np.diff(judged.indptr)
        self._averages = (judged / np.maximum(counts, 1).astype(np.float32)).T.tocsr()
        self._verdict_classes = np.concatenate([matrix.rule_classes, rejected.rule_classes])
        self._sides = np.concatenate([matrix.signs, rejected.signs])
        sign = np.where(np.arange(len(counts)) < len(matrix.rule_classes), 1, -1)
        self._sharpness = sign * (counts > 0) / np.sqrt(_BAR_BLUR**2 + 1 / np.maximum(counts, 1))

        classes = matrix.class_count
        # With more classes, more of them are close, and the scores that part them are larger.
        leeway = _FEATURE_LEEWAY * classes**0.25
        self._parts = [
            ((self._pooled.shape[1], classes), leeway),
            ((len(self._ngram_columns), classes), leeway),
            ((1, classes), _BIAS_LEEWAY),
            ((len(matrix.rule_classes), 1), _RULE_LEEWAY),
            ((1, 1), _SCALE_LEEWAY),
        ]
        self._edges = boundaries(np.array([rows * columns for (rows, columns), _ in self._parts]))
        self.size = int(self._edges[-1])

    def __call__(self, flat: Floats) -> tuple[float, Floats]:
        pooled, ngrams, bias, rules, scale = self._corrections(flat)
        probabilities = self._matrix.probabilities(
            self._start_scores * (1 + scale)
            + self._pooled @ pooled
            + self._ngrams @ ngrams
            + self._matches @ self._rule_weights(rules)
            + bias
        )
        value, slope = self._verdict_loss(probabilities)
        believed, answers = probabilities[self._annotated], self._matrix.answers
        value += self._matrix.surprise(believed, answers)
        slope[self._annotated] += believed - answers

        slopes = [
            self._pooled.T @ slope,
            self._ngrams.T @ slope,
            slope.sum(axis=0),
            ((self._matches.T @ slope) * self._matrix.leanings).sum(axis=1),
            (self._start_scores * slope).sum(),
        ]
        scaled = [
            np.ravel(part) * leeway for part, (_, leeway) in zip(slopes, self._parts, strict=True)
        ]
        return value + float(flat @ flat) / 2, np.concatenate(scaled) + flat

    def head(self, flat: Floats) -> LinearHead:
        pooled, ngrams, bias, rules, scale = self._corrections(flat)
        start = self._start.then(np.ones(bias.shape[1]) * (1 + scale[0]), bias[0])
        start.ngrams[self._ngram_columns] += ngrams
        return LinearHead(
            start.pooled + pooled, start.ngrams, start.bias, self._rule_weights(rules)
        )

    def _corrections(self, flat: Floats) -> list[Floats]:
        return [
            (part * leeway).astype(np.float32).reshape(shape)
            for part, (shape, leeway) in zip(
                np.split(flat, self._edges[1:-1]), self._parts, strict=True
            )
        ]

    def _rule_weights(self, corrections: Floats) -> Floats:
        leanings = self._matrix.leanings
        weights: Floats = leanings * corrections + _OBJECTION * leanings.clip(max=0)
        return weights

    def _verdict_loss(self, probabilities: Floats) -> tuple[float, Floats]:
        """The negative log-likelihood of the verdicts, and its slope in the scores."""
        verdicts = np.arange(len(self._verdict_classes))
        means = (self._averages @ probabilities)[verdicts, self._verdict_classes]
        means = means.astype(np.float64).clip(1e-6, 1 - 1e-6)
        careful = expit(self._sharpness * (self._sides * logit(means) - logit(ACCEPTED_ABOVE)))
        likelihood = _SLIPS + (1 - 2 * _SLIPS) * careful
        steepness = (1 - 2 * _SLIPS) * careful * (1 - careful) * self._sharpness * self._sides
        pull = np.zeros((len(verdicts), probabilities.shape[1]), np.float32)
        pull[verdicts, self._verdict_classes] = -steepness / (likelihood * means * (1 - means))
        slope = self._matrix.slope(probabilities, self._averages.T @ pull)
        return -float(np.log(likelihood).sum()), slope
