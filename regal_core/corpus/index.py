"""Every token of a corpus in one array, with the positions of each word."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regal_core.arrays import Ints, Mask, boundaries, ranges
from regal_core.corpus.tokens import CURRENT_TOKENIZER, Tokenizer, has_space

_ROWS_AT_ONCE = 5000


class TokenIndex:
    """A position is a token's place in the corpus, with the documents laid end to end."""

    def __init__(self, texts: Sequence[str], tokenizer: Tokenizer = CURRENT_TOKENIZER) -> None:
        self._texts = texts
        self.tokenizer = tokenizer
        # Most space-separated chunks repeat, so each distinct one is tokenised once.
        chunk_lists = pc.ascii_split_whitespace(pa.array(texts, pa.large_string()))
        self._chunks = pc.list_flatten(chunk_lists).dictionary_encode()
        chunk_words, sizes = _tokenize_all(self._chunks.dictionary, tokenizer)

        self.vocabulary = pc.unique(chunk_words).sort()
        spelled = pc.index_in(chunk_words, self.vocabulary).to_numpy()
        used = self._chunks.indices.to_numpy()

        self.tokens: Ints = spelled[ranges(boundaries(sizes)[used], sizes[used])]
        self.row_starts: Ints = boundaries(sizes[used])[chunk_lists.offsets.to_numpy()]
        self.row_lengths: Ints = np.diff(self.row_starts)
        self.row_of: Ints = np.repeat(np.arange(len(texts), dtype=np.int32), self.row_lengths)

    def __len__(self) -> int:
        return len(self.row_lengths)

    @cached_property
    def words(self) -> list[str]:
        """Each distinct token, sorted. A token's id is its place here."""
        return list(self.vocabulary.to_pylist())

    def ids_of(self, words: Sequence[str]) -> Ints:
        """The ids of those words that the corpus has."""
        return np.flatnonzero(pc.is_in(self.vocabulary, pa.array(words, pa.large_string())))

    @cached_property
    def offsets(self) -> tuple[Ints, Ints]:
        """Where each token starts and ends, in code points of its own text."""
        distinct = self._chunks.dictionary
        is_word = pc.ascii_is_alnum(distinct).to_numpy(zero_copy_only=False)
        lengths = pc.binary_length(distinct).to_numpy()
        split = [*map(self.tokenizer.find_spans, distinct.filter(~is_word).to_pylist())]
        sizes = np.ones(len(distinct), np.int64)
        sizes[~is_word] = [*map(len, split)]
        within, is_whole = np.zeros((sizes.sum(), 2), np.int32), np.repeat(is_word, sizes)
        within[is_whole, 1] = lengths[is_word]
        within[~is_whole] = np.reshape([span for found in split for span in found], (-1, 2))
        used = self._chunks.indices.to_numpy()
        used = used[lengths[used] > 0]
        blocks = range(0, len(self) or 1, _ROWS_AT_ONCE)
        starts = [_chunk_starts(self._texts[row : row + _ROWS_AT_ONCE]) for row in blocks]
        base = np.repeat(np.concatenate(starts), sizes[used])
        places = ranges(boundaries(sizes)[used], sizes[used])
        return base + within[places, 0], base + within[places, 1]

    @cached_property
    def has_word_break(self) -> Mask:
        """For each position, whether `Tokenizer.find_word_breaks` lists it for its text."""
        has_break = np.zeros(len(self.tokens), bool)
        is_word_part = np.array([*map(self.tokenizer.is_word_part, self.words)], bool)
        if not is_word_part.any():
            return has_break
        is_word_part, (starts, ends) = is_word_part[self.tokens], self.offsets
        is_pair = is_word_part[1:] & is_word_part[:-1] & (np.diff(self.row_of) == 0)
        positions = np.flatnonzero(is_pair & (starts[1:] > ends[:-1])) + 1
        columns = self.row_of[positions], ends[positions - 1], starts[positions]
        gaps = zip(*(column.tolist() for column in columns), strict=True)
        has_break[positions] = [has_space(self._texts[row][start:end]) for row, start, end in gaps]
        return has_break

    @cached_property
    def _postings(self) -> tuple[Ints, Ints]:
        """Positions sorted by word, and where each word's begin."""
        counts = np.bincount(self.tokens, minlength=len(self.words))
        keyed = (self.tokens.astype(np.int64) << 32) | np.arange(len(self.tokens))
        return (np.sort(keyed) & 0xFFFFFFFF).astype(np.int32), boundaries(counts)

    def find(
        self, words: Sequence[str], *, prefix: bool = False, word_breaks: Collection[int] = ()
    ) -> Ints:
        """Return the sorted positions where `words` start, in order and within one document.

        Args:
            words: Folded tokens.
            prefix: Whether the last word only has to begin its token.
            word_breaks: The indices in `words` at which the text may have a word break.
        """
        id_ranges = [
            self._id_range(word, prefix and place == len(words) - 1)
            for place, word in enumerate(words)
        ]
        positions, edges = self._postings
        rarest = int(np.argmin([edges[high] - edges[low] for low, high in id_ranges]))
        low, high = id_ranges[rarest]
        hits = positions[edges[low] : edges[high]]
        rows = self.row_of[hits]
        starts = hits - rarest
        starts = starts[
            (starts >= self.row_starts[rows]) & (starts + len(words) <= self.row_starts[rows + 1])
        ]
        for place, (low, high) in enumerate(id_ranges):
            found = self.tokens[starts + place]
            starts = starts[(found >= low) & (found < high)]
        for index, word in enumerate(words[1:], 1):
            if index not in word_breaks and self.tokenizer.is_word_part(word):
                starts = starts[~self.has_word_break[starts + index]]
        return np.sort(starts)

    def _id_range(self, word: str, prefix: bool) -> tuple[int, int]:
        after = word + ("\U0010ffff" if prefix else "\0")
        return bisect_left(self.words, word), bisect_left(self.words, after)


def _tokenize_all(chunks: pa.Array, tokenizer: Tokenizer) -> tuple[pa.Array, Ints]:
    """The chunks' tokens end to end, and how many each has."""
    is_word = pc.ascii_is_alnum(chunks).to_numpy(zero_copy_only=False)
    split = [tokenizer.tokenize(chunk) for chunk in chunks.filter(~is_word).to_pylist()]
    sizes = np.ones(len(chunks), np.int64)
    sizes[~is_word] = [*map(len, split)]
    pieces = pa.array([word for words in split for word in words], pa.large_string())
    is_whole = np.repeat(is_word, sizes)
    places = np.where(is_whole, is_whole.cumsum(), is_word.sum() + (~is_whole).cumsum()) - 1
    return pa.concat_arrays([pc.ascii_lower(chunks.filter(is_word)), pieces]).take(places), sizes


def _chunk_starts(texts: Sequence[str]) -> Ints:
    codes = np.frombuffer(f" {' '.join(texts)}".encode("utf-32-le"), np.uint32)
    is_space = (codes == ord(" ")) | ((codes >= ord("\t")) & (codes <= ord("\r")))
    starts = np.flatnonzero(is_space[:-1] & ~is_space[1:])
    text_starts = boundaries(np.array([len(text) + 1 for text in texts], np.int64))
    within: Ints = (starts - text_starts[text_starts.searchsorted(starts, "right") - 1]).astype(
        np.int32
    )
    return within
