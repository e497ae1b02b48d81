"""Trying each rule before a round relies on it, so that a bad one stops nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from regal_core.errors import LimitError, MissingToolError, PostponedError, RegalError, RuleError
from regal_core.labels import find_label, unknown
from regal_core.rules.conditions import Field, Function, Like
from regal_core.rules.hints import hint
from regal_core.rules.library import Library
from regal_core.rules.matcher import Matcher
from regal_core.rules.query import Query, parts
from regal_core.rules.query_parser import parse_query, with_likeness
from regal_core.rules.rule import Rule, program_query, settle
from regal_core.rules.tal.runner import ProgramTerm

MAX_OWN_LABELS = 200
_RULES_NAMED = 5


@dataclass
class Screened:
    labels: list[str]
    rules: list[Rule] = field(default_factory=list)
    """Settled and fit to run. A program that gives labels has become one rule for each."""
    set_aside: dict[Rule, RegalError] = field(default_factory=dict)
    unmatched: list[Rule] = field(default_factory=list)
    """Both hold only accepted rules."""
    written_rules: dict[Rule, Rule] = field(default_factory=dict)
    """For each rule whose `like:` was given its threshold, the rule as it was written."""

    def remarks(self, *, unmatched: bool = True) -> list[str]:
        said = [f"Set aside: {rule}: {reason}" for rule, reason in self.set_aside.items()]
        if unmatched and (idle := self.unmatched):
            named = "; ".join(map(str, idle[:_RULES_NAMED])) + "; …" * (len(idle) > _RULES_NAMED)
            said.append(f"Rules that match no document ({len(idle):,}): {named}")
            said += dict.fromkeys(filter(None, (hint(rule.text) for rule in idle)))
        return said


def screen(
    rules: Iterable[Rule],
    matcher: Matcher,
    labels: Sequence[str],
    *,
    may_add_labels: bool = False,
    needs_places: bool = False,
) -> Screened:
    screened, settled = Screened(list(labels)), settle(rules)
    judged = set(settled)
    for rule in settled:
        try:
            check_fields(rule.query, matcher)
            is_matched = len(matcher.rows(rule.query)) > 0
            if needs_places:
                matcher.all_spans(rule.query)
            if rule.is_open and _names_labels(rule, labels, may_add_labels or not needs_places):
                own = _by_label(rule, matcher, screened.labels, may_add_labels)
            elif rule.is_open and not needs_places:
                raise RuleError("it needs a label. Only a program or a span can go without.")
            else:
                own = [_pinned(rule, matcher)]
                if own[0] is not rule:
                    screened.written_rules[own[0]] = rule
        except (LimitError, MissingToolError, PostponedError, RuleError) as error:
            if rule.accepted:
                screened.set_aside[rule] = error
            continue
        if may_add_labels and not rule.is_open and rule.label not in screened.labels:
            screened.labels.append(rule.label)
        # A verdict on one label of a program outranks that on the whole.
        screened.rules += [item for item in own if item is rule or item not in judged]
        # A function has a rule for every class, most of which it may never give.
        if rule.accepted and not is_matched and not isinstance(rule.query, Function):
            screened.unmatched.append(rule)
    return screened


def _pinned(rule: Rule, matcher: Matcher) -> Rule:
    """With the likeness that this corpus calls for, so that a model reads any new text alike."""
    if not any(isinstance(part, Like) and part.percent is None for part in parts(rule.query)):
        return rule
    text = with_likeness(rule.text, lambda like: like.bar(matcher))
    return replace(rule, query=parse_query(text, Library(rule.sources)), text=text)


def check_fields(query: Query, matcher: Matcher) -> None:
    for part in parts(query):
        if isinstance(part, Field) and all(value is None for value in part.values(matcher)):
            known = {name for row in matcher.corpus.fields for name in row}
            if find_label(part.name, list(known)) is None:
                raise RuleError(unknown("field", part.name, known))


def _names_labels(rule: Rule, labels: Sequence[str], by_goal: bool) -> bool:
    """A program that gives no label, and is not named after one, only marks spans."""
    if not isinstance(rule.query, ProgramTerm):
        return False
    program = rule.query.program
    return program.gives_labels or by_goal or find_label(program.goal, labels) is not None


def _by_label(rule: Rule, matcher: Matcher, labels: list[str], may_add: bool) -> list[Rule]:
    """A result whose label is none of the project's casts no vote."""
    assert isinstance(rule.query, ProgramTerm)
    program = rule.query.program
    # A program that gives no label is named after what it finds.
    names = {"": program.goal}
    if program.gives_labels:
        names = {item.label: item.label for item in rule.query.results(matcher) if item.label}
    if may_add and len(names) > MAX_OWN_LABELS:
        raise LimitError(f"it gives more than {MAX_OWN_LABELS} labels. Name those to keep.")
    found = {}
    for own, name in sorted(names.items()):
        if may_add and find_label(name, labels) is None:
            labels.append(name)
        if label := find_label(name, labels):
            text = program_query(program.sources[0], own)
            found[label] = replace(rule, query=ProgramTerm(program, own), label=label, text=text)
    if names and not found:
        raise RuleError(unknown("label", min(names.values()), labels))
    return list(found.values())
