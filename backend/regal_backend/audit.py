"""The audit sample: tasks that open with no prefill, so that their annotations can score us."""

import hashlib
import math
from collections.abc import Collection

from regal_core.assess.findings import MIN_ANNOTATIONS

MOST_AUDITED = 400
"""Enough for an interval of three points either way. More would only cost annotators' time."""

MIN_SAMPLE_SIZE = 2 * MIN_ANNOTATIONS
"""Enough for a quality estimate, even if people annotate only some of the sample."""


def compute_audit_share(share: float, task_ids: Collection[int], blind_count: int) -> float:
    """Return the threshold on `lot` below which a task is audited.

    In a project so small that `share` gives fewer than `MIN_SAMPLE_SIZE` tasks, half of the tasks
    are audited until that many are annotated, so that any order of annotating yields an estimate.

    Args:
        share: The `audit_share` option. Zero turns the audit off.
        task_ids: Every task of the project.
        blind_count: How many tasks are annotated without a prefill.
    """
    task_count = len(task_ids)
    is_sample_too_small = 0 < share * task_count < MIN_SAMPLE_SIZE
    is_half_enough = task_count >= 2 * MIN_ANNOTATIONS
    if is_sample_too_small and is_half_enough and blind_count < MIN_SAMPLE_SIZE:
        sample_size = min(math.ceil(task_count / 2), MOST_AUDITED)
        return max(share, sorted(map(lot, task_ids))[sample_size])
    return min(share, MOST_AUDITED / max(1, task_count))


def lot(task_id: int) -> float:
    """From 0 to 1, evenly. A task is audited if this is under the share."""
    return int.from_bytes(hashlib.blake2b(b"%d" % task_id, digest_size=6).digest()) / (1 << 48)
