"""A class such as "Other", which is whatever the rest are not.

It is no cluster and its name says nothing, so left to itself self-training shares it out.
"""

from collections.abc import Sequence

import numpy as np

from regal_core.arrays import Floats, Ints
from regal_core.learn.catch_all_names import find_catch_alls
from regal_core.learn.cold_start import Neighbours, name_likeness
from regal_core.learn.features import Features

_WEIGHT = 0.5
_FEW = 10
"""A class with fewer labelled documents than this is also found by its name."""
_FEW_SHARE = 0.05
"""And with less than this share of the corpus."""
_NEAR_THE_NAME = 1.5
_SMOOTHING_STEPS = 3
_SUPPORTED = 0.3
"""Of the density that a class's evidence has around itself."""
_MAX_VOTE_RATIO = 0.25
"""A preselected label with more than this share of a typical label's votes is a real class."""


def choose_catch_all(
    labels: Sequence[str], default_labels: Sequence[str], vote_counts: Ints
) -> int | None:
    """Return the index of the catch-all among exclusive `labels`, if they have one.

    A label that is named like one comes first. A preselected label, one of `default_labels`, may
    be merely the commonest real class. It is the catch-all only if rules define the other labels
    and not it, by `vote_counts` of shape (label_count,).
    """
    default_index = next((i for i, label in enumerate(labels) if label in default_labels), None)
    named_indices = find_catch_alls(labels)
    if default_index is None or named_indices:
        return default_index if default_index in named_indices else next(iter(named_indices), None)
    typical_count = np.median(np.delete(vote_counts, default_index))
    return default_index if vote_counts[default_index] < _MAX_VOTE_RATIO * typical_count else None


def seed_catch_all(
    features: Features, soft_labels: Floats, names: Features, neighbours: Neighbours, rest: int
) -> tuple[Floats, float]:
    """Give `rest` the documents far from every other class's evidence. Also returns their share."""
    seeded = soft_labels.copy()
    evidence = seeded[neighbours.rows]
    is_free = evidence.sum(axis=1) == 0
    likeness = name_likeness(features[neighbours.rows], names)
    # A narrow class stands far out of the corpus, and a broad one cannot.
    near = likeness >= np.quantile(likeness, 0.998, axis=0) - _NEAR_THE_NAME
    near &= likeness == likeness.max(axis=1, keepdims=True)
    near[likeness.argmax(axis=0), np.arange(len(names))] = True
    few = min(_FEW, _FEW_SHARE * len(soft_labels))
    needy = (soft_labels.sum(axis=0) < few) & (np.arange(len(names)) != rest)
    evidence += _WEIGHT * (near & needy & (is_free[:, None] | (evidence.sum(axis=0) == 0)))

    density = evidence
    for _ in range(_SMOOTHING_STEPS):
        density = neighbours.nearest @ density
    typical = (density**2).sum(axis=0) / (density.sum(axis=0) + 1e-9)
    support = np.delete(density / (typical + 1e-9), rest, axis=1).max(axis=1)
    is_far = (support < _SUPPORTED) & (evidence.sum(axis=1) == 0)
    # Every class needs some documents.
    is_far[support.argmin()] |= not (is_far.any() or evidence[:, rest].any())
    evidence[is_far, rest] = _WEIGHT
    seeded[neighbours.rows] = evidence
    return seeded, float(np.mean(evidence[:, rest] > evidence.sum(axis=1) / 2))
