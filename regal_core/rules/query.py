"""What a query is made of. Queries are values: equal ones match alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar

from regal_core.arrays import Ints, Mask
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.tokens import Tokenizer
from regal_core.rules.spans import Spans

if TYPE_CHECKING:
    from regal_core.rules.matcher import Matcher
    from regal_core.rules.source import Source


class Cost(IntEnum):
    """Dearer parts of a query run last, on the documents that the others leave."""

    INDEX = 0
    SCAN = 1
    GRAMMAR = 2
    MODEL = 3


class Leaf:
    cost: ClassVar[Cost] = Cost.INDEX

    @property
    def sources(self) -> tuple[Source, ...]:
        """The dictionaries and programs that have to travel with it."""
        return ()


class Term(Leaf, ABC):
    """Matches places in a text."""

    @abstractmethod
    def find(self, matcher: Matcher, rows: Mask) -> Spans:
        """The matches in `rows`. Those in other rows may come too."""

    def positions(self, matcher: Matcher, rows: Mask) -> Ints:
        """Where they start, in any order, which is all that a document's vote needs."""
        return self.find(matcher, rows).firsts


class Condition(Leaf, ABC):
    """True or false of a whole document."""

    @abstractmethod
    def holds(self, matcher: Matcher, rows: Mask) -> Mask:
        """A value for every row. Only those for `rows` are used."""


@dataclass(frozen=True)
class Phrase(Term):
    words: tuple[str, ...]
    prefix: bool = False
    word_breaks: tuple[int, ...] = ()
    """As `Tokenizer.find_word_breaks` returns them."""

    @classmethod
    def from_text(cls, text: str, tokenizer: Tokenizer, prefix: bool = False) -> Phrase:
        return cls(tuple(tokenizer.tokenize(text)), prefix, tokenizer.find_word_breaks(text))

    def find(self, matcher: Matcher, rows: Mask) -> Spans:
        return Spans.of_tokens(self.find_starts(matcher.index), len(self.words))

    def find_starts(self, index: TokenIndex) -> Ints:
        return index.find(self.words, prefix=self.prefix, word_breaks=self.word_breaks)


@dataclass(frozen=True)
class AllOf:
    operands: tuple[Query, ...]


@dataclass(frozen=True)
class AnyOf:
    operands: tuple[Query, ...]


@dataclass(frozen=True)
class Not:
    operands: tuple[Query]


@dataclass(frozen=True)
class Opening:
    """The matches that start a text."""

    operands: tuple[Query]


@dataclass(frozen=True)
class Near:
    operands: tuple[Query, Query]
    gap: int | None
    """The most tokens between the two. None allows any number within one sentence."""
    ordered: bool


Query = Term | Condition | AllOf | AnyOf | Not | Opening | Near


def parts(query: Query) -> Iterator[Query]:
    """The query and everything in it."""
    waiting = [query]
    while waiting:
        yield (part := waiting.pop())
        waiting += () if isinstance(part, Leaf) else reversed(part.operands)


def cost_of(query: Query) -> Cost:
    return max(part.cost for part in parts(query) if isinstance(part, Leaf))


def is_plain(query: Query) -> bool:
    """Whether it is only phrases with AND, OR and NOT."""
    return all(isinstance(part, Phrase | AllOf | AnyOf | Not) for part in parts(query))


def sources_of(query: Query) -> list[Source]:
    leaves = (part for part in parts(query) if isinstance(part, Leaf))
    return list(dict.fromkeys(source for leaf in leaves for source in leaf.sources))


def marking_operand(query: AllOf) -> Query | None:
    """The operand whose matches are those of the whole: the first that always has some."""
    sure = (operand for operand in query.operands if _always_marks(operand))
    possible = (operand for operand in query.operands if not isinstance(operand, Not | Condition))
    return next(sure, None) or next(possible, None)


def _always_marks(query: Query) -> bool:
    if isinstance(query, AllOf | AnyOf):
        return (any if isinstance(query, AllOf) else all)(map(_always_marks, query.operands))
    return not isinstance(query, Not | Condition)
