"""What a model says of annotated documents when it has not seen their annotations."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from regal_core.assess.confidence import get_confidences
from regal_core.claims import claims, comparable, overlap
from regal_core.documents import Documents
from regal_core.errors import NothingToLearnError
from regal_core.kinds.protocol import Fit
from regal_core.round import Round

FOLDS = 5

_MOST_PROBED = 3000
_LEAST_PROBED = 30


@dataclass(frozen=True)
class HeldOut:
    result: Any = None
    confidence: float = 0
    """On the scale of the round's own model, which is surer for having seen more."""
    disbelief: float = 0
    """How sure the model is that the annotation is wrong. Zero where they agree."""


@dataclass
class Validation:
    rows: dict[int, HeldOut] = field(default_factory=dict)
    instability: float = 0
    """The share of the other documents' results that leaving out a fold changes."""


def hold_out(
    documents: Documents, outcome: Round, between_folds: Callable[[], None] = lambda: None
) -> Validation:
    """Near-duplicates share a fold, so that none of them teaches the answer."""
    keys, groups, said = documents.content.keys, documents.groups, outcome.supervision
    folds = {row: int.from_bytes(keys[groups[row]][-2:]) % FOLDS for row in said.annotations}
    unread = [row for row, item in enumerate(outcome.predictions) if item.source != "human"]
    probed = unread[:: 1 + len(unread) // _MOST_PROBED]
    served_confidences = np.sort(get_confidences(outcome.fit)[probed])
    found = Validation()
    for fold in sorted(set(folds.values())):
        between_folds()
        documents.progress("Assessing", fold, FOLDS)
        rows = [row for row in said.annotations if folds[row] == fold]
        rest = {row: result for row, result in said.annotations.items() if folds[row] != fold}
        taught = replace(said, annotations=rest, opinions={})
        try:
            fit = outcome.kind.fit(documents, taught, outcome.options)
        except NothingToLearnError:
            found.rows |= dict.fromkeys(rows, HeldOut())
            continue
        confidences = get_confidences(fit)
        rescaled = confidences[rows]
        if len(probed) >= _LEAST_PROBED:
            pairs = [(fit.predictions[row], outcome.predictions[row]) for row in probed]
            own = np.sort(confidences[probed])
            ranks = (own.searchsorted(rescaled) + own.searchsorted(rescaled, "right")) // 2
            rescaled = served_confidences[ranks.clip(max=len(probed) - 1)]
            alike = np.mean([overlap(claims(a.result), claims(b.result)) for a, b in pairs])
            found.instability += float(1 - alike) * len(rows) / len(folds)
        for row, confidence in zip(rows, rescaled.tolist(), strict=True):
            result = comparable(fit.predictions[row].result, annotation := said.annotations[row])
            disbelief = _disbelief(fit, row, result, annotation, float(confidences[row]))
            found.rows[row] = HeldOut(result, confidence, disbelief)
    documents.progress("Assessing", FOLDS, FOLDS)
    return found


def _disbelief(fit: Fit, row: int, result: Any, annotation: Any, confidence: float) -> float:
    given, doubts = claims(annotation), [0.0]
    for claim in claims(result) ^ given:
        if isinstance(claim, str) and claim in (chances := fit.chances):
            doubts.append(abs(float(chances[claim][row]) - (claim in given)))
        else:
            doubts.append(confidence)
    return max(doubts)
