"""The label matrix where a document can have any number of labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from regal_core.arrays import Floats, Mask
from regal_core.denoise.label_matrix import ABSTAIN, LabelMatrix, smoothed_precisions
from regal_core.labels import lineage

_CERTAIN = 1e-4
_NO_LABEL = 0.5


@dataclass(frozen=True)
class MultilabelMatrix(LabelMatrix):
    """`human` is a row of `chosen`."""

    chosen: Mask = field(default_factory=lambda: np.zeros((0, 0), bool))
    """Annotations by labels."""
    is_exclusive = False

    def _completed(self, annotations: Mapping[int, Any], classes: Mapping[str, int]) -> Self:
        self.human[list(annotations)] = np.arange(len(annotations))
        chosen = np.zeros((len(annotations), len(classes)), bool)
        for place, given in enumerate(annotations.values()):
            implied = (above for label in given for above in lineage(label))
            chosen[place, [classes[label] for label in implied if label in classes]] = True
        return replace(self, chosen=chosen)

    @cached_property
    def answers(self) -> Floats:
        return self.chosen[self.human[self.annotated]].astype(np.float32)

    @staticmethod
    def probabilities(scores: Floats) -> Floats:
        each: Floats = expit(scores)
        return each

    @staticmethod
    def slope(probabilities: Floats, pull: Floats) -> Floats:
        return pull * probabilities * (1 - probabilities)

    @staticmethod
    def surprise(probabilities: Floats, answers: Floats) -> float:
        right = np.where(answers > 0, probabilities, 1 - probabilities)
        return -float(np.log(right + 1e-7).sum(dtype=np.float64))

    @staticmethod
    def doubts(probabilities: Floats) -> Floats:
        doubts: Floats = (probabilities * (1 - probabilities)).sum(axis=1)
        return doubts

    @staticmethod
    def with_rest(probabilities: Floats) -> Floats:
        return np.column_stack([probabilities, _NO_LABEL * (1 - probabilities).prod(axis=1)])

    def overrule(self, beliefs: Floats) -> Floats:
        if not self.always:
            return beliefs
        said = self.matches[:, self.always] @ self.leanings[self.always]
        said[self.human != ABSTAIN] = 0
        return np.where(said == 0, beliefs, np.where(said > 0, 1 - _CERTAIN, _CERTAIN))

    def denoised(self) -> Floats:
        """Each vote weighs by its rule's precision on annotations. Without votes it is zero."""
        precisions = smoothed_precisions(*self.annotated_precision())
        weights = logit(precisions)[:, None].astype(np.float32)
        odds = self.matches @ (self.leanings * weights)
        soft = self.overrule(expit(odds) * (self.votes > 0))
        soft[self.annotated] = self.answers
        return soft
