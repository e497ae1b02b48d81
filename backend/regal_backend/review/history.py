"""Which rules a rules project has had, so that deleting their cards does not bring them back."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from regal_core.errors import RuleError
from regal_core.labels import label_key
from regal_core.rules.library import Library
from regal_core.rules.rule import ARROW, Rule, parse_rule
from regal_core.rules.source import Source

JUDGED = "judged "
"""Starts the entry of a rule that was written, imported or given a verdict."""
SUGGESTED = "suggested "
ORIGIN = "origin "
"""Starts the entry for the `data.origin` of a preview, a mistake or a contradiction."""
_DEFINED = "defined "


@dataclass
class History:
    """A set of entries that only grows. The entries are strings, and are stored as they are."""

    entries: set[str] = field(default_factory=set)
    judged: dict[Rule, None] = field(default_factory=dict)
    suggested: dict[Rule, None] = field(default_factory=dict)

    def add_judged(self, item: Rule | Source) -> None:
        self.entries.add(format_entry(item))
        if isinstance(item, Rule):
            self.judged[item] = None

    def add_suggested(self, rule: Rule) -> None:
        self.entries.add(format_entry(rule, SUGGESTED))
        self.suggested[rule] = None

    def add_origin(self, origin: str) -> None:
        self.entries.add(ORIGIN + origin)

    def add_stored(self, entries: Iterable[str], labels: Sequence[str], library: Library) -> None:
        for entry in sorted(set(entries) - self.entries):
            self.entries.add(entry)
            for prefix, rules in ((JUDGED, self.judged), (SUGGESTED, self.suggested)):
                # A rule whose label or dictionary is gone is still recognised by its text.
                with suppress(RuleError):
                    if entry.startswith(prefix):
                        rules[parse_rule(entry.removeprefix(prefix), labels, library)] = None

    def has_judged(self, item: Rule | Source) -> bool:
        return item in self.judged or format_entry(item) in self.entries

    def has_origin(self, origin: str) -> bool:
        return ORIGIN + origin in self.entries


def format_entry(item: Rule | Source, prefix: str = JUDGED) -> str:
    if isinstance(item, Source):
        kind = "program" if item.is_program else "dictionary"
        return f"{_DEFINED}{kind}: {label_key(item.name)}"
    return f"{prefix}{item.text} {ARROW} {item.vote}"
