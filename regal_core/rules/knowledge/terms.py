"""Many terms, found together in one pass whose cost hardly depends on how many there are."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regal_core.arrays import Ints, Mask
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.tokens import Tokenizer
from regal_core.rules.spans import Spans, check_count

MAX_TERM_TOKENS = 100


class TermTrie:
    """`tokens` holds an index into `vocabulary` for each position of `term_index`."""

    def __init__(self, term_index: TokenIndex, vocabulary: pa.Array, tokens: Ints) -> None:
        self._vocabulary = vocabulary
        # A word that follows a word break in its term has this added to its id.
        self._break_offset = len(vocabulary) + 1
        self._width = 2 * self._break_offset
        self._has_word_breaks = bool(term_index.has_word_break.any())
        term_starts = term_index.row_starts
        tokens = tokens + self._break_offset * term_index.has_word_break
        # For each depth: the edges as parent × width + word, and the term that each completes.
        self._levels: list[tuple[Ints, Ints]] = []
        lengths = np.diff(term_starts)
        terms = np.flatnonzero((lengths > 0) & (lengths <= MAX_TERM_TOKENS))[::-1]
        nodes = np.zeros(len(terms), np.int64)
        while len(terms):
            words = tokens[term_starts[terms] + len(self._levels)]
            edges, nodes = np.unique(nodes * self._width + words, return_inverse=True)
            is_done = lengths[terms] == len(self._levels) + 1
            completed = np.full(len(edges), -1)
            completed[nodes[is_done]] = terms[is_done]
            self._levels.append((edges, completed))
            terms, nodes = terms[~is_done], nodes[~is_done]

    def find(self, index: TokenIndex, vocabulary: pa.Array, tokens: Ints) -> tuple[Spans, Ints]:
        """Each match in `tokens`, which run beside the index's own, and its term. In no order."""
        found: list[tuple[Ints, Ints, Ints]] = [
            (nothing := np.empty(0, np.int64), nothing, nothing)
        ]
        if self._levels:
            words = _places(vocabulary, self._vocabulary, self._break_offset - 1)
            roots = np.full(self._width, -1, np.int32)
            roots[self._levels[0][0]] = np.arange(len(self._levels[0][0]))
            starts: Ints = np.flatnonzero((roots[words] >= 0)[tokens])
            nodes = roots[words[tokens[starts]]].astype(np.int64)
        for depth, (edges, completed) in enumerate(self._levels):
            if depth:
                has_child = np.zeros(len(self._levels[depth - 1][0]), bool)
                has_child[edges // self._width] = True
                starts, nodes = starts[has_child[nodes]], nodes[has_child[nodes]]
                fits = starts + depth < index.row_starts[index.row_of[starts] + 1]
                starts = starts[fits]
                keys: Ints = nodes[fits] * self._width + words[tokens[starts + depth]]
                has_break = index.has_word_break[starts + depth]
                starts, keys = self._apply_word_breaks(starts, keys, has_break)
                nodes = _places(pa.array(keys), pa.array(edges), -1).astype(np.int64)
                starts, nodes = starts[nodes >= 0], nodes[nodes >= 0]
            terms = completed[nodes]
            hits = np.flatnonzero(terms >= 0)
            found.append((starts[hits], np.full(len(hits), depth + 1), terms[hits]))
            check_count(sum(len(part[0]) for part in found), index)
        firsts, lengths, terms = map(np.concatenate, zip(*found, strict=True))
        return Spans.of_tokens(firsts, lengths), terms

    def _apply_word_breaks(self, starts: Ints, keys: Ints, has_break: Mask) -> tuple[Ints, Ints]:
        """Return the edges to try. A text may omit a term's word break, but not add one."""
        if not self._has_word_breaks:
            return starts[~has_break], keys[~has_break]
        return np.r_[starts[~has_break], starts], np.r_[keys[~has_break], keys + self._break_offset]


def _places(values: pa.Array, among: pa.Array, missing: int) -> Ints:
    places: Ints = pc.index_in(values, among).fill_null(missing).to_numpy()
    return places


class Terms:
    def __init__(self, spellings: Sequence[str], names: Sequence[str] | None = None) -> None:
        """`names` has what each spelling stands for, if that is not itself."""
        self.spellings = spellings
        self.names = names or spellings
        self._tries: dict[Tokenizer, TermTrie] = {}

    def get_trie(self, tokenizer: Tokenizer) -> TermTrie:
        if tokenizer not in self._tries:
            index = TokenIndex(self.spellings, tokenizer)
            self._tries[tokenizer] = TermTrie(index, index.vocabulary, index.tokens)
        return self._tries[tokenizer]


def longest(found: Sequence[tuple[Spans, Ints]]) -> tuple[Spans, Ints]:
    """The matches that lie in no other, in order, each with its term. The first finder wins."""
    starts, ends, terms = map(
        np.concatenate, zip(*((s.starts, s.ends, t) for s, t in found), strict=True)
    )
    order = np.lexsort((-ends, starts))
    order = order[np.diff(np.maximum.accumulate(ends[order]), prepend=-1) > 0]
    return Spans(starts[order], ends[order]), terms[order]
