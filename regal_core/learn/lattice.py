"""Every span of some passages at once, as an array of first tokens by lengths by classes.

A passage is cut into spans and lone words outside any. A way of cutting it is as likely as the
exponential of the sum of its spans' scores, which makes this a semi-Markov random field.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regal_core.arrays import Floats, Ints, Mask, boundaries, ranges

IMPOSSIBLE = -60.0
_LONGEST_PASSAGE = 120
_HIGHEST_SCORE = 30


@dataclass(frozen=True)
class Passages:
    """Their tokens are laid end to end, and a place is a token's number among those."""

    starts: Ints
    """As positions in the corpus."""
    lengths: Ints

    @classmethod
    def between(cls, edges: Ints) -> Passages:
        """One that is very long is cut into equal parts."""
        lengths = np.diff(edges)
        parts = -(-lengths // _LONGEST_PASSAGE)
        numbers = ranges(np.zeros_like(parts), parts)
        starts = np.repeat(edges[:-1], parts) + np.repeat(lengths, parts) * numbers // np.repeat(
            parts, parts
        )
        return cls(starts, np.diff(starts, append=edges[-1]))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Ints | Mask | slice) -> Passages:
        return Passages(self.starts[chosen], self.lengths[chosen])

    @cached_property
    def positions(self) -> Ints:
        return ranges(self.starts, self.lengths)

    @cached_property
    def room(self) -> Ints:
        """For each place, the most tokens that a span from there can have."""
        return np.repeat(self.starts + self.lengths, self.lengths) - self.positions

    @cached_property
    def filled(self) -> Mask:
        """Passages by steps: where there is a token, if they are set one above another."""
        return np.arange(self.lengths.max()) < self.lengths[:, None]

    def locate(self, firsts: Ints, lengths: Ints, longest: int) -> tuple[Ints, Ints]:
        """Which of some spans, sorted by first token, are in the lattice, and at which places."""
        low = firsts.searchsorted(self.starts)
        counts = firsts.searchsorted(self.starts + self.lengths) - low
        found = ranges(low, counts)
        places = firsts[found] + np.repeat(boundaries(self.lengths)[:-1] - self.starts, counts)
        fits = lengths[found] <= np.minimum(self.room[places], longest)
        return found[fits], places[fits]

    def marginals(self, scores: Floats) -> Floats:
        """The probability of each span. Those that leave their passage must score IMPOSSIBLE."""
        odds = np.exp(scores.clip(IMPOSSIBLE, _HIGHEST_SCORE))
        (count, steps), longest = self.filled.shape, scores.shape[1]
        by_step = np.zeros((steps, longest, count))
        by_step.transpose(2, 0, 1)[self.filled] = np.einsum("plk->pl", odds)
        # Backwards: the weight of all that follows a cut, as a share of that at the cut before.
        ahead, shares = np.ones((longest, count)), np.empty_like(by_step)
        for step in reversed(range(steps)):
            shares[step] = ahead / (1 + (by_step[step] * ahead).sum(axis=0))
            ahead[1:] = shares[step, :-1]
        # Forwards: the chance of a cut before each token.
        cuts = np.zeros((steps + longest, count))
        cuts[0] = 1
        for step in range(steps):
            shares[step] *= cuts[step]
            cuts[step + 1 : step + 1 + longest] += shares[step] * by_step[step]
            cuts[step + 1] += shares[step, 0]
        chances: Floats = (
            shares.transpose(2, 0, 1)[self.filled].astype(np.float32)[:, :, None] * odds
        )
        return chances


def summed(values: Floats, longest: int) -> Floats:
    """For each place and length, the sum of the values from there on."""
    totals = np.concatenate(
        [values[:1] * 0, values, np.zeros((longest, *values.shape[1:]))]
    ).cumsum(0)
    ends = np.arange(len(values))[:, None] + np.arange(1, longest + 1)
    sums: Floats = (totals[ends] - totals[: len(values), None]).astype(np.float32)
    return sums


def at_ends(values: NDArray[Any], longest: int) -> NDArray[Any]:
    """For each place and length, the value at the span's last token."""
    last: NDArray[Any] = values[
        (np.arange(len(values))[:, None] + np.arange(longest)) % len(values)
    ]
    return last
