"""RuleDenoisers: a label matrix in, a soft label for each covered document out."""

import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from regal_core.arrays import Floats
from regal_core.denoise.accuracy_model import AccuracyModel
from regal_core.denoise.label_matrix import LabelMatrix

_OBJECTION = 0.25
"""What a vote against leaves of a class's support, while it has more votes for it."""


class RuleDenoiser(Protocol):
    def weigh(self, matrix: LabelMatrix) -> Floats:
        """Documents by classes: how strongly the votes support each class."""


def denoise(matrix: LabelMatrix, denoiser: RuleDenoiser) -> Floats:
    """Soft labels, which sum to one on a covered document and to zero on any other.

    Whatever the denoiser, a class without a vote gets nothing and a human label gets everything.
    """
    support = np.where(matrix.votes > 0, np.maximum(denoiser.weigh(matrix.supporting()), 1e-9), 0)
    if matrix.against:
        objections = matrix.matches @ (matrix.leanings < 0).astype(np.float32)
        support = np.where(objections >= matrix.votes, 0, support * _OBJECTION**objections)
    support[matrix.annotated] = matrix.answers
    soft: Floats = support / np.maximum(support.sum(axis=1, keepdims=True), 1e-12)
    return matrix.overrule(soft).astype(np.float32)


class MajorityVote:
    def weigh(self, matrix: LabelMatrix) -> Floats:
        return matrix.votes


class SnorkelLabelModel:
    """Learns how far to trust each column from how the columns agree."""

    _MIN_COLUMNS = 3

    def __init__(self, *, balance_votes: bool = False) -> None:
        self._balance_votes = balance_votes

    def weigh(self, matrix: LabelMatrix) -> Floats:
        contested = np.flatnonzero((matrix.votes > 0).sum(axis=1) > 1)
        # Only a conflict needs weights, and Snorkel cannot fit fewer than three columns.
        if not len(contested) or len(matrix.rule_classes) + 1 < self._MIN_COLUMNS:
            return matrix.votes
        from snorkel.labeling.model import LabelModel

        dense = (matrix.balanced() if self._balance_votes else matrix).to_snorkel()
        with _global_state_restored():
            model = LabelModel(cardinality=matrix.class_count, verbose=False)
            model.fit(dense, seed=0, progress_bar=False)
        weights = matrix.votes.copy()
        weights[contested] = model.predict_proba(dense[contested])
        return weights


@contextmanager
def _global_state_restored() -> Iterator[None]:
    """Snorkel's `fit` reseeds every global generator, and logs each epoch to the root logger."""
    import torch

    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    logged_above = logging.root.manager.disable
    logging.disable(max(logging.INFO, logged_above))
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        logging.disable(logged_above)
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


def new_denoisers() -> dict[str, RuleDenoiser]:
    """A denoiser may remember its last fit, so each corpus has its own."""
    return {
        "accuracy": AccuracyModel(),
        "majority": MajorityVote(),
        "snorkel": SnorkelLabelModel(),
        "snorkel-balanced": SnorkelLabelModel(balance_votes=True),
    }
