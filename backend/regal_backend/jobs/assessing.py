"""Assessing a project's round, and comparing it with the rounds before."""

from collections.abc import Callable

import numpy as np

from regal_backend.audit import lot
from regal_backend.jobs.snapshot import Snapshot
from regal_backend.store import Assessed, Baseline, CurvePoint, History, ProjectStore
from regal_core.assess.advice import Step, Unannotated, advise, is_clearly_worse
from regal_core.assess.assessment import Circumstances, assess
from regal_core.assess.findings import Assessment
from regal_core.claims import comparable
from regal_core.documents import Documents
from regal_core.round import Round
from regal_core.rules.rule import settle

_MOST_POINTS = 500
_VERDICTS_NAMED = 10
_ROUNDS_REMEMBERED = 30
"""A loss that people have worked on with for this long is one that they meant."""
_BATCH_OF_NEW = 50


def assess_round(
    store: ProjectStore,
    version: str,
    seen: Snapshot,
    documents: Documents,
    outcome: Round,
    audit_share: float,
    between_folds: Callable[[], None],
) -> Assessed:
    ids, history = np.array(list(seen.tasks)), store.read(History) or History()
    _find_new(history, ids, seen.newest_id, store.read(Assessed))
    known = Circumstances(seen.get_prefills(), ids.tolist(), ids > history.familiar_until)
    found = assess(documents, outcome, known, between_folds)

    open_ids = [
        task_id
        for task_id, document in seen.tasks.items()
        if {*document.annotations.statuses} <= {"skipped"} and document.text.strip()
    ]
    advice = advise(
        found,
        len(outcome.suggestions),
        [Step(point.decisions + point.annotations, point.quality.value) for point in history.curve],
        Unannotated(len(open_ids), sum(lot(task_id) < audit_share for task_id in open_ids)),
    )
    regression = _compare(history, version, seen, outcome, found)
    if found.quality:
        counts = {"decisions": found.decisions, "annotations": found.annotations}
        point = CurvePoint(version=version, quality=found.quality, **counts)
        curve = [*(item for item in history.curve if item.version != version), point]
        history.curve = curve[::-2][::-1] if len(curve) > _MOST_POINTS else curve
    store.write(history)
    return Assessed(version=version, findings=found, advice=advice, regression=regression)


def _find_new(history: History, ids: np.ndarray, newest: int, last: Assessed | None) -> None:
    """Tasks are new until a later batch follows them, and then only if they were not strange."""
    arrived = np.count_nonzero((ids > history.familiar_until) & (ids <= history.newest_task))
    is_settled = arrived >= _BATCH_OF_NEW and not (last and last.findings.novel)
    if not history.newest_task:
        history.familiar_until = newest
    elif newest > history.newest_task and is_settled:
        history.familiar_until = history.newest_task
    history.newest_task = newest


def _compare(
    history: History, version: str, seen: Snapshot, outcome: Round, found: Assessment
) -> str | None:
    """Against the last round that was not worse. Moves the baseline, or says what went before."""
    verdicts, base = [*map(str, settle(seen.rules))], history.baseline
    if base and base.rounds_since < _ROUNDS_REMEMBERED:
        rows = {task_id: row for row, task_id in enumerate(seen.tasks)}

        def credit(task_id: int, result: object) -> float:
            truth = outcome.supervision.annotations[rows[task_id]]
            hits, given, wanted = outcome.kind.tally(
                comparable(result, truth), truth, seen.tasks[task_id].text
            )
            return 2 * hits / (given + wanted) if given + wanted else 1

        shared = sorted(base.held_out.keys() & found.held_out.keys())
        before, after = ([credit(n, side.held_out[n]) for n in shared] for side in (base, found))
        if is_clearly_worse(before, after):
            base.rounds_since += 1
            changes = [line for line in verdicts if line not in base.verdicts]
            changes += [f"withdrawn: {line}" for line in base.verdicts if line not in verdicts]
            named = "; ".join(changes[:_VERDICTS_NAMED]) + "; …" * (len(changes) > _VERDICTS_NAMED)
            return (
                f"Worse than {base.version}: {np.mean(after):.0%} against {np.mean(before):.0%} on "
                f"the same {len(shared):,} audited tasks. Verdicts since: {named or 'none'}. "
                f"To go back: regal models serve {base.version} --project {seen.project_id}"
            )
    history.baseline = Baseline(version=version, verdicts=verdicts, held_out=found.held_out)
    return None
