"""Assessing a round: how good its labels are, what each rule adds, and what to look at."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from regal_core.arrays import Floats, Mask
from regal_core.assess.confidence import get_confidences
from regal_core.assess.estimate import Estimator
from regal_core.assess.findings import (
    MIN_ANNOTATIONS,
    NO_LABEL,
    Assessment,
    Figure,
    LabelFindings,
    Prefills,
    RuleFindings,
    Suspect,
)
from regal_core.assess.held_out import HeldOut, Validation, hold_out
from regal_core.assess.novelty import novel_rows
from regal_core.claims import claims, label_names, label_of, place_of
from regal_core.corpus.annotations import Prefill
from regal_core.denoise.annotators import is_disputed
from regal_core.denoise.ballots import Ballots
from regal_core.documents import Documents
from regal_core.labels import is_within
from regal_core.round import Round

MOST_LISTED = 100

_LEAST_FOR_SUSPECTS = 10
_MOST_SCORED = 5000
_LEAST_OF_A_LABEL = 5
_MOST_UNSEEN = 0.4
_PROBABLY_WRONG = 0.985


@dataclass(frozen=True)
class Circumstances:
    """What is known of the documents beside their texts and annotations."""

    prefills: Mapping[int, Prefill] = field(default_factory=dict)
    """By row, for annotations that started from a prediction."""
    ids: Sequence[int] | None = None
    is_new: Mask | None = None


def assess(
    documents: Documents,
    outcome: Round,
    known: Circumstances | None = None,
    between_folds: Callable[[], None] = lambda: None,
) -> Assessment:
    """`between_folds` may raise, to give the work up."""
    documents = documents.select_encoder(outcome.options)
    known = known or Circumstances()
    supervision, kind, texts = outcome.supervision, outcome.kind, documents.corpus.texts
    annotations, ids = supervision.annotations, known.ids or range(len(texts))
    is_enough = len(annotations) >= _LEAST_FOR_SUSPECTS
    validation = hold_out(documents, outcome, between_folds) if is_enough else Validation()
    held = validation.rows
    blind = [r for r in annotations if r not in known.prefills and documents.corpus.has_text[r]]
    # The key is as good as a draw, and does not change from round to round.
    scored = sorted(blind, key=documents.corpus.keys.__getitem__)[:_MOST_SCORED] if held else []
    pairs = [(held[row].result, annotations[row]) for row in scored]

    quality, by_label = None, {}
    if estimator := _estimator(outcome, held, scored):
        tallies = [kind.tally(*pair, texts[row]) for row, pair in zip(scored, pairs, strict=True)]
        quality = estimator.overall(np.array(tallies, np.float32), validation.instability)
        by_label = {
            label: estimator.of_label(own)
            for label, own in _label_tallies(pairs).items()
            if own[:, 2].sum() >= _LEAST_OF_A_LABEL and not kind.usual_labels
        }
    ballots, novel = outcome.fit.ballots, []
    if known.is_new is not None:
        novel = novel_rows(documents, known.is_new, are_encoded=not kind.needs_places)
    return Assessment(
        measure=kind.measure,
        quality=quality,
        annotations=len(annotations),
        blind_annotations=len(blind),
        decisions=outcome.report.rules + outcome.report.rejected_rules,
        prefills=Prefills(
            shown=len(known.prefills), unchanged=[*known.prefills.values()].count("unchanged")
        ),
        labels=[] if kind.usual_labels else _labels(outcome, by_label),
        confusion=[(*pair, n) for pair, n in sorted(Counter(_confusions(pairs)).items())],
        rules=[found for own in ballots for found in _rules(own, len(texts))],
        suspects=_suspects(held, annotations, ids),
        conflicts=[ids[row] for row in _conflicts(outcome, ballots)[:MOST_LISTED]],
        novel=[ids[row] for row in _unmet(novel, annotations)[:MOST_LISTED]],
        held_out={ids[row]: held[row].result for row in scored},
    )


def _estimator(outcome: Round, held: Mapping[int, HeldOut], rows: list[int]) -> Estimator | None:
    """For the documents that nobody has annotated, or for all where few of those are left."""
    if len(rows) < MIN_ANNOTATIONS:
        return None
    is_predicted = [p.source != "human" and p.score is not None for p in outcome.predictions]
    confidences = get_confidences(outcome.fit)[is_predicted].tolist()
    if len(confidences) < MIN_ANNOTATIONS:
        confidences += [item.confidence for item in held.values()]
    sample = np.array([held[row].confidence for row in rows])
    estimator = Estimator(sample, np.array(confidences))
    return estimator if estimator.unseen_share <= _MOST_UNSEEN else None


def _label_tallies(pairs: Sequence[tuple[Any, Any]]) -> dict[str, Floats]:
    tallies: dict[str, Floats] = defaultdict(lambda: np.zeros((len(pairs), 3), np.float32))
    for place, (result, truth) in enumerate(pairs):
        given, wanted = claims(result), claims(truth)
        for column, own in enumerate((given & wanted, given, wanted)):
            for claim in own:
                tallies[label_of(claim)][place, column] += 1
    return tallies


def _confusions(pairs: Sequence[tuple[Any, Any]]) -> Iterator[tuple[str, str]]:
    """A lone missed label and a lone wrong one at the same place were taken for each other."""
    for result, truth in pairs:
        given, wanted = claims(result), claims(truth)
        yield from ((label_of(claim),) * 2 for claim in given & wanted)
        for place in {place_of(claim) for claim in given ^ wanted}:
            missed, wrong = (
                [label_of(claim) for claim in side if place_of(claim) == place]
                for side in (wanted - given, given - wanted)
            )
            if len(missed) == len(wrong) == 1:
                yield missed[0], wrong[0]
            else:
                yield from (*product(missed, [NO_LABEL]), *product([NO_LABEL], wrong))


def _labels(outcome: Round, f1: Mapping[str, Figure]) -> list[LabelFindings]:
    results = [item.result for item in outcome.predictions if item.result]
    given = Counter(label for result in results for label in label_names(result))
    annotations = outcome.supervision.annotations.values()
    annotated = Counter(label for result in annotations for label in label_names(result))
    voted = Counter(r.label for r in outcome.supervision.rules if r.accepted and not r.against)

    def within(counts: Counter[str], label: str) -> int:
        return sum(count for name, count in counts.items() if is_within(name, label))

    return [
        LabelFindings(
            label=label,
            documents=within(given, label),
            annotated=within(annotated, label),
            rules=within(voted, label),
            f1=f1.get(label),
        )
        for label in outcome.supervision.labels
    ]


def _rules(ballots: Ballots, corpus_size: int) -> Iterator[RuleFindings]:
    documents, sole = ballots.documents_by_rule, ballots.by_rule(~ballots.is_shared)
    shared, contested = ballots.by_rule(ballots.is_shared), ballots.by_rule(ballots.is_contested)
    decisive, matches = ballots.by_rule(ballots.is_decisive), np.maximum(sole + shared, 1)
    for n, rule in enumerate(ballots.rules):
        yield RuleFindings(
            query=rule.text,
            label=rule.vote,
            documents=documents[n],
            coverage=round(documents[n] / corpus_size, 5),
            overlap=round(shared[n] / matches[n], 4),
            conflict=round(contested[n] / matches[n], 4),
            agreeing=round(ballots.hits[n]),
            annotated=round(ballots.seen[n]),
            weight=round(float(ballots.weights[n]), 2),
            sole=sole[n],
            decisive=decisive[n],
        )


def _suspects(
    held: Mapping[int, HeldOut], annotations: Mapping[int, Any], ids: Sequence[int]
) -> list[Suspect]:
    def named(result: Any, other: Any) -> str:
        """What only this one says."""
        return ", ".join(sorted({*map(label_of, claims(result) - claims(other))})) or NO_LABEL

    doubted = (row for row, item in held.items() if item.disbelief >= _PROBABLY_WRONG)
    return [
        Suspect(
            id=ids[row],
            annotated=named(annotations[row], held[row].result),
            predicted=named(held[row].result, annotations[row]),
            disbelief=round(held[row].disbelief, 4),
        )
        for row in sorted(doubted, key=lambda row: -held[row].disbelief)[:MOST_LISTED]
    ]


def _conflicts(outcome: Round, ballots: Sequence[Ballots]) -> list[int]:
    """Where annotators disagree, and then where rules do and the model is least sure."""
    said, confidences = outcome.supervision, get_confidences(outcome.fit)
    contested = {row for own in ballots for row in own.contested_rows.tolist()}
    unsettled = sorted(contested - said.annotations.keys())
    disputed = [row for row, answers in said.opinions.items() if is_disputed(answers)]
    return disputed + sorted(unsettled, key=lambda row: confidences[row])


def _unmet(novel: list[int], annotations: Mapping[int, Any]) -> list[int]:
    """Once a few of them are annotated, somebody has looked."""
    unread = [row for row in novel if row not in annotations]
    return unread if len(novel) - len(unread) < min(3, len(novel)) else []
