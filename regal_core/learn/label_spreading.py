"""Spreading a little evidence for each of several labels over a corpus, each against the rest."""

import numpy as np
from scipy.special import expit

from regal_core.arrays import Floats, Mask
from regal_core.learn.cold_start import name_likeness
from regal_core.learn.features import Features
from regal_core.learn.linear import LinearScores

_PASSES = 2
_SHRINKAGE = 4.5
_NGRAM_SHARE = 0.25
_NGRAM_SMOOTHING = 3.0
_NAME_SEEDS = 0.1
"""Of the documents that a label is expected to have."""
_RIVALRY = 3
"""A document that is more like another label's name is that much less like this one's."""
_NAME_WEIGHT = 0.5
_NAME_FADES_OVER = 0.3
_SELF_WEIGHT = 0.5
_TYPICAL_MATCH = 0.25
"""A quantile of the matches' scores. Wrong matches lie below it."""
_LABELS_A_DOCUMENT = 1.0
_MOST_COMMON = 0.3
_PRIOR_MATCHES = 50
_UNTYPICAL = 1.4
"""Documents with a keyword are the plainer cases, so the count of their likes falls short."""
_PRIOR_ANNOTATIONS = 100
_SHARPNESS = 2.6
"""In log-odds for each standard deviation."""


def spread_each(
    features: Features, evidence: Floats, annotated: Mask, names: Features
) -> LinearScores:
    """Log-odds for any document. `evidence` is documents by labels, and 0 means unknown."""
    states, (count, classes) = features.pooled, evidence.shape
    moments = states.T @ states / count
    ridge = _SHRINKAGE * max(np.trace(moments) / len(moments), 1e-6) * np.eye(len(moments))
    whitening = np.linalg.inv(moments + ridge).astype(np.float32)
    shares = _shares(states, whitening, evidence, annotated)
    likeness = name_likeness(
        features, names, names.pooled - names.pooled.mean(axis=0) * (classes > 2)
    )
    likeness -= _RIVALRY * (likeness.max(axis=1, keepdims=True) - likeness)
    ranks = np.maximum(1, _NAME_SEEDS * shares * count).astype(int)
    is_near = likeness >= -np.sort(-likeness, axis=0)[ranks - 1, np.arange(classes)]
    need = np.exp(-evidence.sum(axis=0) / (_NAME_FADES_OVER * shares * count))
    seeds = np.maximum(evidence, _NAME_WEIGHT * need * is_near * ~annotated[:, None])

    overall = features.ngrams.sum(axis=0)[:, None] / count
    labels = seeds.astype(np.float32)
    for _ in range(_PASSES):
        sizes = labels.sum(axis=0) + 1e-6
        pooled = whitening @ (states.T @ labels / sizes - states.mean(axis=0)[:, None])
        smoothing = _NGRAM_SMOOTHING * features.ngrams.data.mean() if features.ngrams.nnz else 1
        ngrams = np.log((features.ngrams.T @ labels + smoothing) / (overall * sizes + smoothing))
        by_state, by_ngram = states @ pooled, features.ngrams @ ngrams
        weights = [(1 - _NGRAM_SHARE) / _deviation(by_state), _NGRAM_SHARE / _deviation(by_ngram)]
        blend = by_state * weights[0] + by_ngram * weights[1]
        scale = _SHARPNESS / _deviation(blend)
        bias = _bias(blend * scale, shares)
        believed = expit(blend * scale + bias) * ~annotated[:, None]
        labels = np.maximum(seeds, _SELF_WEIGHT * believed * (believed > 0.5)).astype(np.float32)
    parts = (pooled * weights[0] * scale, ngrams * weights[1] * scale, bias)
    return LinearScores(*(part.astype(np.float32) for part in parts))


def _shares(states: Floats, whitening: Floats, evidence: Floats, annotated: Mask) -> Floats:
    """How common each label is, from how many documents look as much like it as its matches do."""
    even = min(_LABELS_A_DOCUMENT / evidence.shape[1], _MOST_COMMON)
    scores = states @ (whitening @ (states.T @ evidence))
    guess = np.full(evidence.shape[1], even)
    for label, own in enumerate(evidence.T):
        if len(rows := np.flatnonzero(own > 0.5)) > 1:
            # Less each match's likeness to itself.
            scores[rows, label] -= own[rows] * ((states[rows] @ whitening) * states[rows]).sum(
                axis=1
            )
            typical = np.quantile(scores[rows, label], _TYPICAL_MATCH)
            alike = _UNTYPICAL * np.mean(scores[:, label] >= typical) / (1 - _TYPICAL_MATCH)
            belief = len(rows) / (len(rows) + _PRIOR_MATCHES)
            guess[label] = max(min(alike, 0.9) ** belief * even ** (1 - belief), own.mean())
    found = evidence[annotated].sum(axis=0) + _PRIOR_ANNOTATIONS * guess
    shares: Floats = found / (np.count_nonzero(annotated) + _PRIOR_ANNOTATIONS)
    return shares


def _deviation(scores: Floats) -> Floats:
    deviation: Floats = scores.std(axis=0) + 1e-6
    return deviation


def _bias(scores: Floats, shares: Floats) -> Floats:
    """What gives each label its share."""
    sample = scores[:: 1 + len(scores) // 10_000]
    bias: Floats = np.log(shares) - sample.mean(axis=0)
    for _ in range(12):
        bias += np.log(shares / (expit(sample + bias.astype(np.float32)).mean(axis=0) + 1e-9))
    return bias
