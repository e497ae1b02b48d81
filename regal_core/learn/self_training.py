"""Spreading a few soft labels over a whole corpus.

Each pass fits two classifiers to the current labels, a linear discriminant on the pooled states and
naive Bayes on the n-grams, and relabels every document by their blend. The class shares come from
a Gaussian mixture over the blended scores, because keywords say little about how common a class is.
"""

import numpy as np

from regal_core.arrays import Floats, Ints, softmax
from regal_core.denoise.label_matrix import ABSTAIN, MANY_CLASSES
from regal_core.learn.distillation import distil
from regal_core.learn.features import Features
from regal_core.learn.linear import LinearScores, spread

_PASSES = 10
_FREE_PASSES = 3
"""Shares move freely at first, so that a rare class has time to show itself as rare."""
_FIRST_SHRINKAGE = 2.0
_SHRINKAGE = 0.6
_NGRAM_SHARE = 0.35
_MULTILINGUAL_NGRAM_SHARE = 0.6
"""An encoder of this size that is spread over fifty languages knows each of them less well."""
_NGRAM_SMOOTHING = 0.1
_ANCHOR = 0.15
"""The weight of the classifier fitted on the evidence alone, which holds back drift."""
_VOTE_LOG_ODDS = 2.0
_ANNOTATION_WEIGHT = 4
_MIXTURE_STEPS = 5
_EVEN_WITHIN = 0.25
"""Shares whose logarithms spread less than this are taken as even: the estimate is no finer."""
_MAX_SCORE_SPREAD = 2.2
_CONFIDENCE = 0.5
"""The mixture has confirmed its own labels many times over, so its log-odds are too large."""


def spread_labels(
    features: Features, evidence: Floats, human: Ints, least_shares: Floats, is_english: bool
) -> LinearScores:
    """Log-odds for any document. `evidence` holds soft labels, some for every class."""
    states, classes = features.pooled, evidence.shape[1]
    moments = states.T @ states / len(states)
    ridge = np.eye(len(moments), dtype=np.float32) * max(np.trace(moments) / len(moments), 1e-6)

    covered = np.flatnonzero(evidence.any(axis=1))
    weights = np.where(human == ABSTAIN, 1, _ANNOTATION_WEIGHT).astype(np.float32)[:, None]
    even = (evidence * weights)[covered]
    even /= even.sum(axis=0) * classes
    first_moments = (states[covered].T * even.sum(axis=1)) @ states[covered]
    first, offsets = _discriminant(states[covered], even, first_moments + _FIRST_SHRINKAGE * ridge)
    first_scores = states @ first
    anchor = first * (_ANCHOR / spread(first_scores))
    scores = 2 * (first_scores + offsets)

    ngram_share = _NGRAM_SHARE if is_english else _MULTILINGUAL_NGRAM_SHARE
    annotated = np.flatnonzero(human != ABSTAIN)
    for step in range(_PASSES):
        labels = softmax(scores + _VOTE_LOG_ODDS * evidence) + 1e-6
        labels[annotated] = evidence[annotated]
        pooled, _ = _discriminant(states, labels / labels.sum(), moments + _SHRINKAGE * ridge)
        pooled = pooled * ((1 - ngram_share) / spread(states @ pooled)) + anchor
        ngrams = _naive_bayes(features, labels * weights)
        ngram_scores = features.ngrams @ ngrams
        ngram_weight = ngram_share / spread(ngram_scores)
        blend = states @ pooled + ngram_weight * ngram_scores

        if classes <= MANY_CLASSES:
            mixing, bias = _mixture(blend, labels, annotated)
            scores = blend @ mixing + bias
        else:
            # `softmax` reduces by class, and would otherwise transpose these on every call.
            blend = np.asfortranarray(blend)
            mixing, bias = _fit_diagonal_mixture(blend, labels)
            scores = blend * mixing + bias
        if step >= _FREE_PASSES:
            shift = _shift_towards(scores, _held(softmax(scores).mean(axis=0), least_shares))
            scores, bias = scores + shift, bias + shift

    scale = min(_CONFIDENCE, _MAX_SCORE_SPREAD / spread(scores))
    blended = LinearScores(pooled, ngrams * ngram_weight, np.zeros(classes))
    labels = softmax(2 * scale * scores + _VOTE_LOG_ODDS * evidence)
    labels[annotated] = evidence[annotated]
    telling = np.abs(_naive_bayes(features, labels)).mean(axis=1)
    return distil(blended.then(mixing * scale, bias * scale), features, labels, telling)


