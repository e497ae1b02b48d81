"""Every way in which a program's rules fit one passage, given what its built-ins found there."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from regal_core.errors import LimitError
from regal_core.labels import label_key
from regal_core.rules.tal import syntax
from regal_core.rules.tal.syntax import Argument, Clause, Pattern, Piece, Test, Value, Variable

Bindings = dict[str, Value]
Fit = tuple[int, int, Bindings]


class Hits(NamedTuple):
    """Sorted by start."""

    starts: Sequence[int]
    ends: Sequence[int]
    columns: Sequence[Sequence[Value]]


class Window(NamedTuple):
    """A match must start from `first` to `last`, and end by `end`."""

    first: int
    last: int
    end: int

    def admits(self, start: int, end: int) -> bool:
        return self.first <= start <= self.last and end <= self.end


class Solver:
    def __init__(
        self,
        passage: Piece,
        hits_of: Callable[[Any], Hits],
        text_of: Callable[[Piece], str],
        steps: int,
    ) -> None:
        self._passage = passage
        self._anywhere = _inside(*passage)
        self._hits_of = hits_of
        self._text_of = text_of
        self._solved: dict[str, Hits] = {}
        self.steps_left = steps

    def solve(self, name: str, clauses: Sequence[Clause]) -> list[Fit]:
        """The rules that these call must have been solved."""
        fits: list[Fit] = []
        rows: dict[tuple[Any, ...], None] = {}
        for clause in clauses:
            for start, end, found in self._match(clause.body, {}, self._anywhere):
                bound = dict(found)
                for variable, argument in clause.assignments:
                    bound[variable] = _value(argument, bound)
                rows[start, end, *(_value(argument, bound) for argument in clause.head)] = None
                fits.append((start, end, {key: bound.get(key, "") for key in clause.attributes}))
        table: list[Any] = [*zip(*sorted(rows, key=lambda row: row[:2]), strict=True)] or [(), ()]
        self._solved[name] = Hits(table[0], table[1], table[2:])
        return fits

    def _match(self, pattern: Pattern, bound: Bindings, window: Window) -> list[Fit]:
        fits = self._fits(pattern, bound, window)
        self._spend(1 + len(fits))
        return fits

    def _fits(self, pattern: Pattern, bound: Bindings, window: Window) -> list[Fit]:
        match pattern:
            case syntax.Found(finder, arguments):
                return self._look_up(self._hits_of(finder), arguments, bound, window)
            case syntax.Call(predicate, arguments):
                return self._look_up(self._solved[predicate], arguments, bound, window)
            case syntax.Whole() | Variable():
                piece = _value(pattern, bound) if isinstance(pattern, Variable) else self._passage
                fits = isinstance(piece, Piece) and window.admits(*piece)
                return (
                    [(piece.start, piece.end, bound)] if fits and isinstance(piece, Piece) else []
                )
            case syntax.Named(variable, inner):
                return [
                    (start, end, named)
                    for start, end, found in self._match(inner, bound, window)
                    if (named := self._unify([variable], [Piece(start, end)], found)) is not None
                ]
            case syntax.Either(options):
                return [fit for option in options for fit in self._match(option, bound, window)]
            case syntax.Contained(inner, outer):
                return [
                    fit
                    for start, end, found in self._match(outer, bound, self._anywhere)
                    for fit in self._match(inner, found, _clipped(window, start, end))
                ]
            case syntax.Where(inner, test):
                return [
                    (start, end, passed)
                    for start, end, found in self._match(inner, bound, window)
                    for passed in self._test(test, found, Piece(start, end))
                ]
            case syntax.Repeated(inner):
                runs = newest = {fit[:2] for fit in self._match(inner, bound, window)}
                while newest:
                    newest = {
                        (start, fit[1])
                        for start, end in newest
                        for fit in self._match(inner, bound, Window(end, end, window.end))
                    } - runs
                    runs |= newest
                return [(start, end, bound) for start, end in sorted(runs)]
            case syntax.Series():
                return self._series(pattern, bound, window)

    def _series(self, series: syntax.Series, bound: Bindings, window: Window) -> list[Fit]:
        # Each state has its start and end, its variables, and the NOTs since its last match.
        states: list[tuple[int, int, Bindings, tuple[Pattern, ...]]] = [(-1, -1, bound, ())]
        for step in series.steps:
            self._spend(len(states))
            if step.is_negated:
                states = [(*state[:3], (*state[3], step.pattern)) for state in states]
                continue
            longer = list(states) if step.is_optional else []
            for start, end, found, banned in states:
                following = Window(end, end if series.is_strict else window.end, window.end)
                for first, last, more in self._match(
                    step.pattern, found, window if start < 0 else following
                ):
                    if self._is_clear(series, banned, more, end, first):
                        longer.append((first if start < 0 else start, last, more, ()))
            states = longer
        return [
            (start, end, found)
            for start, end, found, banned in states
            if self._is_clear(series, banned, found, end, self._passage.end)
        ]

    def _is_clear(
        self,
        series: syntax.Series,
        banned: Iterable[Pattern],
        bound: Bindings,
        start: int,
        end: int,
    ) -> bool:
        """Whether none is in the gap or, in a strict sequence, right at it."""
        for pattern in banned:
            if series.is_strict and start >= 0:
                fits = self._match(pattern, bound, Window(start, start, self._passage.end))
            else:
                fits = self._match(pattern, bound, _clipped(self._anywhere, start, end))
                fits = [fit for fit in fits if fit[1] == end or not series.is_strict]
            if fits:
                return False
        return True

    def _test(self, test: Test, bound: Bindings, piece: Piece) -> list[Bindings]:
        self._spend(1)
        match test:
            case syntax.Occurs(pattern, is_same_piece=True):
                fits = self._match(pattern, bound, Window(piece.start, piece.start, piece.end))
                return [found for _, end, found in fits if end == piece.end]
            case syntax.Occurs(pattern):
                fits = self._match(pattern, bound, self._anywhere)
                return list({tuple(found.items()): found for _, _, found in fits}.values())
            case syntax.Equal(left, right):
                return [bound] * self._reads_alike(_value(left, bound), _value(right, bound))
            case syntax.Unless(inner):
                return [] if self._test(inner, bound, piece) else [bound]
            case syntax.Some(tests):
                return [found for inner in tests for found in self._test(inner, bound, piece)]
            case syntax.Every(tests):
                passed = [bound]
                for inner in tests:
                    passed = [more for found in passed for more in self._test(inner, found, piece)]
                return passed

    def _look_up(
        self, hits: Hits, arguments: Sequence[Argument], bound: Bindings, window: Window
    ) -> list[Fit]:
        starts, ends, columns = hits
        places = range(bisect_left(starts, window.first), bisect_right(starts, window.last))
        self._spend(len(places))
        return [
            (starts[place], ends[place], found)
            for place in places
            if ends[place] <= window.end
            and (found := self._unify(arguments, (c[place] for c in columns), bound)) is not None
        ]

    def _unify(
        self, arguments: Sequence[Argument], values: Iterable[Value], bound: Bindings
    ) -> Bindings | None:
        for argument, value in zip(arguments, values, strict=False):
            if isinstance(argument, Variable) and argument.name not in bound:
                bound = bound if argument.name == "_" else {**bound, argument.name: value}
            elif not self._reads_alike(_value(argument, bound), value):
                return None
        return bound

    def _reads_alike(self, *values: Value) -> bool:
        texts = (self._text_of(value) if isinstance(value, Piece) else value for value in values)
        return values[0] == values[1] or len({*map(label_key, texts)}) == 1

    def _spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise LimitError(
                "its parts fit the text in too many ways. Use @Sentence, <- in place of <<-, "
                "or narrower parts."
            )


def _value(argument: Argument, bound: Bindings) -> Value:
    return bound.get(argument.name, "") if isinstance(argument, Variable) else argument


def _inside(start: int, end: int) -> Window:
    return Window(start, end - 1, end)


def _clipped(window: Window, start: int, end: int) -> Window:
    return Window(max(window.first, start), min(window.last, end - 1), min(window.end, end))
