"""What to do next, and whether the last answers made things worse."""

from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import bdtr

from regal_core.assess.findings import MIN_ANNOTATIONS, Assessment

_USEFUL_DECISIONS = 100
"""After about this many, an annotation teaches more than a verdict."""
_ENOUGH_ANNOTATED = 3
_TELLING_ANNOTATIONS = 150
"""A label that this many annotations have hardly needed is just rare."""
_FEW_RULES = 8
_WEAKER_BY = 0.1
_WIDEST = 0.12
_GOOD_ENOUGH = 0.95
_PLATEAU_ANSWERS = 50
_PLATEAU_GAIN = 0.01
_CHANCE = 0.025
_RANDOM_SAMPLE_SIZE = 20
"""Nearly certain to include a document from each of the large strata of the score."""


class Step(NamedTuple):
    """A point of the learning curve."""

    answers: int
    value: float


class Unannotated(NamedTuple):
    """How many tasks of a project can still be annotated, and how many of those are audited."""

    task_count: int
    audit_count: int


def advise(
    found: Assessment,
    open_suggestions: int | None,
    curve: Sequence[Step] = (),
    unannotated: Unannotated | None = None,
) -> str:
    """Return the next step.

    Args:
        found: The round's assessment.
        open_suggestions: None where there is no queue of them.
        curve: The learning curve so far.
        unannotated: None for a file, where every annotation is made without a prefill.
    """
    if unannotated and not unannotated.task_count:
        return "Every task has an annotation. Export the labels."
    quality = found.quality
    for item in found.labels if found.annotations < _TELLING_ANNOTATIONS else ():
        if not item.rules and item.annotated < _ENOUGH_ANNOTATED:
            return f'Add keywords for "{item.label}", which has no rule and few annotations.'
    if found.novel:
        return f"Look at {len(found.novel):,} new tasks that resemble nothing seen before."
    if quality and quality.interval[0] >= _GOOD_ENOUGH:
        return "Stop: there is little left to gain. Export the labels."
    if open_suggestions and found.decisions < _USEFUL_DECISIONS:
        return f"Review rules: {open_suggestions} suggestions are waiting."
    if open_suggestions is None and quality and found.decisions < _USEFUL_DECISIONS:
        return "Review rules: `regal suggest` proposes some."
    if not quality:
        return _advise_on_sample(found.blind_annotations, unannotated)
    for item in found.labels:
        if item.f1 and item.f1.interval[1] < quality.value - _WEAKER_BY and item.rules < _FEW_RULES:
            return f'Add keywords for "{item.label}", whose F1 is only {item.f1.value:.0%}.'
    if quality.interval[1] - quality.interval[0] > _WIDEST:
        return "Annotate documents, to improve the model and narrow the interval."
    answers = found.decisions + found.annotations
    earlier = [step.value for step in curve if step.answers <= answers - _PLATEAU_ANSWERS]
    if earlier and quality.value - earlier[-1] < _PLATEAU_GAIN:
        return f"Stop: the last {_PLATEAU_ANSWERS} answers gained nothing. Export the labels."
    return "Annotate documents, starting with those that the model is least sure of."


def _advise_on_sample(blind_count: int, unannotated: Unannotated | None) -> str:
    """Say how to get a quality estimate, with too few blind annotations or a biased sample."""
    missing_count = MIN_ANNOTATIONS - blind_count
    required_count = missing_count if missing_count > 0 else _RANDOM_SAMPLE_SIZE
    if unannotated and unannotated.audit_count < min(required_count, unannotated.task_count):
        return (
            f"Annotate documents. A figure needs {required_count} more that open without a "
            f'prefill, and {unannotated.audit_count} such tasks are left: raise "audit_share" in '
            "the model's extra params."
        )
    if unannotated and unannotated.task_count < missing_count:
        return "Annotate the remaining documents. They are too few for a figure."
    if missing_count > 0:
        return (
            f"Annotate documents: a figure needs {missing_count} more that open without a prefill."
        )
    source = "of the tasks that open without a prefill" if unannotated else "rows chosen at random"
    return (
        f"Annotate about {required_count} {source}: the {blind_count:,} annotations so far "
        "do not represent the corpus."
    )


def is_clearly_worse(before: Sequence[float], after: Sequence[float]) -> bool:
    """By a sign test, on how right two models are about the same documents.

    >>> is_clearly_worse([1] * 50, [1] * 48 + [0] * 2), is_clearly_worse([1] * 50, [1, 0] * 25)
    (False, True)
    """
    changes = [new - old for old, new in zip(before, after, strict=True) if new != old]
    gains = sum(change > 0 for change in changes)
    return bool(changes) and bool(bdtr(gains, len(changes), 0.5) < _CHANCE)
