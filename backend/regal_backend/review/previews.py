"""What a reviewer is shown of a rule's matches. All of it is escaped."""

from collections.abc import Callable, Sequence
from html import escape

import numpy as np

from regal_backend.review.lifecycle import Decision
from regal_core.arrays import Ints
from regal_core.errors import LimitError, PostponedError
from regal_core.rules.excerpts import excerpt
from regal_core.rules.hints import hint
from regal_core.rules.knowledge.dictionaries import Dictionary
from regal_core.rules.library import Library
from regal_core.rules.matcher import Matcher
from regal_core.rules.query import Query
from regal_core.rules.rule import AGAINST, Rule
from regal_core.rules.screening import Screened
from regal_core.rules.tal.runner import ProgramTerm

Trial = Callable[[Sequence[Rule]], Screened]
"""Screens rules as the project's round would."""

_EXAMPLES = 5
_RULES_SHOWN = 20
_NO_MATCH = "Words side by side must be so in the text: separate alternatives with commas."


def corpus_size(matcher: Matcher, is_sample: bool) -> str:
    count = f"{len(matcher.corpus):,} documents"
    return f"the {count} read so far" if is_sample else count


def examples(query: Query, rows: Ints, matcher: Matcher, count: int = _EXAMPLES) -> str:
    # Picked blind, so that the examples show the rule's misses as often as it has them.
    shown = np.random.default_rng(0).permutation(rows)[: count * 4]
    try:
        places = matcher.offsets(query, shown)
    except LimitError:
        # It can vote on documents, yet have too many matches in them to mark.
        places = {}
    lines = dict.fromkeys(
        "".join(
            f"<mark>{escape(piece)}</mark>" if is_match else escape(piece)
            for piece, is_match in excerpt(matcher.corpus.texts[row], places.get(row, []))
        )
        for row in shown.tolist()
    )
    return "".join(f"<p>{line}</p>" for line in list(lines)[:count])


def preview(
    decision: Decision, matcher: Matcher, library: Library, trial: Trial, is_sample: bool
) -> tuple[str, str] | None:
    """A sentence on what was typed, and examples of each rule in it. None until it can run."""
    rules = decision.rules
    if not rules and (source := decision.source):
        query = ProgramTerm(library.program(source)) if source.is_program else Dictionary(source)
        rules = [Rule(query, "", source.name)]
    screened = trial(rules)
    if any(isinstance(reason, PostponedError) for reason in screened.set_aside.values()):
        return None
    parts = [
        f"<p><b>{escape(rule.text)} is set aside:</b> {escape(str(reason))}</p>"
        for rule, reason in screened.set_aside.items()
    ]
    matched = np.zeros(len(matcher.corpus), bool)
    for place, rule in enumerate(screened.rules):
        rows = matcher.rows(rule.query)
        matched[rows] = True
        if (len(screened.rules) > 1 or screened.rules != list(rules)) and place < _RULES_SHOWN:
            parts.append(f"<p><b>{escape(title(rule))}</b>: {len(rows):,} documents</p>")
        if place < _RULES_SHOWN:
            parts.append(examples(rule.query, rows, matcher, -(-_EXAMPLES // len(screened.rules))))
    if not screened.rules and screened.set_aside:
        return "It cannot run, and has no effect.", "".join(parts)
    told = f"Matches {matched.sum():,} of {corpus_size(matcher, is_sample)}."
    if not decision.rules:
        told += " No label is picked, so it votes only where a rule uses it."
    elif not matched.any() and not decision.source:
        told += f" {hint(rules[0].text) or _NO_MATCH}"
    return told, "".join(parts)


def title(rule: Rule) -> str:
    has_own = isinstance(rule.query, ProgramTerm) and rule.query.program.gives_labels
    anything = "its own labels" if has_own else AGAINST * rule.against + "any label"
    return f"{rule.text} → {anything if rule.is_open else rule.vote}"
