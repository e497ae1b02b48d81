"""Self-training for the labels that the corpus supports, and rare-label scores for the others."""

from collections.abc import Callable

import numpy as np
from scipy.special import logit, logsumexp

from regal_core.arrays import Floats, Ints, Mask
from regal_core.denoise.label_matrix import MANY_CLASSES
from regal_core.learn.label_support import LabelEvidence, Support, measure_support
from regal_core.learn.linear import LinearScores
from regal_core.learn.rare_labels import fit_rare_labels

MAX_REFIT_COUNT = 6
GRADUAL_REFIT_COUNT = 3
RETESTED_SHARE = 0.25
"""Of the labels that fail in a gradual pass: the best ones stay, and are tested again."""
MIN_EVIDENCED_COUNT = 2


def train_supported_labels(
    evidence: LabelEvidence,
    self_train: Callable[[Ints], LinearScores],
    threshold: float | None = None,
) -> LinearScores:
    """Self-train all labels, then again without those whose classes have no support.

    Args:
        evidence: The evidence of all labels.
        self_train: Returns one column of scores for each label index that it is given.
        threshold: The probability above which a label is predicted, or None if every row has
            exactly one label.

    Returns:
        Scores for all labels. If all are supported, the first result of `self_train`.
    """
    features, label_count = evidence.features, len(evidence.has_rules)
    is_exclusive = threshold is None
    is_trained = np.ones(label_count, bool)
    scores = self_train(np.arange(label_count))
    for refit_index in range(MAX_REFIT_COUNT):
        is_member = np.zeros((len(features), label_count), bool)
        is_member[:, is_trained] = _assign_rows(scores(features), threshold)
        support = measure_support(evidence, is_member, is_exclusive=is_exclusive)
        is_large = np.count_nonzero(is_trained) > MANY_CLASSES
        is_gradual = is_exclusive and refit_index < GRADUAL_REFIT_COUNT and not is_large
        is_removed = _select_removed(support, is_trained, is_gradual=is_gradual)
        # A class that is empty now would grow into the rows that the removed ones leave.
        is_retained = is_trained & ~is_removed & ~support.is_empty
        if not is_removed.any() or (is_exclusive and not is_retained.any()):
            break
        is_trained = is_retained
        if not is_trained.any():
            break
        trained_indices = np.flatnonzero(is_trained)
        if len(trained_indices) > MANY_CLASSES:
            # One class of so many has too few rows to have distorted the others.
            scores = scores.get_classes(trained_indices)
            break
        scores = self_train(trained_indices)
    if is_trained.all():
        return scores

    if threshold is None:
        rival_scores = logsumexp(scores(features), axis=1)
    else:
        rival_scores = np.full(len(features), logit(threshold))
    rare_indices = np.flatnonzero(~is_trained)
    merged = LinearScores.create_zeros(features, label_count)
    merged.set_classes(rare_indices, fit_rare_labels(evidence, rare_indices, rival_scores))
    if is_trained.any():
        merged.set_classes(np.flatnonzero(is_trained), scores)
    return merged


def _assign_rows(scores: Floats, threshold: float | None) -> Mask:
    if threshold is None:
        is_best: Mask = scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])
        return is_best
    return scores > float(logit(threshold))


def _select_removed(support: Support, is_trained: Mask, *, is_gradual: bool) -> Mask:
    """Select unsupported labels: with `is_gradual`, only the worst of them.

    A real class also fails while absent labels divide its rows, and passes once they are gone.
    """
    is_unsupported = support.deficits > 0
    is_contradicted = is_unsupported & support.is_contradicted
    # Where most names say little to the encoder, one that fails is no worse than the others.
    is_comparable = (
        np.count_nonzero(support.is_evidenced) >= MIN_EVIDENCED_COUNT
        or support.is_identified[is_trained].mean() > 0.5
    )
    if not is_comparable or (is_gradual and is_contradicted.any()):
        return is_contradicted
    if is_gradual and is_unsupported.any():
        return support.deficits >= np.quantile(support.deficits[is_unsupported], RETESTED_SHARE)
    return is_unsupported
