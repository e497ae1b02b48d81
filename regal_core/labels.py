"""Label names as people type them."""

import difflib
from collections.abc import Iterable, Sequence
from functools import lru_cache

from regal_core.corpus.tokens import normalise
from regal_core.errors import DataError

PATH = " > "
"""Stands between a label and the narrower one under it."""

MAX_LABELS = 1000

_LISTED = 100
_COMPARED = 5000


def label_key(name: str) -> str:
    return normalise(" ".join(name.replace(">", PATH).split())).removesuffix(".")


def check_label_count(count: int) -> None:
    if count > MAX_LABELS:
        raise DataError(f"There are {count:,} labels, and REGAL learns at most {MAX_LABELS:,}.")


def distinct_labels(names: Iterable[str]) -> list[str]:
    """Each label once, as first spelled."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(label_key(name), name.strip())
    return list(spellings.values())


class LabelIndex:
    """Finds labels by name in constant time."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = set(labels)
        self._by_key: dict[str, str] = {}
        self._by_suffix: dict[str, list[str]] = {}
        for label in labels:
            self._by_key.setdefault(key := label_key(label), label)
            steps = key.split(PATH)
            for depth in range(1, len(steps)):
                self._by_suffix.setdefault(PATH.join(steps[depth:]), []).append(label)

    def find(self, name: str) -> str | None:
        """Return the label that equals `name`, or else the only one whose path ends with it.

        Case and spacing are ignored.
        """
        if name in self._labels:
            return name
        if (key := label_key(name)) in self._by_key:
            return self._by_key[key]
        matches = self._by_suffix.get(key, [])
        return matches[0] if len(matches) == 1 else None


_get_label_index = lru_cache(maxsize=32)(LabelIndex)


def find_label(name: str, labels: Sequence[str]) -> str | None:
    """Return `LabelIndex(labels).find(name)`, reusing the index of a recent call.

    >>> find_label("cat", ["Animal", "Animal > Cat"])
    'Animal > Cat'
    """
    return _get_label_index(tuple(labels)).find(name)


def is_within(label: str, broader: str) -> bool:
    return label == broader or label.startswith(broader + PATH)


def narrowest(labels: Sequence[str]) -> list[str]:
    """Those that have no other under them."""
    broader = {above for label in labels for above in lineage(label)[:-1]}
    return [label for label in labels if label not in broader]


def lineage(label: str) -> list[str]:
    """
    >>> lineage("Animal > Cat")
    ['Animal', 'Animal > Cat']
    """
    steps = label.split(PATH)
    return [PATH.join(steps[: depth + 1]) for depth in range(len(steps))]


def unknown_label(name: str, labels: Sequence[str]) -> str:
    return unknown("label", name, labels)


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """
    >>> unknown("tag", "NUON", ["NOUN", "VERB"])
    'unknown tag "NUON". Did you mean "NOUN"? The choices are: NOUN, VERB.'
    """
    choices = sorted(set(known))
    close = difflib.get_close_matches(name, choices[:_COMPARED], n=1)
    hint = f' Did you mean "{close[0]}"?' if close else ""
    listed = ", ".join(choices[:_LISTED]) + ", …" * (len(choices) > _LISTED)
    ending = f"The choices are: {listed}." if choices else "There are none."
    return f'unknown {what} "{name}".{hint} {ending}'