def _discriminant(points: Floats, weights: Floats, moments: Floats) -> tuple[Floats, Floats]:
    """Log-likelihoods of Gaussians with one covariance, as a matrix and offsets.

    `weights` is points by classes and sums to one. `moments` is the mean of x·xᵀ, plus any ridge.
    """
    shares = weights.sum(axis=0)
    means = weights.T @ points / shares[:, None]
    directions = np.linalg.solve(moments - (means.T * shares) @ means, means.T)
    return directions, -0.5 * (means * directions.T).sum(axis=1)


def _naive_bayes(features: Features, labels: Floats) -> Floats:
    mass = features.ngrams.T @ labels
    shares = (mass.sum(axis=0) + 1e-6) / (mass.sum() + 1e-6 * labels.shape[1])
    log_ratios: Floats = np.log(mass / shares + _NGRAM_SMOOTHING * len(shares))
    log_ratios -= log_ratios.mean(axis=1, keepdims=True)
    return log_ratios


def _mixture(scores: Floats, labels: Floats, annotated: Ints) -> tuple[Floats, Floats]:
    """Fit a Gaussian to each class's scores by EM. Returns the map from scores to log-odds."""
    classes = scores.shape[1]
    centre = scores.mean(axis=0)
    centring = np.eye(classes) - 1 / classes
    points = (scores - centre) @ centring
    moments = points.T @ points / len(points) + 1e-3 * np.eye(classes)
    fixed = labels[annotated]
    for _ in range(_MIXTURE_STEPS):
        weights = labels / labels.sum(dtype=np.float64)
        directions, offsets = _discriminant(points, weights, moments)
        offsets = offsets + np.log(weights.sum(axis=0))
        labels = softmax(points @ directions + offsets) + 1e-6
        labels[annotated] = fixed
    mixing = centring @ directions
    return mixing.astype(np.float32), (offsets - centre @ mixing).astype(np.float32)


def _fit_diagonal_mixture(scores: Floats, labels: Floats) -> tuple[Floats, Floats]:
    """Fit two Gaussians to each column of `scores`: the class's rows, and all rows.

    It takes time linear in the class count, where `_mixture` takes quadratic time.

    Returns:
        The scale and the offset, each of shape (class_count,), that map scores to log-odds.
    """
    sizes = labels.sum(axis=0)
    centres = scores.mean(axis=0)
    gaps = np.einsum("rc,rc->c", labels, scores) / sizes - centres
    scales = gaps.clip(min=0) / (scores.var(axis=0) + 1e-3)
    offsets = np.log(sizes) - scales * (centres + gaps / 2)
    return scales.astype(np.float32), offsets.astype(np.float32)


def _held(shares: Floats, least: Floats) -> Floats:
    shares = _evened(shares)
    is_short = shares < least
    held: Floats = np.where(is_short, least, shares * (1 - least @ is_short) / (shares @ ~is_short))
    return held


def _evened(shares: Floats) -> Floats:
    logs = np.log(shares + 1e-9)
    believed = np.clip(2 * (logs.std() / _EVEN_WITHIN - 1), 0, 1)
    evened: Floats = softmax(logs[None] * believed)[0]
    return evened


def _shift_towards(scores: Floats, shares: Floats) -> Floats:
    """What to add to each class's score for the classes to get these shares."""
    shift = np.zeros(len(shares), np.float32)
    for _ in range(20):
        shift += np.log(shares / (softmax(scores + shift).mean(axis=0) + 1e-9))
    return shift
