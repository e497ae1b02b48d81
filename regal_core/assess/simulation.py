"""Replaying the loop: the product's own round, with a simulated person answering it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regal_core.assess.labelled_set import LabelledSet
from regal_core.assess.metrics import Quality, answer_figures, class_numbers, micro_figures
from regal_core.assess.reviewer import Reviewer
from regal_core.documents import Documents
from regal_core.errors import NothingToLearnError
from regal_core.kinds.answers import Answering
from regal_core.kinds.classification import Classification
from regal_core.kinds.document_labels import LabelModel
from regal_core.kinds.protocol import Model, Supervision
from regal_core.options import Options
from regal_core.progress import Progress, silent
from regal_core.round import run_round
from regal_core.rules.rule import Rule

_ANSWERED_SHARE = 0.8
"""People do not answer in lockstep. The seed picks which of a round's questions get an answer."""


@dataclass(frozen=True)
class Plan:
    decisions: int = 100
    annotations: int = 0
    batch: int = 20
    """Answers between rounds."""
    interleave: bool = False
    """Mix decisions and annotations. Otherwise the decisions come first."""
    careless: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Point:
    decisions: int
    annotations: int
    verdicts: list[Rule]
    """On suggestions, in the order given."""
    results: list[Any]
    """For the scored rows."""
    figures: dict[str, Any]


def simulate(
    data: LabelledSet,
    documents: Documents,
    plan: Plan,
    options: Options | None = None,
    progress: Progress = silent,
) -> Iterator[Point]:
    """A point before any answer, and one after each batch. `documents` holds `data.train`."""
    options = options or Options()
    reviewer = Reviewer(
        documents.matcher,
        data.train_truth,
        data.labels,
        by_place=data.kind.needs_places,
        careless=plan.careless,
        seed=plan.seed,
    )
    random = np.random.default_rng([plan.seed, 1])
    verdicts: list[Rule] = []
    annotations: dict[int, Any] = {}
    decisions_wanted, annotations_wanted = plan.decisions, plan.annotations
    scored = Documents.read_like(data.scored, documents.cache, documents.boilerplate, progress)
    is_repeat = False
    while True:
        left = decisions_wanted - len(verdicts), annotations_wanted - len(annotations)
        decide, annotate = _next_batch(*left, plan)
        rules = [*data.seeds, *verdicts]
        try:
            outcome = run_round(
                documents,
                Supervision(data.labels, rules, annotations),
                options,
                kind=data.kind,
                suggestions=int(decide / _ANSWERED_SHARE),
                to_annotate=int(annotate / _ANSWERED_SHARE),
            )
        except NothingToLearnError:
            # With no model to choose them, the first documents are any.
            shuffled = random.permutation(len(data.train)).tolist()
            unread = [row for row in shuffled if row not in annotations]
            if not (first := unread[: min(plan.batch, left[1])]):
                raise
            annotations |= {row: reviewer.annotate(row) for row in first}
            continue
        if not is_repeat:
            results, figures = _assess(outcome.model, data, scored)
            if isinstance(data.kind, Classification):
                denoiser = documents.denoisers[options.denoiser]
                figures |= vars(reviewer.rule_table(outcome.model.rules, denoiser))
            figures["rules"] = outcome.report.rules
            yield Point(len(verdicts), len(annotations), list(verdicts), results, figures)
        progress(
            "Simulating", len(verdicts) + len(annotations), decisions_wanted + annotations_wanted
        )
        if not (decide or annotate):
            return
        for place in sorted(random.permutation(len(outcome.suggestions))[:decide]):
            verdicts.append(reviewer.judge(outcome.suggestions[place].rule))
        for row in random.permutation(outcome.to_annotate)[:annotate].tolist():
            annotations[row] = reviewer.annotate(row)
        # When nothing is worth asking, that part of the plan is over.
        if decide and not outcome.suggestions:
            decisions_wanted = len(verdicts)
        if annotate and not outcome.to_annotate:
            annotations_wanted = len(annotations)
        is_repeat = not (outcome.suggestions or outcome.to_annotate)


def _assess(model: Model, data: LabelledSet, scored: Documents) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(model, LabelModel) and isinstance(data.kind, Classification):
        probabilities = model.probabilities(data.scored, scored.cache, scored.progress)
        quality = Quality.of(probabilities, class_numbers(data.scored_truth, data.labels))
        return [model.labels[n] for n in probabilities.argmax(axis=1)], dict(vars(quality))
    results = [prediction.result for prediction in model.judge(scored)]
    if isinstance(data.kind, Answering):
        return results, answer_figures(results, data.scored_truth, data.scored.texts)
    return results, micro_figures(results, data.scored_truth)


def _next_batch(decisions: int, annotations: int, plan: Plan) -> tuple[int, int]:
    size = min(plan.batch, decisions + annotations)
    if plan.interleave and size:
        decide = round(size * decisions / (decisions + annotations))
        return decide, size - decide
    return (min(size, decisions), 0) if decisions else (0, size)
