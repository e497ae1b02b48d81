"""What a query can ask of a whole document: its other fields, its meaning, a Python function."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from regal_core.arrays import Floats, Ints, Mask
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.table import as_text
from regal_core.corpus.tokens import Tokenizer
from regal_core.errors import RegalError
from regal_core.labels import find_label
from regal_core.rules.query import Condition, Cost, Phrase

if TYPE_CHECKING:
    from snorkel.labeling import LabelingFunction

    from regal_core.rules.matcher import Matcher

# How alike two texts of one corpus are depends on how narrow its subject is. So unless a query
# says, the bar is set where a small share of the corpus clears it.
_LEAST_LIKENESS = 35
_NEAREST_SHARE = 0.02
_NEAREST_AT_LEAST = 20
CONTAINS = "~"
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class Field(Condition):
    """A document without the field meets no condition on it, and of a list any item can."""

    name: str
    relation: str
    value: str
    cost = Cost.SCAN

    def holds(self, matcher: Matcher, rows: Mask) -> Mask:
        items_by_row = {
            row: [*filter(str.strip, map(as_text, value if isinstance(value, list) else [value]))]
            for row, value in enumerate(self.values(matcher))
            if rows[row]
        }
        distinct_items = list({item for items in items_by_row.values() for item in items})
        matching_items = self._select_matching(distinct_items, matcher.corpus.tokenizer)
        held = np.zeros(len(rows), bool)
        for row, items in items_by_row.items():
            is_match = not matching_items.isdisjoint(items)
            held[row] = bool(items) and not is_match if self.relation == "!=" else is_match
        return held

    def values(self, matcher: Matcher) -> list[Any]:
        @cache
        def key(name: str, keys: tuple[str, ...]) -> str | None:
            return find_label(name, keys)

        def lookup(value: Any, name: str) -> Any:
            if not isinstance(value, Mapping):
                return None
            if found := key(name, tuple(value)):
                return value[found]
            outer, dot, inner = name.partition(".")
            return lookup(value.get(key(outer, tuple(value))), inner) if dot else None

        return matcher.remembered(
            (Field, self.name), lambda: [lookup(row, self.name) for row in matcher.corpus.fields]
        )

    def _select_matching(self, items: list[str], tokenizer: Tokenizer) -> set[str]:
        if self.relation != CONTAINS:
            return {item for item in items if self._meets(item, tokenizer)}
        phrase = Phrase.from_text(self.value, tokenizer)
        if not phrase.words or not items:
            return set()
        index = Corpus(items, tokenizer=tokenizer).index
        return {items[row] for row in index.row_of[phrase.find_starts(index)].tolist()}

    def _meets(self, text: str, tokenizer: Tokenizer) -> bool:
        found, wanted = _comparable(text, tokenizer), _comparable(self.value, tokenizer)
        if type(found) is not type(wanted):
            return False
        if isinstance(found, str) and self.relation in _ORDERINGS:
            # So that a time on a day is neither before nor after that day.
            found = found[: len(str(wanted))] if found[:4].isdecimal() else found
        return (
            _ORDERINGS[self.relation](found, wanted)
            if self.relation in _ORDERINGS
            else found == wanted
        )


def _comparable(text: str, tokenizer: Tokenizer) -> float | str:
    try:
        number = float(text)
    except ValueError:
        number = np.nan
    # Long numbers are identifiers, which a float would blur.
    return number if abs(number) < 1e15 else " ".join(tokenizer.tokenize(text))


@dataclass(frozen=True)
class Like(Condition):
    example: str
    percent: int | None = None
    cost = Cost.MODEL

    def holds(self, matcher: Matcher, rows: Mask) -> Mask:
        return self._scores(matcher) >= self.bar(matcher)

    def bar(self, matcher: Matcher) -> int:
        if self.percent is not None:
            return self.percent
        scores = np.sort(self._scores(matcher))[::-1]
        nearest = max(_NEAREST_AT_LEAST, int(_NEAREST_SHARE * len(scores)))
        return int(np.clip(scores[nearest:].max(initial=0), _LEAST_LIKENESS, 99))

    def _scores(self, matcher: Matcher) -> Floats:
        likeness = matcher.likeness
        if likeness is None:
            raise RegalError("like: needs an encoder. Use the matcher of a Documents.")
        return matcher.remembered(self.example, lambda: 100 * likeness(self.example))


@dataclass(frozen=True)
class Function(Condition):
    """Where a Snorkel LabelingFunction gives one class."""

    function: LabelingFunction = field(repr=False)
    name: str
    vote: int
    cost = Cost.MODEL

    def holds(self, matcher: Matcher, rows: Mask) -> Mask:
        held: Mask = matcher.remembered(self.function, lambda: self._votes(matcher)) == self.vote
        return held

    def _votes(self, matcher: Matcher) -> Ints:
        from types import SimpleNamespace

        corpus = matcher.corpus
        points = zip(corpus.texts, corpus.fields, strict=True)
        return np.array(
            [self.function(SimpleNamespace(**{**row, "text": text})) for text, row in points]
        )
