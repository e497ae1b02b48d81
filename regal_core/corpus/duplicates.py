"""Finding texts that are nearly the same, by MinHash on their words."""

import zlib

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from regal_core.arrays import Ints, boundaries, ranges
from regal_core.corpus.index import TokenIndex

_BANDS = 3
_HASHES_A_BAND = 8
"""Texts that share 90% of their words are found four times in five, and 50% once in a hundred."""
_WORDS_READ = 100


def duplicate_groups(index: TokenIndex) -> Ints:
    """For each row, the first that is nearly the same. Numbers make no difference."""
    rows = np.flatnonzero(index.row_lengths)
    leaders = np.arange(len(index))
    if not len(rows):
        return leaders
    hashes = np.array([zlib.crc32(word.encode()) for word in index.words], np.uint32)
    ignored = np.array([not word[:1].isalpha() for word in index.words], bool)
    lengths = np.minimum(index.row_lengths[rows], _WORDS_READ)
    tokens = index.tokens[ranges(index.row_starts[rows], lengths)]
    starts = boundaries(lengths)[:-1]

    random = np.random.default_rng(0)
    firsts = []
    for _ in range(_BANDS):
        signature = np.zeros(len(rows), np.uint64)
        for factor in random.integers(1 << 31, size=_HASHES_A_BAND, dtype=np.uint32) * 2 + 1:
            # Symbols and numbers come last, so they count only in a text that has no words.
            shuffled = np.where(ignored, hashes | 1 << 31, hashes * factor >> 1)
            signature = signature * np.uint64(1_000_003) + np.minimum.reduceat(
                shuffled[tokens], starts
            )
        _, first, group = np.unique(signature, return_index=True, return_inverse=True)
        firsts.append(first[group])
    links = (np.tile(np.arange(len(rows)), _BANDS), np.concatenate(firsts))
    graph = sparse.coo_array((np.ones(len(links[0]), bool), links), shape=(len(rows), len(rows)))
    groups = connected_components(graph, directed=False)[1]
    leaders[rows] = rows[np.unique(groups, return_index=True)[1]][groups]
    return leaders
