"""Which documents are most worth annotating."""

from collections.abc import Callable

import numpy as np

from regal_core.arrays import Floats, Ints, Mask

_SHORTLIST = 4
"""For each document asked for, this many of the most uncertain are considered."""


def next_documents(
    doubts: Floats, is_open: Mask, count: int, vectors: Callable[[Ints], Floats]
) -> list[int]:
    """Uncertain documents whose unit `vectors` are unlike each other, most uncertain first."""
    open_rows = np.flatnonzero(is_open)
    rows = open_rows[np.argsort(-doubts[open_rows], kind="stable")[: count * _SHORTLIST]]
    if not len(rows):
        return []
    states = vectors(rows)
    # The one that stands for most of the others comes next, as in facility location.
    likeness = np.maximum(states @ states.T, 0) ** 2
    served, chosen = np.zeros(len(rows), np.float32), np.zeros(len(rows), bool)
    for _ in range(min(count, len(rows))):
        pick = np.where(chosen, -1, np.maximum(likeness - served, 0).sum(axis=1)).argmax()
        chosen[pick], served = True, np.maximum(served, likeness[pick])
    return list(rows[chosen].tolist())
