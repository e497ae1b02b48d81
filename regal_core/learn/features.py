"""Two views of a document: the encoder's pooled state, and the n-grams of its whole text."""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from regal_core.arrays import Floats, Ints, unit_rows
from regal_core.corpus.index import TokenIndex

_BUCKETS = 1 << 22
_MAX_NGRAMS = 100_000
_PAIR_MIXER = 1_000_003


@dataclass(frozen=True)
class Features:
    pooled: Floats
    ngrams: sparse.csr_array

    def __len__(self) -> int:
        return len(self.pooled)

    def __getitem__(self, rows: Ints) -> Features:
        return Features(self.pooled[rows], self.ngrams[rows])


@dataclass(frozen=True)
class FeatureSpace:
    """What the features take from the training corpus. It needs no labels."""

    centre: Floats
    buckets: Ints
    idf: Floats

    @classmethod
    def fit(cls, index: TokenIndex, vectors: Floats) -> tuple[FeatureSpace, Features]:
        present = _hashed_ngrams(index)
        frequency = np.bincount(present.indices, minlength=_BUCKETS)
        repeated = np.flatnonzero(frequency > 1)
        buckets = np.sort(repeated[np.argsort(-frequency[repeated], kind="stable")[:_MAX_NGRAMS]])
        idf = np.log((1 + len(index)) / (1 + frequency[buckets])) + 1
        space = cls(vectors.mean(axis=0), buckets, idf.astype(np.float32))
        return space, space._features(present, vectors)

    def transform(self, index: TokenIndex, vectors: Floats) -> Features:
        return self._features(_hashed_ngrams(index), vectors)

    def _features(self, present: sparse.csr_array, vectors: Floats) -> Features:
        ngrams = present[:, self.buckets]
        ngrams.data = self.idf[ngrams.indices]
        lengths = np.sqrt(ngrams.power(2).sum(axis=1))
        ngrams.data /= np.repeat(lengths, np.diff(ngrams.indptr))
        return Features(unit_rows(vectors - self.centre), ngrams)


def _hashed_ngrams(index: TokenIndex) -> sparse.csr_array:
    """Which words and word pairs each row has. Hashing lets a saved model read any corpus."""
    hashes = np.array([zlib.crc32(word.encode()) for word in index.words], np.int64)[index.tokens]
    within_row = index.row_of[:-1] == index.row_of[1:]
    pairs = (hashes[:-1] * _PAIR_MIXER + hashes[1:])[within_row]
    # How a text opens says more than the same word does further on.
    opened = np.flatnonzero(index.row_lengths)
    openings = hashes[index.row_starts[opened]] * _PAIR_MIXER
    rows = np.concatenate([index.row_of, index.row_of[:-1][within_row], opened]).astype(np.int64)
    cells = np.sort(rows * _BUCKETS + np.concatenate([hashes, pairs, openings]) % _BUCKETS)
    cells = cells[np.diff(cells, prepend=-1) > 0]
    edges = np.searchsorted(cells, np.arange(len(index) + 1) * _BUCKETS).astype(np.int32)
    columns = (cells % _BUCKETS).astype(np.int32)
    ones = np.ones(len(cells), np.float32)
    return sparse.csr_array((ones, columns, edges), shape=(len(index), _BUCKETS))
