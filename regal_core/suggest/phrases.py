"""The phrases of the sampled documents, and which wordpieces each is made of."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from regal_core.arrays import Ints, boundaries, ranges
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.tokens import token_spans
from regal_core.encoder.cache import TokenSample
from regal_core.suggest.pruner import MAX_TOKENS, Wording

_NO_TOKEN = -1
_MIN_SAMPLED = 2


@dataclass(frozen=True)
class SamplePhrases:
    tokens: Ints
    """Phrases by places: the id of the word there, or -1 past the end."""
    document_counts: Ints
    pieces: sparse.csr_array
    """Phrases by wordpieces: 1 where the wordpiece is part of an occurrence."""
    matches: sparse.csr_array
    """Phrases by the documents of the whole corpus: 1 where it occurs."""

    @classmethod
    def collect(cls, corpus: Corpus, sample: TokenSample, is_english: bool) -> SamplePhrases:
        index = corpus.index
        positions, word_of_piece = _align(corpus, sample)
        wording = Wording(index, is_english)
        found = [_ngrams(index, positions, size, wording) for size in range(1, MAX_TOKENS + 1)]
        starts = np.concatenate([starts for starts, _ in found])
        spelled = np.concatenate([tokens for _, tokens in found])
        tokens, phrase_of = _distinct_rows(spelled)

        sizes = (spelled != _NO_TOKEN).sum(axis=1)
        words = _ones(
            np.repeat(phrase_of, sizes), ranges(starts, sizes), len(tokens), len(positions)
        )
        pieces = np.arange(len(word_of_piece))
        documents = _ones(phrase_of, index.row_of[positions[starts]], len(tokens), len(index))
        counts = np.diff(documents.indptr)
        kept = np.flatnonzero(counts >= _MIN_SAMPLED)
        by_piece = words[kept] @ _ones(word_of_piece, pieces, len(positions), len(pieces))
        return cls(tokens[kept], counts[kept], by_piece, _occurrences(tokens[kept], index))

    def words(self, phrase: int, index: TokenIndex) -> tuple[str, ...]:
        return tuple(index.words[token] for token in self.tokens[phrase] if token != _NO_TOKEN)


def _align(corpus: Corpus, sample: TokenSample) -> tuple[Ints, Ints]:
    """The corpus positions that the encoder read, and for each wordpiece its place among them."""
    edges = boundaries(sample.lengths)
    piece_positions = []
    for row, first, last in zip(sample.rows, edges[:-1], edges[1:], strict=True):
        word_ends = [end for _, end in token_spans(corpus.texts[row])]
        words = np.searchsorted(word_ends[:-1], sample.offsets[first:last])
        piece_positions.append(corpus.index.row_starts[row] + words)
    return np.unique(np.concatenate(piece_positions), return_inverse=True)


def _ngrams(index: TokenIndex, positions: Ints, size: int, wording: Wording) -> tuple[Ints, Ints]:
    starts = np.arange(len(positions) - size + 1)
    first, last = positions[starts], positions[starts + size - 1]
    starts = starts[(last - first == size - 1) & (index.row_of[first] == index.row_of[last])]
    ngram_positions = positions[starts, None] + np.arange(size)
    tokens = index.tokens[ngram_positions]
    has_word_break = index.has_word_break[ngram_positions[:, 1:]].any(axis=1)
    readable = wording.is_readable(tokens) & ~has_word_break
    padding = ((0, 0), (0, MAX_TOKENS - size))
    return starts[readable], np.pad(tokens[readable], padding, constant_values=_NO_TOKEN)


def _occurrences(phrases: Ints, index: TokenIndex) -> sparse.csr_array:
    """Walks a trie of the phrases from every position of the corpus at once."""
    base, sizes = len(index.words) + 1, (phrases != _NO_TOKEN).sum(axis=1)
    nodes = np.zeros(len(phrases), np.int64)
    starts = np.flatnonzero(np.isin(index.tokens, phrases[:, 0], kind="table"))
    reached = np.zeros(len(starts), np.int64)
    numbers, rows = [], []
    for place in range(MAX_TOKENS):
        keys, nodes = np.unique(nodes * base + phrases[:, place] + 1, return_inverse=True)
        inside = starts + place < index.row_starts[index.row_of[starts] + 1]
        starts, reached = starts[inside], reached[inside]
        if place:
            is_joined = ~index.has_word_break[starts + place]
            starts, reached = starts[is_joined], reached[is_joined]
        wanted = reached * base + index.tokens[starts + place] + 1
        reached = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        found = keys[reached] == wanted
        starts, reached = starts[found], reached[found]
        ending = np.full(len(keys), -1)
        ending[nodes[sizes == place + 1]] = np.flatnonzero(sizes == place + 1)
        is_whole = ending[reached] >= 0
        numbers.append(ending[reached[is_whole]])
        rows.append(index.row_of[starts[is_whole]])
    return _ones(np.concatenate(numbers), np.concatenate(rows), len(phrases), len(index)).sign()


def _distinct_rows(rows: Ints) -> tuple[Ints, Ints]:
    # Ranking one column at a time is many times faster than `np.unique(axis=0)`.
    ranks = np.zeros(len(rows), np.int64)
    for column in rows.T:
        _, first, ranks = np.unique(
            (ranks << 32) + column + 1, return_index=True, return_inverse=True
        )
    return rows[first], ranks


def _ones(rows: Ints, columns: Ints, height: int, width: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), (height, width))
