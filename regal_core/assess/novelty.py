"""New documents that resemble none of the earlier ones."""

import numpy as np

from regal_core.arrays import Floats, Ints, Mask, unit_rows
from regal_core.documents import Documents

_MOST_ROWS = {True: 4000, False: 300}
"""Of each side, by whether their vectors are there already."""
_LEAST_EARLIER = 50
_BY_CHANCE = 0.02
"""The share of earlier documents that are as far from all the others."""
_LEAST_NOVEL = 3


def novel_rows(documents: Documents, is_new: Mask, *, are_encoded: bool) -> list[int]:
    """Strangest first, or none if there are no more of them than chance would bring."""
    earlier, new = (np.flatnonzero(documents.distinct & side) for side in (~is_new, is_new))
    if len(earlier) < _LEAST_EARLIER or len(new) < _LEAST_NOVEL:
        return []
    earlier, new = (rows[:: -(-len(rows) // _MOST_ROWS[are_encoded])] for rows in (earlier, new))

    def vectors(rows: Ints) -> Floats:
        # Not centred, as the features are: that would hide how far away a stranger is.
        return unit_rows(documents.cache.vectors(documents.content.select(rows.tolist())))

    known = vectors(earlier)
    among = known[:: 1 + len(known) // 1000] @ known.T
    bar = np.quantile(np.partition(among, -2, axis=1)[:, -2], _BY_CHANCE)
    nearest = (vectors(new) @ known.T).max(axis=1)
    count = np.count_nonzero(nearest < bar)
    if count < _LEAST_NOVEL + 3 * _BY_CHANCE * len(new):
        return []
    return list(new[np.argsort(nearest)[:count]].tolist())
