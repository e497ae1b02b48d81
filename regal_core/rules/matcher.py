"""The one matcher. Training, prediction, search and both languages all go through it."""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from regal_core.arrays import Floats, Ints, Mask, ranges
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.passages import Unit, passage_starts
from regal_core.errors import LimitError, PostponedError
from regal_core.progress import Progress, silent
from regal_core.rules.knowledge.grammar import Grammar
from regal_core.rules.query import (
    AllOf,
    AnyOf,
    Condition,
    Cost,
    Near,
    Not,
    Opening,
    Query,
    Term,
    cost_of,
    marking_operand,
)
from regal_core.rules.spans import Spans, check_count, followers

Likeness = Callable[[str], Floats]
"""How close in meaning each row is to an example, from -1 to 1."""

_RESULTS_KEPT = 5000


class Matcher:
    """Keep one for a corpus: it remembers results. Analyses are cached in `folder`."""

    def __init__(
        self,
        corpus: Corpus,
        folder: Path | None = None,
        likeness: Likeness | None = None,
        progress: Progress = silent,
    ) -> None:
        self.corpus = corpus
        self.folder = folder
        self.likeness = likeness
        self.progress = progress
        self.patience = math.inf
        """The most characters that one query may have parsed. More go into `postponed`."""
        self.postponed: set[str] = set()
        self.passages = cache(lambda unit: passage_starts(corpus, unit))
        self._results: OrderedDict[Hashable, Any] = OrderedDict()

    @property
    def index(self) -> TokenIndex:
        return self.corpus.index

    @cached_property
    def grammar(self) -> Grammar:
        return Grammar(self.corpus, self.folder, self.progress, self._check_patience)

    def rows(self, query: Query) -> Ints:
        """The rows that match, in order. An empty document matches nothing."""
        return self.remembered(query, lambda: np.flatnonzero(self._in_rows(query)))

    def offsets(self, query: Query, rows: Ints | None = None) -> dict[int, list[tuple[int, int]]]:
        """What it matches in each row that matches, in code points of the untouched text."""
        chosen = self.rows(query) if rows is None else np.intersect1d(rows, self.rows(query))
        spans = self.spans(query, self.row_mask(chosen))
        found: dict[int, list[tuple[int, int]]] = {row: [] for row in chosen.tolist()}
        places = zip(*(edges.tolist() for edges in spans.offsets(self.index)), strict=True)
        for row, place in zip(self.index.row_of[spans.firsts].tolist(), places, strict=True):
            found[row].append(place)
        return found

    def all_spans(self, query: Query) -> Spans:
        return self.remembered(
            (Spans, query), lambda: self.spans(query, self.row_mask(self.rows(query)))
        )

    def spans(self, query: Query, rows: Mask) -> Spans:
        """The matches in `rows`."""
        match query:
            case Term():
                found = query.find(self, rows) if rows.any() else Spans.union([])
                return found[rows[self.index.row_of[found.firsts]]]
            case AnyOf(operands):
                alternatives, count = [], 0
                for operand in operands:
                    alternatives.append(self.spans(operand, rows))
                    check_count(count := count + len(alternatives[-1]), self.index)
                return Spans.union(alternatives)
            case AllOf(operands) if marking := marking_operand(query):
                others = AllOf(tuple(operand for operand in operands if operand is not marking))
                if cost_of(marking) == Cost.INDEX:
                    found = self.spans(marking, rows)
                    kept = self._in_rows(others, self.rows_of(found))
                    return found[kept[self.index.row_of[found.firsts]]]
                return self.spans(marking, self._in_rows(others, rows))
            case Opening((operand,)):
                found = self.spans(operand, rows)
                return found[np.isin(found.firsts, self.index.row_starts)]
            case Near():
                return Spans.union([self._covers(*found) for found in self._pairs(query, rows)])
        return Spans.union([])

    def holds(self, query: Query, passages: Ints, wanted: Mask) -> Mask:
        """Which of the `wanted` passages match, each read as if it stood alone."""
        if not wanted.any():
            return wanted
        match query:
            case AllOf(operands):
                for operand in sorted(operands, key=cost_of):
                    wanted = self.holds(operand, passages, wanted)
                return wanted
            case AnyOf(operands):
                unmatched = wanted
                for operand in sorted(operands, key=cost_of):
                    unmatched = unmatched & ~self.holds(operand, passages, unmatched)
                return wanted & ~unmatched
            case Not((operand,)):
                return wanted & ~self.holds(operand, passages, wanted)
        row_of = self.index.row_of
        rows = wanted
        if passages is not self.index.row_starts:
            rows = self.row_mask(row_of[passages[:-1][wanted]])
        held = np.zeros(len(wanted), bool)
        if isinstance(query, Condition):
            held[wanted] = query.holds(self, rows)[row_of[passages[:-1][wanted]]]
        elif isinstance(query, Near):
            # One partner is enough here, so pairs are counted and never listed.
            for left, _, _, counts in self._pairs(query, rows, passages):
                held[self._passage_of(left.firsts[counts > 0], passages)] = True
        else:
            found = (
                query.positions(self, rows)
                if isinstance(query, Term)
                else self.spans(query, rows).firsts
            )
            held[self._passage_of(found, passages)] = True
        return held & wanted

    def texts(self, spans: Spans) -> list[str]:
        rows = self.index.row_of[spans.firsts].tolist()
        starts, ends = (edges.tolist() for edges in spans.offsets(self.index))
        texts = self.corpus.texts
        return [texts[row][start:end] for row, start, end in zip(rows, starts, ends, strict=True)]

    def row_mask(self, rows: Ints) -> Mask:
        mask = np.zeros(len(self.corpus), bool)
        mask[rows] = True
        return mask

    def rows_of(self, spans: Spans) -> Mask:
        return self.row_mask(self.index.row_of[spans.firsts])

    def remembered[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Running into a limit is remembered too, so a bad rule costs its time only once."""
        if key not in self._results:
            try:
                self._results[key] = compute()
            except LimitError as error:
                self._results[key] = LimitError(*error.args)
        self._results.move_to_end(key)
        result: Result = self._results[key]
        if len(self._results) > _RESULTS_KEPT:
            self._results.popitem(last=False)
        if isinstance(result, LimitError):
            raise LimitError(*result.args)
        return result

    def _check_patience(self, unparsed: list[str]) -> None:
        if sum(map(len, unparsed)) > self.patience:
            self.postponed.update(unparsed)
            raise PostponedError("its documents are being parsed, and it will count once they are.")

    def _in_rows(self, query: Query, rows: Mask | None = None) -> Mask:
        wanted = self.corpus.has_text if rows is None else rows & self.corpus.has_text
        return self.holds(query, self.index.row_starts, wanted)

    def _passage_of(self, positions: Ints, passages: Ints) -> Ints:
        if passages is self.index.row_starts:
            return self.index.row_of[positions]
        return passages.searchsorted(positions, "right") - 1

    def _pairs(
        self, near: Near, rows: Mask, passages: Ints | None = None
    ) -> list[tuple[Spans, Spans, Ints, Ints]]:
        """For each order allowed: the earlier spans, the later ones, and `followers` of them."""
        left, right = near.operands
        if cost_of(left) <= cost_of(right):
            earlier = self.spans(left, rows)
            later = self.spans(right, self.rows_of(earlier))
        else:
            later = self.spans(right, rows)
            earlier = self.spans(left, self.rows_of(later))
        if near.gap is None:
            passages = self.passages(Unit.SENTENCE)
        within = self.index.row_starts if passages is None else passages
        gap = len(self.index.tokens) if near.gap is None else near.gap
        orders = [(earlier, later), (later, earlier)][: 1 if near.ordered else 2]
        return [(a, b, *followers(a, b, gap, within)) for a, b in orders]

    def _covers(self, left: Spans, right: Spans, firsts: Ints, counts: Ints) -> Spans:
        check_count(int(counts.sum()), self.index)
        return Spans(np.repeat(left.starts, counts), right.ends[ranges(firsts, counts)])
