"""A compiled TAL program. A pattern matches pieces of a passage, and a test is true or not."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from regal_core.corpus.passages import Unit
from regal_core.rules.query import Query
from regal_core.rules.source import Source

if TYPE_CHECKING:
    from regal_core.rules.tal.builtins import Finder

LABEL_NAMES = ("Classification", "Label")
MARK_NAMES = ("Span", "Aspect", "Entity", "Answer")
"""A result is the piece that the first of these holds, or else all that its rule matched."""


class Piece(NamedTuple):
    """In the points of `spans`."""

    start: int
    end: int


@dataclass(frozen=True)
class Variable:
    name: str


Value = str | Piece
Argument = str | Variable


@dataclass(frozen=True)
class Found:
    """A built-in, or words in quotes."""

    finder: Finder
    arguments: tuple[Argument, ...] = ()


@dataclass(frozen=True)
class Call:
    predicate: str
    arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class Whole:
    """`@string`: the passage."""


@dataclass(frozen=True)
class Named:
    variable: Variable
    pattern: Pattern


@dataclass(frozen=True)
class Step:
    pattern: Pattern
    is_optional: bool = False
    is_negated: bool = False


@dataclass(frozen=True)
class Series:
    steps: tuple[Step, ...]
    is_strict: bool


@dataclass(frozen=True)
class Repeated:
    pattern: Pattern


@dataclass(frozen=True)
class Either:
    options: tuple[Pattern, ...]


@dataclass(frozen=True)
class Contained:
    inner: Pattern
    outer: Pattern


@dataclass(frozen=True)
class Where:
    pattern: Pattern
    test: Test


@dataclass(frozen=True)
class Occurs:
    pattern: Pattern
    is_same_piece: bool
    """Whether it must match just what the test is about, or may match anywhere in the passage."""


@dataclass(frozen=True)
class Equal:
    left: Argument
    right: Argument


@dataclass(frozen=True)
class Every:
    tests: tuple[Test, ...]


@dataclass(frozen=True)
class Some:
    tests: tuple[Test, ...]


@dataclass(frozen=True)
class Unless:
    test: Test


Pattern = Found | Call | Whole | Variable | Named | Series | Repeated | Either | Contained | Where
Test = Occurs | Equal | Every | Some | Unless


@dataclass(frozen=True)
class Clause:
    """One rule. A predicate may have several."""

    head: tuple[Argument, ...]
    body: Pattern
    assignments: tuple[tuple[str, Argument], ...]

    @property
    def attributes(self) -> list[str]:
        named = [argument.name for argument in self.head if isinstance(argument, Variable)]
        return list(dict.fromkeys([*named, *(name for name, _ in self.assignments)]))


@dataclass(frozen=True, eq=False)
class Predicate:
    source: Source
    clauses: list[Clause]
    calls: list[str]
    finders: list[Finder]


@dataclass(frozen=True)
class Program:
    sources: tuple[Source, ...]
    """Its own text, then all that it uses. Programs with the same are equal."""
    predicates: Mapping[str, Predicate] = field(compare=False, repr=False)
    """Each comes after those it calls."""
    goal: str = field(compare=False)
    unit: Unit = field(compare=False, repr=False)
    passages: Query | None = field(compare=False, repr=False)

    @property
    def gives_labels(self) -> bool:
        clauses = self.predicates[self.goal].clauses
        return any(name in LABEL_NAMES for clause in clauses for name in clause.attributes)
