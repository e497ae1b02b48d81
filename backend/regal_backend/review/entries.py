"""The text of a rule box, split into the parts that can be replaced or withdrawn one by one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from regal_backend.review import box
from regal_core.corpus.annotations import Json
from regal_core.corpus.corpus import content_key
from regal_core.errors import RuleError
from regal_core.labels import label_key
from regal_core.rules.library import Library
from regal_core.rules.rule import AGAINST, ARROW, OWN_LABEL, Rule
from regal_core.rules.source import Source


@dataclass(frozen=True)
class InvalidText:
    """Text that cannot be used. The error's line and column count within it."""

    text: str
    label: str
    error: RuleError = field(compare=False)


Subject = Rule | Source | InvalidText
"""What a verdict is about."""


@dataclass(eq=False)
class Entry:
    subject: Subject
    text: str
    """The line that gave the subject. For a dictionary or a program, the whole box."""
    is_retired: bool = False

    @cached_property
    def id(self) -> str:
        """Unique within one annotation, and independent of the dictionaries that a rule uses."""
        match self.subject:
            case Rule() as rule:
                return _hash_text(f"rule {rule.text} {ARROW} {label_key(rule.vote)}")
            case Source():
                return "source"
        return self.line_id

    @property
    def line_id(self) -> str:
        """The `id` that this entry has while its line is invalid."""
        return _hash_text(f"line {self.text}")


def parse_entries(
    text: str, label: str, source: Source | None, labels: Sequence[str], library: Library
) -> list[Entry]:
    """Return one entry for each distinct rule and invalid line of `text`.

    Args:
        text: The content of the rule box.
        label: The picked label, or "".
        source: The result of `box.read_source` for `text`. It gets no entry here.
        labels: The project's labels.
        library: The dictionaries and programs that rules may use.
    """
    lines = [text] if source else [*filter(None, map(str.strip, text.split("\n")))]
    if len(lines) > box.MAX_RULES:
        return [Entry(InvalidText(text, label, box.too_many_rules()), text)]
    entries: dict[Subject, Entry] = {}
    for line in lines:
        subjects: Sequence[Subject]
        try:
            if source:
                subjects = box.source_rules(source, line, label, labels, library)
            else:
                subjects = box.read_line(line, label, labels, library)
        except RuleError as error:
            subjects = [InvalidText(line, label, error)]
        entries |= {subject: Entry(subject, line) for subject in subjects}
    return list(entries.values())


def parse_shown_subjects(data: Json, labels: Sequence[str], library: Library) -> list[Subject]:
    """Return the rules and invalid lines that a card's box holds when the card opens."""
    text, label = data.get("rule", ""), data.get("label", "")
    if data.get("query"):
        with suppress(RuleError):
            rule = Rule.of(data["query"], label or OWN_LABEL, library)
            return [replace(rule, against=text.endswith(f"{ARROW} {AGAINST}{rule.label}"))]
    source = parse_shown_source(data)
    if source and data.get("kind") == "imported":
        return []
    return [entry.subject for entry in parse_entries(text, label, source, labels, library)]


def parse_shown_source(data: Json) -> Source | None:
    return None if data.get("query") else box.read_source(data.get("rule", ""))


def _hash_text(text: str) -> str:
    return content_key(text).hex()[:12]
