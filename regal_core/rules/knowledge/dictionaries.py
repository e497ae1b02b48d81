"""Terms from a word list or a taxonomy, matched as they are spelled or by their lemmas."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from regal_core.arrays import Ints, Mask
from regal_core.corpus.index import TokenIndex
from regal_core.errors import RuleError
from regal_core.rules.knowledge import wordnet
from regal_core.rules.knowledge.taxonomy import read_taxonomy
from regal_core.rules.knowledge.terms import Terms, longest
from regal_core.rules.query import Cost, Term
from regal_core.rules.source import WORD_LIST, Source
from regal_core.rules.spans import Spans

if TYPE_CHECKING:
    from regal_core.rules.matcher import Matcher


@dataclass(frozen=True)
class Dictionary(Term):
    """Of "battery" and "battery life" at one place, only the longer is a match."""

    source: Source
    concept: str = ""
    """With one, only it and everything narrower."""
    terms: Terms = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", read_terms(self.source, self.concept))

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source,)

    def find(self, matcher: Matcher, rows: Mask) -> Spans:
        return self.entries(matcher, rows)[0]

    def positions(self, matcher: Matcher, rows: Mask) -> Ints:
        return self._occurrences(matcher.index)[0].firsts

    def entries(self, matcher: Matcher, rows: Mask) -> tuple[Spans, Ints]:
        return longest([self._occurrences(matcher.index)])

    def _occurrences(self, index: TokenIndex) -> tuple[Spans, Ints]:
        return self.terms.get_trie(index.tokenizer).find(index, index.vocabulary, index.tokens)


class Inflected(Term):
    """Terms in any of their forms: "battery" finds "batteries"."""

    cost = Cost.GRAMMAR

    @property
    def terms(self) -> Terms:
        raise NotImplementedError

    def find(self, matcher: Matcher, rows: Mask) -> Spans:
        return self.entries(matcher, rows)[0]

    def entries(self, matcher: Matcher, rows: Mask) -> tuple[Spans, Ints]:
        return matcher.grammar.find_inflected(self.terms, rows)


@dataclass(frozen=True)
class Lemma(Inflected):
    spellings: tuple[str, ...]

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.spellings)


@dataclass(frozen=True)
class InflectedDictionary(Inflected):
    dictionary: Dictionary

    @property
    def sources(self) -> tuple[Source, ...]:
        return self.dictionary.sources

    @property
    def terms(self) -> Terms:
        return self.dictionary.terms


@dataclass(frozen=True)
class Synonyms(Inflected):
    sense: wordnet.Sense

    @cached_property
    def terms(self) -> Terms:
        return Terms(wordnet.synonyms(self.sense))


@lru_cache(maxsize=64)
def read_terms(source: Source, concept: str = "") -> Terms:
    if source.format != WORD_LIST:
        terms = read_taxonomy(source).terms(concept)
    elif concept:
        raise RuleError(f'{source.name} is a plain list, so it has no concept "{concept}".')
    else:
        lines = map(str.strip, source.text.split("\n"))
        terms = Terms([line for line in lines if line and line[:2] not in ("#", "# ")])
    if not terms.spellings:
        raise RuleError(f"the dictionary {source.name} has no terms.")
    return terms
