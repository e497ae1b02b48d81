"""A discriminative second opinion on self-trained labels.

Naive Bayes counts words that go together several times over. A ridge regression on its labels
does not, and is best at the long texts of which the encoder reads only a part.
"""

import numpy as np

from regal_core.arrays import Floats
from regal_core.learn.features import Features
from regal_core.learn.linear import LinearScores, spread

_WEIGHT = 0.4
_POOLED_SCALE = 0.3
_NGRAM_EMPHASIS = 0.75
_RIDGE = 3.0
_STEPS = 8
_MAX_CLASSES = 12
"""So few steps of conjugate gradients cannot tell more classes apart."""


def distil(
    teacher: LinearScores, features: Features, labels: Floats, telling: Floats
) -> LinearScores:
    """Blend the teacher with a fit to its `labels`. `telling` is how far each n-gram tells them."""
    if labels.shape[1] > _MAX_CLASSES:
        return teacher
    width, ngrams = features.pooled.shape[1], features.ngrams
    scale = telling**_NGRAM_EMPHASIS
    scale /= np.sqrt((ngrams.data**2 @ scale[ngrams.indices] ** 2) / len(features)) + 1e-9
    scales = np.append(np.full(width, _POOLED_SCALE), scale)[:, None].astype(np.float32)

    def scores_of(weights: Floats) -> LinearScores:
        pooled, by_ngram = np.split(weights * scales, [width])
        return LinearScores(pooled, by_ngram, np.zeros(labels.shape[1], np.float32))

    def back(errors: Floats) -> Floats:
        errors = errors - errors.mean(axis=0)
        pulled: Floats = np.vstack([features.pooled.T @ errors, ngrams.T @ errors]) * scales
        return pulled

    # Every class at once, which scipy's solver cannot do.
    residual = back(labels.astype(np.float32))
    weights, direction = np.zeros_like(residual), residual.copy()
    for _ in range(_STEPS):
        pushed = back(scores_of(direction)(features)) + _RIDGE * direction
        before = (residual**2).sum(axis=0) + 1e-20
        step = before / ((direction * pushed).sum(axis=0) + 1e-20)
        weights, residual = weights + step * direction, residual - step * pushed
        direction = residual + (residual**2).sum(axis=0) / before * direction

    student = scores_of(weights)
    taught, learned = teacher(features), student(features)
    gain = _WEIGHT * spread(taught) / spread(learned)
    return LinearScores(
        (1 - _WEIGHT) * teacher.pooled + gain * student.pooled,
        (1 - _WEIGHT) * teacher.ngrams + gain * student.ngrams,
        (1 - _WEIGHT) * teacher.bias + _WEIGHT * taught.mean(axis=0) - gain * learned.mean(axis=0),
    )
