"""Class scores that are linear in the features."""

from dataclasses import dataclass

import numpy as np

from regal_core.arrays import Floats, Ints
from regal_core.learn.features import Features


@dataclass(frozen=True)
class LinearScores:
    pooled: Floats
    ngrams: Floats
    bias: Floats

    @classmethod
    def create_zeros(cls, features: Features, class_count: int) -> LinearScores:
        return cls(
            np.zeros((features.pooled.shape[1], class_count), np.float32),
            np.zeros((features.ngrams.shape[1], class_count), np.float32),
            np.zeros(class_count, np.float32),
        )

    def __call__(self, features: Features) -> Floats:
        scores: Floats = features.pooled @ self.pooled + features.ngrams @ self.ngrams + self.bias
        return scores

    def get_classes(self, class_indices: Ints) -> LinearScores:
        return LinearScores(
            self.pooled[:, class_indices], self.ngrams[:, class_indices], self.bias[class_indices]
        )

    def set_classes(self, class_indices: Ints, scores: LinearScores) -> None:
        """Overwrite the columns at `class_indices` with those of `scores`."""
        self.pooled[:, class_indices] = scores.pooled
        self.ngrams[:, class_indices] = scores.ngrams
        self.bias[class_indices] = scores.bias

    def then(self, mixing: Floats, bias: Floats) -> LinearScores:
        """The scores `self(x) @ mixing + bias`. A vector `mixing` stands for a diagonal matrix."""
        mix = np.matmul if mixing.ndim == 2 else np.multiply
        parts = (mix(self.pooled, mixing), mix(self.ngrams, mixing), mix(self.bias, mixing) + bias)
        return LinearScores(*(part.astype(np.float32) for part in parts))


def spread(scores: Floats) -> float:
    """How much the scores tell documents apart."""
    centred = scores - scores.mean(axis=0)
    return max(float((centred - centred.mean(axis=1, keepdims=True)).std()), 1e-6)
