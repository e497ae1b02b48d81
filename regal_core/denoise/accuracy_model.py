"""Our own RuleDenoiser: each rule's precision and each class's share, estimated by sparse EM.

A rule fires at one rate in its own class and at another outside it. That suits rules that vote
for one class only, and makes a silent rule evidence too, so a class with no rules keeps its share.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from regal_core.arrays import Floats, Mask, softmax
from regal_core.denoise.label_matrix import ABSTAIN, PRIOR_MATCHES, PRIOR_PRECISION, LabelMatrix

_CROWDING = 0.5
_BREADTH = 2.0
_AGREEMENT_MATCHES = 2
"""Agreement between rules is indirect evidence, so all of it weighs no more than this."""
_HALF_TRUSTED_AT = 50
_USUAL_RECALL = 0.35
_EVENING = 0.7
_MIN_SIMILARITY = 0.05
_MAX_STEPS = 100
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Estimates:
    precisions: Floats
    shares: Floats
    posteriors: Floats
    steps: int


class AccuracyModel:
    """A fit starts from the last one's estimates, so one more verdict takes only a few steps."""

    def __init__(self) -> None:
        self._precisions: dict[Hashable, float] = {}
        self._shares: Floats = np.empty(0)

    def weigh(self, matrix: LabelMatrix) -> Floats:
        return self.fit(matrix).posteriors

    def fit(self, matrix: LabelMatrix) -> Estimates:
        classes, owners = matrix.class_count, matrix.rule_classes
        own = np.eye(classes)[owners]
        counts = np.diff(matrix.matches.indptr)
        # All rows without a vote are alike, so the last row stands for them.
        covered = np.flatnonzero(matrix.votes.any(axis=1))
        silent = sparse.csr_array((1, len(owners)), dtype=np.float32)
        fired = sparse.vstack([matrix.matches.tocsr()[covered], silent], format="csr")
        votes, independence = _discounted(fired, own)
        cells = fired.tocoo()

        hits, seen = matrix.annotated_precision()
        answered = np.bincount(matrix.human[matrix.human != ABSTAIN], minlength=classes)
        trust = _AGREEMENT_MATCHES * counts / (counts + _HALF_TRUSTED_AT)
        precisions = np.array([self._precisions.get(n, PRIOR_PRECISION) for n in matrix.names])
        shares = self._shares if len(self._shares) == classes else np.full(classes, 1 / classes)
        has_rules = counts @ own > 0
        coverage = (counts + 0.5) / (len(matrix.human) + 1)
        # Where a class gets more votes than others, or a rule more matches, more of them are wrong.
        mass = np.log(coverage @ own + 1e-9)[owners]
        expected = expit(
            logit(PRIOR_PRECISION)
            - _CROWDING * (mass - np.unique(mass).mean() if len(mass) else mass)
            - _BREADTH * coverage
        )
        is_voted = fired[:-1] @ own > 0
        # Many votes for a class may only mean broad rules, so unconfirmed shares count for little.
        doubt = _EVENING * _HALF_TRUSTED_AT / (_HALF_TRUSTED_AT + answered.sum())
        steps, change = 0, np.inf
        while change > _TOLERANCE and steps < _MAX_STEPS:
            prior = shares + doubt * (1 / classes - shares)
            inside = (coverage * precisions / prior[owners]).clip(max=0.95)
            outside = np.minimum(coverage * (1 - precisions) / (1 - prior[owners]), inside)
            if_silent = np.log((1 - inside) / (1 - outside))
            if_fired = np.log(inside / outside) - if_silent
            # Each vote concerns one class, so dense products would be quadratic in the labels.
            weights = sparse.csr_array((if_fired, owners, np.arange(len(owners) + 1)), own.shape)
            posteriors = softmax(
                (votes @ weights).toarray() + (if_silent * independence) @ own + np.log(prior)
            )
            beliefs = posteriors[cells.row, owners[cells.col]]
            agreement = np.bincount(cells.col, beliefs, len(owners)) / np.maximum(counts, 1)
            updated = (PRIOR_MATCHES * expected + trust * agreement + hits) / (
                PRIOR_MATCHES + trust + seen
            )
            voted = (posteriors[:-1] + 1e-30) * is_voted
            voted /= voted.sum(axis=1, keepdims=True)
            found = _shares(voted.sum(axis=0), has_rules, len(matrix.human))
            found = (_HALF_TRUSTED_AT * found + answered) / (_HALF_TRUSTED_AT + answered.sum())
            change = np.abs(np.append(updated - precisions, found - shares)).max()
            precisions, shares, steps = updated, found, steps + 1

        self._precisions, self._shares = dict(zip(matrix.names, precisions, strict=True)), shares
        by_row = np.tile(posteriors[-1].astype(np.float32), (len(matrix.human), 1))
        by_row[covered] = posteriors[:-1]
        return Estimates(precisions, shares, by_row, steps)


def _shares(covered: Floats, has_rules: Mask, rows: int) -> Floats:
    """Votes cannot tell who the silent rows belong to, so each class's rules get the same recall.

    Classes with no rules share what the usual recall leaves over.
    """
    shares: Floats = (covered + 1) * has_rules / ((covered + 1) @ has_rules + 1e-9)
    if not has_rules.all():
        claimed = min(covered @ has_rules / max(1, rows) / _USUAL_RECALL, has_rules.mean() ** 0.5)
        shares = np.where(has_rules, shares * claimed, (1 - claimed) / np.count_nonzero(~has_rules))
    return shares


def _discounted(fired: sparse.csr_array, own: Floats) -> tuple[sparse.csr_array, Floats]:
    """Rules of one class that mostly fire together share one vote, and one silence."""
    together = (fired.T @ fired).tocoo()
    counts = together.diagonal()
    similarity = together.data**2 / (counts[together.row] * counts[together.col])
    classes = own.argmax(axis=1)
    kept = (classes[together.row] == classes[together.col]) & (similarity >= _MIN_SIMILARITY)
    pairs = (together.row[kept], together.col[kept])
    alike = sparse.csr_array((similarity[kept], pairs), shape=together.shape)
    votes = sparse.csr_array(fired.multiply(fired @ alike))
    votes.data = 1 / votes.data
    return votes, 1 / np.maximum(alike.sum(axis=1), 1)
