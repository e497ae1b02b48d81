"""Running a program: the matcher finds its parts, and the solver joins them passage by passage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from regal_core.arrays import Mask
from regal_core.labels import label_key
from regal_core.rules.query import Cost, Term
from regal_core.rules.source import Source
from regal_core.rules.spans import TOKEN, Spans, check_count
from regal_core.rules.tal import syntax
from regal_core.rules.tal.solver import Hits, Solver
from regal_core.rules.tal.syntax import LABEL_NAMES, MARK_NAMES, Piece, Program

if TYPE_CHECKING:
    from regal_core.rules.matcher import Matcher
    from regal_core.rules.tal.builtins import Finder

SPARE_STEPS = 500_000
STEPS_A_TOKEN = 50


@dataclass(frozen=True)
class Result:
    piece: Piece
    label: str
    """Empty if the program gave none."""
    attributes: dict[str, str]


@dataclass(frozen=True)
class ProgramTerm(Term):
    """A program's results, or those with one label."""

    program: Program
    label: str = ""
    cost = Cost.MODEL

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.program.sources

    def find(self, matcher: Matcher, rows: Mask) -> Spans:
        return Spans.union([_spans([item.piece for item in self.results(matcher)])])

    def placed_results(
        self, matcher: Matcher
    ) -> Iterator[tuple[int, tuple[int, int], dict[str, str]]]:
        """Each result's row, its code-point offsets, and its attributes."""
        results = self.results(matcher)
        spans = _spans([item.piece for item in results])
        places = zip(*(edges.tolist() for edges in spans.offsets(matcher.index)), strict=True)
        rows = matcher.index.row_of[spans.firsts].tolist()
        return zip(rows, places, (item.attributes for item in results), strict=True)

    def results(self, matcher: Matcher) -> list[Result]:
        found = matcher.remembered(self.program, lambda: _run(self.program, matcher))
        given = {item.label for item in found}
        wanted = {label for label in given if label_key(label) == label_key(self.label)}
        return [item for item in found if item.label in wanted] if self.label else found


def _spans(pieces: list[Piece]) -> Spans:
    return Spans(*np.array(pieces, np.int64).reshape(-1, 2).T)


def _run(program: Program, matcher: Matcher) -> list[Result]:
    needed = {program.goal}
    for name, predicate in reversed(list(program.predicates.items())):
        needed.update(predicate.calls if name in needed else ())
    predicates = {name: item for name, item in program.predicates.items() if name in needed}
    passages, hits = _find_parts(program, predicates, matcher)

    def text_of(piece: Piece) -> str:
        return matcher.texts(_spans([piece]))[0]

    fits, spare = [], SPARE_STEPS
    for start, end in zip(passages.starts.tolist(), passages.ends.tolist(), strict=True):
        # Each passage earns steps as it is reached, so a runaway is stopped early.
        steps = min(spare, SPARE_STEPS) + STEPS_A_TOKEN * ((end - start) // TOKEN + 1)
        solver = Solver(Piece(start, end), lambda finder: hits[id(finder)], text_of, steps)
        for name, predicate in predicates.items():
            found = solver.solve(name, predicate.clauses)
        fits += found
        spare = solver.steps_left
        check_count(len(fits), matcher.index)

    pieces = [*{v for *_, named in fits for v in named.values() if isinstance(v, Piece)}]
    texts = dict(zip(pieces, matcher.texts(_spans(pieces)), strict=True))
    results = {}
    for start, end, named in fits:
        marked = (v for name in MARK_NAMES if isinstance(v := named.get(name), Piece))
        piece = next(marked, Piece(start, end))
        attributes = {k: v if isinstance(v, str) else texts[v] for k, v in named.items() if v}
        label = next((attributes[name] for name in LABEL_NAMES if name in attributes), "")
        results[piece, *attributes.items()] = Result(piece, label, attributes)
    return sorted(results.values(), key=lambda item: item.piece)


def _find_parts(
    program: Program, predicates: dict[str, syntax.Predicate], matcher: Matcher
) -> tuple[Spans, dict[int, Hits]]:
    """The passages that could have a result, and what each built-in finds in them."""
    edges = matcher.passages(program.unit)
    passages = Spans.of_tokens(edges[:-1], np.diff(edges))
    wanted = np.ones(len(passages), bool)
    if program.passages:
        wanted = matcher.holds(program.passages, edges, wanted)
    finders = [finder for predicate in predicates.values() for finder in predicate.finders]
    hits: dict[Finder, Hits] = {}
    has_hit: dict[object, Mask] = {}
    for cost in sorted({finder.cost for finder in finders}):
        chosen, rows = passages[wanted], matcher.rows_of(passages[wanted])
        for finder in dict.fromkeys(finder for finder in finders if finder.cost == cost):
            spans, columns = finder.hits(matcher, rows, chosen) if rows.any() else (chosen, [])
            hits[finder] = Hits(spans.starts.tolist(), spans.ends.tolist(), columns)
            check_count(sum(len(found.starts) for found in hits.values()) // 5, matcher.index)
            has_hit[finder] = np.zeros(len(passages), bool)
            has_hit[finder][edges.searchsorted(spans.firsts, "right") - 1] = True
        for name, predicate in predicates.items():
            options = syntax.Either(tuple(clause.body for clause in predicate.clauses))
            has_hit[name] = _is_possible(options, has_hit, wanted)
        wanted = wanted & has_hit[program.goal]
    # By identity, since hashing a finder on every step would cost more than the step.
    return passages[wanted], {id(finder): hits[finder] for finder in finders}


def _is_possible(
    node: syntax.Pattern | syntax.Test, has_hit: dict[object, Mask], anywhere: Mask
) -> Mask:
    needs: list[syntax.Pattern | syntax.Test] = []
    match node:
        case syntax.Found(known) | syntax.Call(known):
            return has_hit.get(known, anywhere)
        case syntax.Either(options) | syntax.Some(options):
            possible = np.zeros_like(anywhere)
            for option in options:
                possible = possible | _is_possible(option, has_hit, anywhere)
            return possible
        case syntax.Named(pattern=inner) | syntax.Repeated(inner) | syntax.Occurs(inner):
            needs = [inner]
        case syntax.Contained(first, second) | syntax.Where(first, second):
            needs = [first, second]
        case syntax.Every(tests):
            needs = [*tests]
        case syntax.Series(steps):
            needs = [step.pattern for step in steps if not (step.is_optional or step.is_negated)]
    for need in needs:
        anywhere = anywhere & _is_possible(need, has_hit, anywhere)
    return anywhere
