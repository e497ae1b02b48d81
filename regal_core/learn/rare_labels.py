"""Scores for a label that is not self-trained: it gets as many rows as its evidence implies."""

import numpy as np
from scipy.special import logit

from regal_core.arrays import Floats, Ints
from regal_core.learn.label_support import LabelEvidence
from regal_core.learn.linear import LinearScores

NAME_WEIGHT = 3.0
"""The label's name counts as this many example rows."""
NGRAM_WEIGHT = 0.4
SHARPNESS = 2.6
"""In log-odds for each standard deviation."""
CONFIRMED_ABOVE = 1.0
"""In standard deviations. An example that the label's other evidence scores lower is a stray."""
SIMILAR_ABOVE = 2.75
"""In standard deviations."""
MAX_ROWS_PER_EXAMPLE = 6
ROWS_PER_NAME_OUTLIER = 2
ABSENT_PROBABILITY = 0.1
"""Of the best row, for a label with an estimated size of zero."""


def fit_rare_labels(
    evidence: LabelEvidence, label_indices: Ints, rival_scores: Floats
) -> LinearScores:
    """Score rows by their similarity to each label's name, matches and annotations.

    Args:
        evidence: The evidence of all labels.
        label_indices: The labels to score, one for each column of the result.
        rival_scores: Shape (row_count,): the score that a label must exceed to be predicted.
    """
    features, names = evidence.features, evidence.names
    is_example = evidence.is_labelled[:, label_indices]
    weights = is_example.astype(np.float32)
    is_unclaimed = ~evidence.has_evidence & ~evidence.is_annotated
    for column, label_index in enumerate(label_indices):
        mention_indices = names.mention_indices[label_index]
        weights[mention_indices[is_unclaimed[mention_indices]], column] = 1
    pooled = features.pooled.T @ weights + NAME_WEIGHT * names.directions[label_indices].T
    ngrams = NGRAM_WEIGHT * (features.ngrams.T @ weights)
    scores = features.pooled @ pooled + features.ngrams @ ngrams

    # Both feature blocks have unit length, so this removes each row's similarity to itself.
    held_out_scores = scores - weights * (1 + NGRAM_WEIGHT)
    deviations = held_out_scores.std(axis=0)
    deviations[deviations < 1e-4] = np.inf
    z_scores = (held_out_scores - held_out_scores.mean(axis=0)) / deviations
    similar_counts = np.minimum(
        np.count_nonzero(~is_example & (z_scores > SIMILAR_ABOVE), axis=0),
        np.count_nonzero(is_example & (z_scores > CONFIRMED_ABOVE), axis=0) * MAX_ROWS_PER_EXAMPLE,
    )
    sizes = np.maximum(
        np.count_nonzero(is_example, axis=0) + similar_counts,
        ROWS_PER_NAME_OUTLIER * evidence.count_name_outliers(label_indices),
    )

    scales = SHARPNESS / deviations
    bias = _compute_bias(scores * scales - rival_scores[:, None], sizes)
    parts = (pooled * scales, ngrams * scales, bias)
    return LinearScores(*(part.astype(np.float32) for part in parts))


def _compute_bias(margins: Floats, sizes: Ints) -> Floats:
    """Return what makes `sizes` of the `margins` positive in each column."""
    descending = -np.sort(-margins, axis=0)
    columns, last_index = np.arange(len(sizes)), len(margins) - 1
    last_inside = descending[(sizes - 1).clip(0, last_index), columns]
    first_outside = descending[sizes.clip(max=last_index), columns]
    boundary_log_odds = np.where(sizes > 0, 0, logit(ABSENT_PROBABILITY))
    bias: Floats = boundary_log_odds - (last_inside + first_outside) / 2
    return bias
