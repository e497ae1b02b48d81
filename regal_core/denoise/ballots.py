"""The rules' votes in one form for every kind, and what each rule contributes to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import logit

from regal_core.arrays import Floats, Ints, Mask
from regal_core.rules.rule import Rule

_LEAST_WEIGHT = 0.05


@dataclass(frozen=True)
class Ballots:
    """A place is what a rule votes on: a document, or a span."""

    rules: Sequence[Rule]
    matches: sparse.csr_array
    """Places by rules."""
    rows: Ints
    """The document of each place."""
    leanings: Floats
    """Rules by classes: 1 for, -1 against."""
    precisions: Floats
    """As learned."""
    hits: Floats
    seen: Floats
    """For each rule, the annotated matches that bear it out, and all annotated matches."""
    is_exclusive: bool = True
    """Whether a vote for one class is at odds with a vote for another."""

    @cached_property
    def weights(self) -> Floats:
        """In log-odds."""
        weights: Floats = logit(self.precisions.clip(0.01, 0.99))
        return weights

    @cached_property
    def cells(self) -> sparse.coo_array:
        return self.matches.tocoo()

    @cached_property
    def is_shared(self) -> Mask:
        """For each of `cells`: whether another rule votes there too."""
        shared: Mask = np.diff(self.matches.indptr)[self.cells.row] > 1
        return shared

    @cached_property
    def is_contested(self) -> Mask:
        """For each of `cells`: whether a rule that is at odds with it votes there too."""
        pro, con = sparse.csr_array(self.leanings > 0), sparse.csr_array(self.leanings < 0)
        together = (self.matches.T @ self.matches).tocoo()
        one, other = together.row, together.col
        at_odds = (pro[one] * con[other] + con[one] * pro[other]).sum(axis=1) > 0
        if self.is_exclusive:
            is_supporting = pro.sum(axis=1) > 0
            is_disjoint = (pro[one] * pro[other]).sum(axis=1) == 0
            at_odds |= is_supporting[one] & is_supporting[other] & is_disjoint
        odds = sparse.csr_array((at_odds.astype(np.float32), (one, other)), together.shape)
        return _at(self.matches @ odds, self.cells) > 0

    @cached_property
    def is_decisive(self) -> Mask:
        """For each of `cells`: whether the other rules alone would give another outcome."""
        decisive = np.zeros(len(self.cells.row), bool)
        weighted = self.leanings * self.weights.clip(min=_LEAST_WEIGHT)[:, None]
        contested = np.flatnonzero(self.is_contested)
        for part in np.array_split(contested, 1 + len(contested) // 20_000):
            totals = self.matches[self.cells.row[part]] @ weighted
            without = totals - weighted[self.cells.col[part]]
            if self.is_exclusive:
                decisive[part] = _winners(totals) != _winners(without)
            else:
                decisive[part] = ((totals > 1e-6) != (without > 1e-6)).any(axis=1)
        return decisive

    def by_rule(self, chosen: Mask) -> Ints:
        return np.bincount(self.cells.col[chosen], minlength=len(self.rules))

    @property
    def documents_by_rule(self) -> Ints:
        count = max(1, len(self.rules))
        pairs = np.unique(self.rows[self.cells.row].astype(np.int64) * count + self.cells.col)
        return np.bincount(pairs % count, minlength=len(self.rules))

    @property
    def contested_rows(self) -> Ints:
        return np.unique(self.rows[self.cells.row[self.is_contested]])


def _winners(totals: Floats) -> Ints:
    return np.where(totals.max(axis=1) > 1e-6, totals.argmax(axis=1), -1)


def _at(matrix: sparse.csr_array, cells: sparse.coo_array) -> Floats:
    # scipy gives a sparse array, not a dense one, when no cell is asked for.
    return matrix[cells.row, cells.col] if cells.nnz else np.empty(0)
