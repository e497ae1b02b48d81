"""Accuracy or F1 of a corpus, with an interval, from a sample of it.

The sample is weighted to have the corpus's mix of sure and unsure documents, which narrows the
interval and undoes a choice of hard ones. The interval is a Bayesian bootstrap.
"""

import numpy as np

from regal_core.arrays import Floats
from regal_core.assess.findings import Figure

_STRATA = (0.05, 0.15, 0.3, 0.55)
"""Quantiles of the score. Most errors are among the least sure."""
_DRAWS = 2000
_TAILS = (0.05, 0.5, 0.95)
_PRIOR_ROWS = 1.0
"""In each stratum, as right as its scores say."""
_UNSEEN_ERRORS = 0.5
"""In all, so that a sample without an error does not promise perfection."""
_LABEL_PRIOR = 0.5
_DRIFT = 0.25
"""The models that are scored are not quite the one served. Their figures differ by about this
share of the results on which they do."""
_SHARED_TRAINING = 1.2
"""Such models train on each other's scored rows, so their errors are not independent, and a
bootstrap is too sure by about this factor in simulated runs."""


class Estimator:
    """A tally is a row's hits, claims given and claims wanted. F1 is hits over their mean."""

    def __init__(self, sample_scores: Floats, corpus_scores: Floats) -> None:
        edges = np.unique(np.quantile(corpus_scores, _STRATA))
        corpus, sample = edges.searchsorted(corpus_scores), edges.searchsorted(sample_scores)
        sizes = np.bincount(corpus, minlength=len(edges) + 1)
        shares = sizes / sizes.sum()
        sureness = np.bincount(corpus, corpus_scores, len(sizes)) / np.maximum(sizes, 1)
        self.unseen_share = float(shares[np.bincount(sample, minlength=len(sizes)) == 0].sum())
        """Of the corpus: the strata from which the sample has nothing."""

        self._random = random = np.random.default_rng(0)
        rows = random.standard_exponential((_DRAWS, len(sample)), np.float32)
        right = random.gamma(_PRIOR_ROWS * sureness + 1e-3, size=(_DRAWS, len(sizes)))
        errors = _PRIOR_ROWS * (1 - sureness) + _UNSEEN_ERRORS * shares
        wrong = random.gamma(errors, size=right.shape)
        scale = shares / (rows @ np.eye(len(sizes))[sample] + right + wrong + 1e-12)
        self._weights = rows * scale[:, sample].astype(np.float32)
        self._right, self._wrong = (right * scale).sum(axis=1), (wrong * scale).sum(axis=1)

    def overall(self, tallies: Floats, instability: float = 0) -> Figure:
        size = max(tallies[:, 1:].mean(), 1 / len(tallies))
        hits, given, wanted = (self._weights @ tallies).T
        imagined = size * (self._right + self._wrong)
        draws = (hits + size * self._right) / ((given + wanted) / 2 + imagined)
        if instability:
            draws += self._random.normal(0, _DRIFT * instability, _DRAWS)
            draws += (_SHARED_TRAINING - 1) * (draws - np.median(draws))
        return _figure(draws, tallies)

    def of_label(self, tallies: Floats) -> Figure:
        hits, given, wanted = (self._weights @ tallies).T
        right, wrong = self._random.gamma(_LABEL_PRIOR, size=(2, _DRAWS)) / len(tallies)
        return _figure((hits + right) / ((given + wanted) / 2 + right + wrong), tallies)


def _figure(draws: Floats, tallies: Floats) -> Figure:
    low, middle, high = np.quantile(draws, _TAILS).clip(0, 1).round(4).tolist()
    is_flawless = 2 * tallies[:, 0].sum() >= tallies[:, 1:].sum()
    return Figure(value=middle, interval=(low, 1 if is_flawless else high))
