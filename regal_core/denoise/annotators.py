"""Several annotators: how reliable each is, and whose answer counts where they differ.

This is Dawid and Skene's model with one figure for each person. The rules answer too, as one more
annotator, since between two people alone nothing tells which one errs.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from regal_core.claims import claims, overlap

Opinions = Mapping[int, Mapping[str, Any]]
"""By row, each annotator's result, oldest first."""

_PRIOR_RELIABILITY = 0.85
_RULES_RELIABILITY = 0.7
_PRIOR_ANSWERS = 5
_MOST_ALTERNATIVES = 4
"""People who err do not spread their errors over many labels."""
_STEPS = 20


@dataclass(frozen=True)
class Consensus:
    results: dict[int, Any]
    reliability: dict[str, float]
    """The estimated share of each person's answers that are right."""


def is_disputed(answers: Mapping[str, Any]) -> bool:
    return len({claims(result) for result in answers.values()}) > 1


def find_consensus(opinions: Opinions, by_rules: Mapping[int, Any], label_count: int) -> Consensus:
    people = sorted({person for answers in opinions.values() for person in answers})
    numbers, rules = {person: n for n, person in enumerate(people)}, len(people)
    # A candidate is one distinct answer to one row, and a link ties it to one who answered the row.
    rows: list[int] = []
    results, links = [], []
    for place, (row, answers) in enumerate(opinions.items()):
        said = {numbers[person]: claims(result) for person, result in answers.items()}
        distinct = {claims(result): result for result in reversed(list(answers.values()))}
        if row in by_rules:
            said[rules] = claims(by_rules[row])
            distinct.setdefault(said[rules], None)
        for candidate, result in distinct.items() if len(said) > 1 else ():
            links += [(len(rows), voter, overlap(candidate, own)) for voter, own in said.items()]
            rows.append(place)
            results.append((row, result))
    candidates, voters, likeness = (np.array(column) for column in zip(*links, strict=True))
    row_of = np.array(rows)

    prior = np.append(np.full(len(people), _PRIOR_RELIABILITY), _RULES_RELIABILITY)
    reliability, alternatives = prior, np.clip(label_count - 1, 1, _MOST_ALTERNATIVES)
    for _ in range(_STEPS):
        weights = np.log(alternatives * reliability / (1 - reliability)).clip(min=0)
        scores = np.bincount(candidates, weights[voters] * likeness)
        odds = np.exp(scores.clip(max=500))
        shares = (odds / np.bincount(row_of, odds)[row_of])[candidates]
        right = np.bincount(voters, shares * likeness, rules + 1)
        reliability = (right + _PRIOR_ANSWERS * prior) / (
            np.bincount(voters, shares, rules + 1) + _PRIOR_ANSWERS
        )

    # The rules only break ties: they never put an answer of their own in place of a person's.
    chosen: dict[int, Any] = {}
    for place in np.argsort(-scores.round(6), kind="stable"):
        row, result = results[place]
        if result is not None:
            chosen.setdefault(row, result)
    return Consensus(chosen, dict(zip(people, reliability.tolist(), strict=False)))
