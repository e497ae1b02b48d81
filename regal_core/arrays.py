"""Array types, and helpers for rows of uneven length stored end to end."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Mask = NDArray[np.bool_]


def boundaries(lengths: Ints) -> Ints:
    """Where each row starts, followed by where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The ranges `start … start + length`, joined.

    >>> ranges(np.array([10, 3]), np.array([2, 3])).tolist()
    [10, 11, 3, 4, 5]
    """
    edges = boundaries(lengths)
    joined: Ints = np.repeat(starts - edges[:-1], lengths) + np.arange(edges[-1])
    return joined


def unit_rows(matrix: Floats) -> Floats:
    scaled: Floats = matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-9)
    return scaled


def softmax(scores: Floats) -> Floats:
    # With few classes, numpy reduces far faster along the first axis than along the last.
    by_class = np.ascontiguousarray(scores.T)
    weights = np.exp(by_class - by_class.max(axis=0))
    probabilities: Floats = (weights / weights.sum(axis=0)).T
    return probabilities
