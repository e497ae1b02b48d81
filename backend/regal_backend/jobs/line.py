"""The order of the label stream, where uncertainty sampling shows the lowest stored score first.

The next tasks hold numbered places in a line, as scores below any real one. A task keeps its place,
so one annotation changes one score, and the audit sample gets its turn whatever the model does.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain, count
from typing import NamedTuple

LOWEST_SCORE = 0.001
"""Of a task that is not in the line."""

_PLACE = 1e-10
_LENGTH = 30
_FIRST_AUDITS = 100
_AUDITED_EVERY = (2, 5)
"""Until `_FIRST_AUDITS` are annotated, and afterwards."""


class Standing(NamedTuple):
    score: float | None
    """As stored."""
    is_waiting: bool
    """Neither annotated nor skipped."""
    was_opened: bool


def line_scores(
    tasks: Mapping[int, Standing], worth: Sequence[int], audits: Sequence[int], audited: int
) -> dict[int, float]:
    """The scores of the tasks in the line. `worth` and `audits` are in order of preference."""
    places = {n: round(t.score / _PLACE) for n, t in tasks.items() if in_line(t.score) and t.score}
    last, wanted = max(places.values(), default=0), {*worth, *audits}
    freed = [
        places.pop(n)
        for n in list(places)
        if tasks[n].is_waiting and not tasks[n].was_opened and n not in wanted
    ]
    room = _LENGTH - sum(tasks[n].is_waiting for n in places)
    of_audit = _candidates(audits, tasks, places.keys())
    of_worth = _candidates(worth, tasks, {*places, *audits})
    period = _AUDITED_EVERY[audited >= _FIRST_AUDITS]
    for _, place in zip(range(room), chain(sorted(freed), count(last + 1)), strict=False):
        if pool := (of_audit if place % period == 0 else []) or of_worth:
            places[pool.pop()] = place
    return {task_id: place * _PLACE for task_id, place in places.items()}


def in_line(score: float | None) -> bool:
    return score is not None and 0 < score < LOWEST_SCORE


def _candidates(ids: Iterable[int], tasks: Mapping[int, Standing], taken: Set[int]) -> list[int]:
    """The best last."""
    return [n for n in ids if n in tasks and tasks[n].is_waiting and n not in taken][::-1]
