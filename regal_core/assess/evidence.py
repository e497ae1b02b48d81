"""Where in each document the rules that voted for its labels match."""

from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from regal_core.denoise.span_votes import SpanVotes, apart
from regal_core.labels import lineage
from regal_core.learn.span_evidence import supporting
from regal_core.rules.matcher import Matcher
from regal_core.rules.rule import Rule

_MOST_SHOWN = 10


def rule_evidence(
    matcher: Matcher, rules: Sequence[Rule], labels: Sequence[Set[str]]
) -> dict[int, list[dict[str, Any]]]:
    """By row, labelled spans that do not overlap. `labels` holds each row's."""
    votes = SpanVotes.cast(matcher, supporting(rules), [])
    cells = votes.matches.tocoo()
    rows = matcher.index.row_of[votes.firsts[cells.row]].tolist()
    held = {row: {above for label in labels[row] for above in lineage(label)} for row in set(rows)}
    voted = [votes.rules[number].label for number in cells.col.tolist()]
    agreeing = np.flatnonzero([label in held[row] for row, label in zip(rows, voted, strict=True)])
    spans = votes.spans[cells.row]
    starts, ends = spans.offsets(matcher.index)
    found: dict[int, list[dict[str, Any]]] = {}
    longest_first = agreeing[np.argsort((starts - ends)[agreeing], kind="stable")]
    for n in apart(spans.starts, spans.ends, longest_first).tolist():
        if len(own := found.setdefault(rows[n], [])) < _MOST_SHOWN:
            own.append({"start": int(starts[n]), "end": int(ends[n]), "label": voted[n]})
    return found
