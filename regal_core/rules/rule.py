"""A rule is a query that votes for a label, with somebody's verdict on it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from regal_core.errors import RuleError
from regal_core.labels import find_label, unknown_label
from regal_core.rules.conditions import Function
from regal_core.rules.library import Library
from regal_core.rules.query import Query, sources_of
from regal_core.rules.query_parser import PART, literal, parse_query
from regal_core.rules.source import Source, Stamp

if TYPE_CHECKING:
    from snorkel.labeling import LabelingFunction

ARROW = "=>"
OWN_LABEL = "*"
"""In place of a label: whichever a program gives each result, or for a span, whichever fits."""
AGAINST = "NOT "

_VERDICT = re.compile(r"\s*(reject|always):", re.IGNORECASE)
_MISREAD_IN_A_FILE = re.compile(r"[#|]|(reject|always):", re.IGNORECASE)


@dataclass(frozen=True)
class Rule:
    """Two rules are equal when query, label and side are, however they were typed or judged."""

    query: Query
    label: str
    text: str = field(compare=False)
    accepted: bool = field(default=True, compare=False)
    always: bool = field(default=False, compare=False)
    """The model never overrules it."""
    stamp: Stamp = field(default=Stamp(), compare=False)
    against: bool = False
    """It votes that its matches do not have the label."""

    @classmethod
    def of(
        cls, query: str, label: str, library: Library | None = None, *, accepted: bool = True
    ) -> Rule:
        text = " ".join(query.strip().splitlines())
        text = f"({text})" if _MISREAD_IN_A_FILE.match(text) else text
        return cls(parse_query(query, library), label, text, accepted)

    @property
    def is_open(self) -> bool:
        return self.label == OWN_LABEL

    @property
    def vote(self) -> str:
        return AGAINST * self.against + self.label

    @property
    def sources(self) -> list[Source]:
        return sources_of(self.query)

    @property
    def verdict(self) -> str:
        return ("always" if self.always else "accept") if self.accepted else "reject"

    def __str__(self) -> str:
        prefix = "" if self.verdict == "accept" else f"{self.verdict}: "
        return f"{prefix}{self.text} {ARROW} {self.vote}"


def parse_rule(
    line: str, labels: Sequence[str] | None = None, library: Library | None = None
) -> Rule:
    """Parse `query => label`. Given `labels`, the label has to be one of them.

    >>> print(parse_rule("reject: night => sports", ["Sports", "World"]))
    reject: night => Sports
    """
    query, arrow, written = line.rpartition(ARROW)
    for known in labels or ():
        if ARROW in known and line.rstrip().endswith(f"{ARROW} {known}"):
            query, arrow, written = line.rstrip()[: -len(f"{ARROW} {known}")], ARROW, known
    name = written.strip()
    if not arrow or not name:
        raise RuleError(
            f"the label is missing. Write a rule as: keyword {ARROW} label", len(line.rstrip()) + 1
        )
    label_column = len(line) - len(written.lstrip()) + 1
    if against := name.startswith(AGAINST) and name not in (labels or ()):
        name = name.removeprefix(AGAINST).strip()
        label_column = len(line.rstrip()) - len(name) + 1
    if " # " in name and name not in (labels or ()):
        raise RuleError("a comment must have a line of its own.", line.rindex(" # ") + 2)
    prefix = _VERDICT.match(query)
    verdict = prefix[1].lower() if prefix else ""
    # Blanking the prefix keeps the columns of errors right.
    blanked = " " * prefix.end() + query[prefix.end() :] if prefix else query
    rule = Rule.of(blanked, name, library, accepted=verdict != "reject")
    label = name if labels is None or rule.is_open else find_label(name, labels)
    if label is None:
        raise RuleError(unknown_label(name, labels or ()), label_column)
    return replace(rule, label=label, always=verdict == "always", against=against)


def program_query(source: Source, label: str = "") -> str:
    return f"program:{literal(source.name + (PART + label if label else ''))}"


def function_rules(functions: Iterable[LabelingFunction], labels: Sequence[str]) -> list[Rule]:
    """Snorkel's functions as rules. Each gets a row with `.text`, and gives a place in `labels`."""
    return [
        Rule(Function(function, function.name, vote), label, f"function:{literal(name)}")
        for function in functions
        for vote, label in enumerate(labels)
        if (name := f"{function.name}{PART}{vote}")
    ]


def standing_verdicts(rules: Iterable[Rule]) -> dict[Rule, list[Rule]]:
    """For each rule, every person's latest verdict, oldest first. `rules` are in order of time."""
    by_person: dict[Rule, dict[str, Rule]] = defaultdict(dict)
    for rule in rules:
        by_person[rule].pop(rule.stamp.author, None)
        by_person[rule][rule.stamp.author] = rule
    return {rule: list(verdicts.values()) for rule, verdicts in by_person.items()}


def prevailing(verdicts: Sequence[Rule]) -> Rule:
    """The latest verdict on the side that more people take, or the latest of all in a tie."""
    lead = sum(1 if rule.accepted else -1 for rule in verdicts)
    return next(rule for rule in reversed(verdicts) if lead == 0 or rule.accepted == (lead > 0))


def settle(rules: Iterable[Rule]) -> list[Rule]:
    """Each rule once, with its prevailing verdict, in an order that does not depend on time."""
    return sorted(map(prevailing, standing_verdicts(rules).values()), key=str)


def disputes(rules: Iterable[Rule]) -> dict[Rule, str]:
    """Who took which side, for each rule that people disagree about."""
    found = {}
    for rule, verdicts in standing_verdicts(rules).items():
        accepting, rejecting = (
            ", ".join(v.stamp.author or "the seeds" for v in verdicts if v.accepted is side)
            for side in (True, False)
        )
        if accepting and rejecting:
            outcome = "accepted" if prevailing(verdicts).accepted else "rejected"
            found[rule] = f"accepted by {accepting}, rejected by {rejecting}; counts as {outcome}"
    return found
