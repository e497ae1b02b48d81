"""Stretches of a corpus, and the ways to combine them.

A point is a token's position times TOKEN, plus how many characters into the token it lies. Only a
regex starts or ends inside a token. A stretch that ends with a token ends at the next one's point,
so two are adjacent when the end of one is the start of the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regal_core.arrays import Ints, Mask, ranges
from regal_core.corpus.index import TokenIndex
from regal_core.errors import LimitError

TOKEN = 1 << 30
_LEAST_LIMIT = 1_000_000
_MATCHES_A_TOKEN = 4


@dataclass(frozen=True)
class Spans:
    """Distinct, and sorted by start and then end."""

    starts: Ints
    ends: Ints

    @classmethod
    def of_tokens(cls, firsts: Ints, lengths: Ints | int = 1) -> Spans:
        """`firsts` must be sorted."""
        starts = firsts.astype(np.int64) * TOKEN
        return cls(starts, starts + np.multiply(lengths, TOKEN, dtype=np.int64))

    @classmethod
    def union(cls, parts: Sequence[Spans]) -> Spans:
        """The parts need not be in order."""
        starts = np.concatenate([np.empty(0, np.int64), *(part.starts for part in parts)])
        ends = np.concatenate([np.empty(0, np.int64), *(part.ends for part in parts)])
        both = cls(starts, ends)[np.lexsort((ends, starts))]
        return both[(np.diff(both.starts, prepend=-1) | np.diff(both.ends, prepend=-1)) != 0]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Ints | Mask | slice) -> Spans:
        return Spans(self.starts[chosen], self.ends[chosen])

    @property
    def firsts(self) -> Ints:
        return self.starts // TOKEN

    @property
    def afters(self) -> Ints:
        """The position after each one's last token."""
        return -(-self.ends // TOKEN)

    def offsets(self, index: TokenIndex) -> tuple[Ints, Ints]:
        """Starts and ends, in code points of each one's own text."""
        starts, ends = index.offsets
        lasts, cut = self.afters - 1, self.ends % TOKEN
        return (
            starts[self.firsts] + self.starts % TOKEN,
            np.where(cut > 0, starts[lasts] + cut, ends[lasts]),
        )


def spans_at(index: TokenIndex, rows: Ints, starts: Ints, ends: Ints) -> Spans:
    """Code-point ranges as points, in the order given. One that has no token comes out empty."""
    token_starts, token_ends = index.offsets
    in_rows = ranges(index.row_starts[used := np.unique(rows)], index.row_lengths[used])
    if not len(in_rows):
        return Spans(np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64))
    row_keys, keys = index.row_of[in_rows].astype(np.int64) << 32, rows.astype(np.int64) << 32
    first = (row_keys + token_ends[in_rows]).searchsorted(keys + starts, "right")
    last = (row_keys + token_starts[in_rows]).searchsorted(keys + ends) - 1
    has_token = (first <= last) & (starts < ends)
    firsts, lasts = in_rows[first * has_token], in_rows[last * has_token]
    into_last = np.where(ends < token_ends[lasts], ends - token_starts[lasts], TOKEN)
    return Spans(
        (firsts * TOKEN + np.maximum(starts - token_starts[firsts], 0)) * has_token,
        (lasts * TOKEN + into_last) * has_token,
    )


def followers(left: Spans, right: Spans, gap: int, passages: Ints) -> tuple[Ints, Ints]:
    """For each of `left`, the first of `right` that follows closely enough, and how many do.

    Both start in one of the `passages`, and have at most `gap` tokens between them.
    """
    passage_ends = passages[passages.searchsorted(left.firsts, "right")]
    limits = np.minimum(left.afters + gap + 1, passage_ends) * TOKEN
    firsts = right.starts.searchsorted(left.ends)
    return firsts, np.maximum(right.starts.searchsorted(limits) - firsts, 0)


def check_count(matches: int, index: TokenIndex) -> None:
    limit = max(_LEAST_LIMIT, _MATCHES_A_TOKEN * len(index.tokens))
    if matches > limit:
        raise LimitError(f"it has more than {limit:,} matches. Make it narrower.")
