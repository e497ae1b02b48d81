"""What the labels' names say, which is all there is before any rule or annotation."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from regal_core.arrays import Floats, Ints, Mask, softmax, unit_rows
from regal_core.learn.features import Features

ENOUGH_EVIDENCE = 100
"""With this many labelled documents in every class, the names would add nothing."""

_FADES_OVER = 50
_SHARE_SEEDED = 0.5
"""Of the documents that a class would have if all classes were as common."""
_MOST_SEEDED = 0.06
"""Of all documents. More would swell a rare class with those of a common one."""
_WEIGHT = 0.5
_BENEFIT_OF_DOUBT = 2
_TRUST_POWER = 2
_NGRAM_WEIGHT = 0.3
_SHARPNESS = 3
_MAX_ROWS = 8000
_NEIGHBOURS = 20
_SMOOTHING_STEPS = 4


@dataclass(frozen=True)
class Neighbours:
    rows: Ints
    nearest: sparse.csr_array

    @classmethod
    def find(cls, features: Features, usable: Mask) -> Neighbours:
        rows = np.flatnonzero(usable)
        rows = rows[:: -(-len(rows) // _MAX_ROWS)]
        states, count = features.pooled[rows], min(_NEIGHBOURS, 1 + len(rows) // 50)
        blocks = np.array_split(states, 1 + len(rows) // 1000)
        nearest = np.concatenate(
            [np.argpartition(-block @ states.T, count - 1, axis=1)[:, :count] for block in blocks]
        )
        links = (
            np.ones(nearest.size, np.float32),
            nearest.ravel(),
            np.arange(len(rows) + 1) * count,
        )
        return cls(rows, sparse.csr_array(links, shape=(len(rows), len(rows))))


def name_likeness(sample: Features, names: Features, prototypes: Floats | None = None) -> Floats:
    """Documents by classes, in standard deviations. `prototypes` replace the names' own states."""
    prototypes = names.pooled - names.pooled.mean(axis=0) if prototypes is None else prototypes
    meaning = sample.pooled @ prototypes.T
    words = (sample.ngrams @ names.ngrams.T).toarray()
    likeness: Floats = (meaning - meaning.mean(axis=0)) / (meaning.std(axis=0) + 1e-6)
    likeness += _NGRAM_WEIGHT * (words - words.mean(axis=0)) / (words.std() + 1e-6)
    return likeness


def seed_from_names(
    features: Features, soft_labels: Floats, names: Features, neighbours: Neighbours
) -> Floats:
    """Add to each class the documents most like its name and least like the other classes.

    A name counts less as its class gains rules and annotations, and less if they disagree with it.
    """
    sample, evidence = features[neighbours.rows], soft_labels[neighbours.rows]
    named = unit_rows(names.pooled - names.pooled.mean(axis=0))

    def belief(prototypes: Floats) -> Floats:
        found = softmax(_SHARPNESS * name_likeness(sample, names, prototypes))
        # A name is one noisy point. Averaging over neighbours moves it to the cluster beside it.
        for _ in range(_SMOOTHING_STEPS):
            found = neighbours.nearest @ found + 1e-12
            found /= found.sum(axis=0)
            found /= found.sum(axis=1, keepdims=True)
        return found

    classes, amounts = len(named), evidence.sum(axis=0)
    agreeing = (evidence * np.eye(classes)[belief(named).argmax(axis=1)]).sum(axis=0)
    agreement = (agreeing + _BENEFIT_OF_DOUBT) / (amounts + _BENEFIT_OF_DOUBT)
    trust = ((agreement - 1 / classes) / (1 - 1 / classes)).clip(min=0)[:, None] ** _TRUST_POWER
    seen = unit_rows(soft_labels.T @ features.pooled)
    beliefs = belief((trust * named + (1 - trust) * seen).astype(np.float32))

    seeded = soft_labels.copy()
    count = max(1, int(len(sample) * min(_SHARE_SEEDED / classes, _MOST_SEEDED)))
    need = np.exp(-soft_labels.sum(axis=0) / _FADES_OVER)
    is_labelled = evidence.sum(axis=1) > 0
    for label in range(classes):
        # Those that are the class's already fill places, or the name would reach ever further.
        is_taken = is_labelled & (evidence[:, label] == 0)
        best = np.lexsort((-beliefs[:, label], is_taken))[:count]
        # Every class needs some documents, even where rules have claimed them all.
        chosen = best[~is_labelled[best]] if soft_labels[:, label].any() else best
        seeded[neighbours.rows[chosen], label] += _WEIGHT * trust[label, 0] * need[label]
    return seeded
