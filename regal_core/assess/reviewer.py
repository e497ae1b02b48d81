"""The simulated person. Only this object sees the labels of the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regal_core.arrays import Ints
from regal_core.assess.metrics import auc, class_numbers
from regal_core.claims import agreement
from regal_core.denoise.denoisers import RuleDenoiser, denoise
from regal_core.denoise.label_matrix import LabelMatrix
from regal_core.learn.head import ACCEPTED_ABOVE
from regal_core.rules.matcher import Matcher
from regal_core.rules.rule import Rule

CARELESS_SHARE = 0.1


@dataclass(frozen=True)
class RuleTable:
    """The columns of the REGAL paper's Table 2, on the training rows."""

    rules: int
    rule_accuracy: float | None
    rule_coverage: float | None
    """Both are means over the rules."""
    coverage: float
    label_accuracy: float | None
    label_auc: float | None
    """Both are of the denoised votes on covered rows. A tie gets a share of the credit."""


class Reviewer:
    def __init__(
        self,
        matcher: Matcher,
        truth: Sequence[Any],
        labels: Sequence[str],
        *,
        by_place: bool = False,
        careless: bool = False,
        seed: int = 0,
    ) -> None:
        self._matcher = matcher
        self._truth = dict(enumerate(truth))
        self._by_place = by_place
        self._labels = labels
        self._slips = CARELESS_SHARE if careless else 0
        self._random = np.random.default_rng(seed)

    def precision(self, rule: Rule) -> float:
        right, cast = agreement(rule, self._matcher, self._truth, by_place=self._by_place)
        return right / max(1, cast)

    def judge(self, rule: Rule) -> Rule:
        slipped = self._random.random() < self._slips
        return replace(rule, accepted=(self.precision(rule) > ACCEPTED_ABOVE) != slipped)

    def annotate(self, row: int) -> Any:
        return self._truth[row]

    def rule_table(self, accepted: Sequence[Rule], denoiser: RuleDenoiser) -> RuleTable:
        matrix = LabelMatrix.build(self._matcher, accepted, {}, self._labels)
        soft = denoise(matrix, denoiser)
        covered = np.flatnonzero(soft.any(axis=1))
        if not len(covered):
            return RuleTable(len(accepted), None, None, 0, None, None)
        truth = class_numbers([self._truth[row] for row in covered.tolist()], self._labels)
        return RuleTable(
            rules=len(accepted),
            rule_accuracy=float(np.mean([self.precision(rule) for rule in accepted])),
            rule_coverage=matrix.matches.nnz / len(accepted) / len(soft),
            coverage=len(covered) / len(soft),
            label_accuracy=shared_accuracy(soft[covered], truth),
            label_auc=auc(soft[covered], truth),
        )


def shared_accuracy(soft: np.ndarray, truth: Ints) -> float:
    best = soft >= soft.max(axis=1, keepdims=True) - 1e-6
    return float(np.mean(best[np.arange(len(truth)), truth] / best.sum(axis=1)))
