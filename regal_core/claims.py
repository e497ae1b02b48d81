"""Results of any kind as sets of facts, so that they can be compared."""

from collections.abc import Mapping
from typing import Any

from regal_core.labels import is_within
from regal_core.rules.matcher import Matcher
from regal_core.rules.rule import Rule

Claim = str | tuple[int, int, str | None]
"""A label, or a span with its label."""


def claims(result: Any) -> frozenset[Claim]:
    """
    >>> sorted(claims([{"start": 0, "end": 4, "label": "A"}])), sorted(claims({"topic": "A"}))
    ([(0, 4, 'A')], ['A'])
    """
    if isinstance(result, dict):
        return frozenset(claim for part in result.values() for claim in claims(part))
    items = [result] if isinstance(result, str) else result or ()
    return frozenset(
        (item["start"], item["end"], item.get("label")) if isinstance(item, dict) else item
        for item in items
    )


def label_of(claim: Claim) -> str:
    return claim if isinstance(claim, str) else claim[2] or "answer"


def place_of(claim: Claim) -> tuple[int, int] | None:
    return None if isinstance(claim, str) else claim[:2]


def label_names(result: Any) -> set[str]:
    return {result} if isinstance(result, str) else {*map(label_of, claims(result))}


def comparable(result: Any, annotation: Any) -> Any:
    """Of a result with several parts, those that the annotation has."""
    if isinstance(result, dict) and isinstance(annotation, dict):
        return {name: part for name, part in result.items() if name in annotation}
    return result


def overlap(one: frozenset[Claim], other: frozenset[Claim]) -> float:
    """The F1 of either against the other."""
    return 2 * len(one & other) / (len(one) + len(other)) if one or other else 1.0


def agreement(
    rule: Rule, matcher: Matcher, results: Mapping[int, Any], *, by_place: bool
) -> tuple[int, int]:
    """How many of a rule's votes on those rows the results bear out, and how many it cast."""

    def fits(label: str | None) -> bool:
        return label is None or rule.is_open or is_within(label, rule.label)

    if by_place:
        spans = matcher.all_spans(rule.query)
        rows = matcher.index.row_of[spans.firsts].tolist()
        starts, ends = (edges.tolist() for edges in spans.offsets(matcher.index))
        borne_out = [
            any((s["start"], s["end"]) == place and fits(s.get("label")) for s in results[row])
            for row, place in zip(rows, zip(starts, ends, strict=True), strict=True)
            if row in results
        ]
    else:
        found = (results[row] for row in matcher.rows(rule.query).tolist() if row in results)
        borne_out = [any(map(fits, label_names(result))) for result in found]
    return borne_out.count(not rule.against), len(borne_out)
