"""Whether the corpus supports the class that self-training grew for a label.

Self-training gives every label a share of the corpus, also a label that the corpus does not
contain. A grown class is supported if its votes or annotations are in proportion to its size, if
its name describes it, or if it is a cluster apart from the other labels' evidence.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regal_core.arrays import Floats, Ints, Mask
from regal_core.learn.features import Features
from regal_core.learn.label_names import LabelNames

SUFFICIENT_COUNT = 50
"""This many voted or annotated rows support a class of any size."""
SUFFICIENT_RATIO = 0.7
"""Of the evidence that a class of its size is expected to have. It falls as the count grows."""
SUFFICIENT_MENTION_SHARE = 0.07
"""Of a class's rows, that contain its name."""
SUFFICIENT_MENTION_COUNT = 10
"""In place of that share, for a label that takes no rows from other labels."""
SUFFICIENT_OUTLIER_SHARE = 0.15
"""Of a class's size: rows anywhere that stand out as similar to its name, should it drift."""
INFORMATIVE_NAME_SCORE = 2.5
"""Unrelated names reach this score."""
SUFFICIENT_NAME_SCORE = 3.5
MAX_OVERLAP = 0.07
"""For a class with no evidence and an uninformative name."""
# The same two limits for a label whose own rules or the annotations should have found its class.
CONTRADICTED_NAME_SCORE = 5.0
CONTRADICTED_MAX_OVERLAP = 0.04
OVERLAP_PER_RATIO = 0.35
OVERLAP_PER_NAME_SCORE = 0.15
MAX_RULE_RECALL = 0.12
"""The share of a class that its rules are expected to match at most."""
FALLBACK_RULE_RECALL = 0.05
"""Expected of a label's rules when no other label's rules match."""
DEFAULT_FOREIGN_RATE = 0.3
PRIOR_FOREIGN_RATE = 0.1
PRIOR_FOREIGN_COUNT = 3
MIN_EXPECTED_COUNT = 5
"""With fewer expected annotations than this, finding none is no evidence against a class."""
MAX_PROBED_ROWS = 200


@dataclass(frozen=True)
class LabelEvidence:
    """The votes, annotations and names of the labels, over the training rows."""

    features: Features
    soft_labels: Floats
    """Shape (row_count, label_count). Zero where a row has no vote or annotation for a label."""
    is_annotated: Mask
    has_rules: Mask
    """Whether each label has an accepted rule that votes for it, with or without matches."""
    catch_all_index: int | None
    encode_names: Callable[[], LabelNames]

    @cached_property
    def names(self) -> LabelNames:
        return self.encode_names()

    @cached_property
    def is_labelled(self) -> Mask:
        return self.soft_labels > 0

    @cached_property
    def has_evidence(self) -> Mask:
        has_evidence: Mask = self.is_labelled.any(axis=1)
        return has_evidence

    @cached_property
    def annotation_counts(self) -> Ints:
        return np.count_nonzero(self.is_labelled[self.is_annotated], axis=0)

    @cached_property
    def vote_counts(self) -> Ints:
        return np.count_nonzero(self.is_labelled[~self.is_annotated], axis=0)

    def count_name_outliers(self, label_indices: Ints) -> Ints:
        """Count the rows more similar to each name than a typical reference name's best row is."""
        states, names = self.features.pooled, self.names
        threshold = np.median((states @ names.reference_directions.T).max(axis=0))
        similarities = states[~self.is_annotated] @ names.directions[label_indices].T
        counts: Ints = np.count_nonzero(similarities > threshold, axis=0)
        return counts


@dataclass(frozen=True)
class Support:
    """Arrays of shape (label_count,)."""

    deficits: Floats
    """How far each class is from being supported. Zero for a supported or an empty class."""
    is_evidenced: Mask
    """Whether votes or annotations back a label's class, or it is the catch-all."""
    is_identified: Mask
    """Whether a label's evidence or its name, and not only a cluster, backs its class."""
    is_contradicted: Mask
    """Whether a label's own rules, or the annotations, would have found a class of that size."""
    is_empty: Mask
    """Whether a label other than the catch-all has neither rows nor evidence."""


def measure_support(evidence: LabelEvidence, is_member: Mask, *, is_exclusive: bool) -> Support:
    """Test each grown class.

    Args:
        evidence: What self-training started from.
        is_member: Shape (row_count, label_count): the rows that self-training gave each label.
        is_exclusive: Whether every row has exactly one label.
    """
    sizes = np.count_nonzero(is_member, axis=0)
    expected_annotations = sizes * evidence.is_annotated.mean()
    ratios = np.maximum(
        evidence.annotation_counts / (expected_annotations + 1),
        # Any keyword may have one stray match.
        (evidence.vote_counts - 1).clip(min=0) / (_estimate_vote_counts(evidence, is_member) + 1),
    )
    counts = evidence.annotation_counts + evidence.vote_counts
    min_ratios = SUFFICIENT_RATIO * (1 - counts / SUFFICIENT_COUNT)
    is_catch_all = np.arange(len(sizes)) == evidence.catch_all_index
    is_doubtful = (counts < sizes) & (ratios < min_ratios) & ~is_catch_all

    is_contradicted = evidence.has_rules | (expected_annotations >= MIN_EXPECTED_COUNT)
    min_name_scores = np.where(is_contradicted, CONTRADICTED_NAME_SCORE, SUFFICIENT_NAME_SCORE)
    max_overlaps = np.where(is_contradicted, CONTRADICTED_MAX_OVERLAP, MAX_OVERLAP)
    if is_exclusive and is_catch_all.any():
        # A catch-all consists of clusters, so to be one is no support.
        max_overlaps[:] = 0
    is_evidenced = ~is_doubtful & (sizes > 0)
    deficits, is_identified = np.zeros(len(sizes)), is_evidenced.copy()
    outlier_counts = np.zeros(len(sizes), np.int64)
    if is_doubtful.any():
        outlier_counts[is_doubtful] = evidence.count_name_outliers(np.flatnonzero(is_doubtful))
    for index in np.flatnonzero(is_doubtful).tolist():
        is_inside, names = is_member[:, index], evidence.names
        mention_count = is_inside[names.mention_indices[index]].sum()
        mention_share = (mention_count - 1) / sizes[index]
        name_scores = names.score_centroid(evidence.features.pooled[is_inside].mean(axis=0))
        is_identified[index] = (
            mention_share >= SUFFICIENT_MENTION_SHARE
            or (not is_exclusive and mention_count >= SUFFICIENT_MENTION_COUNT)
            or name_scores[index] >= min_name_scores[index]
            or outlier_counts[index] - 1 >= SUFFICIENT_OUTLIER_SHARE * sizes[index]
        )
        if is_identified[index]:
            continue
        # A catch-all, or having no label, already explains the rows that are far from all
        # evidence, so the other labels' evidence says nothing there.
        rival_score = None
        if is_exclusive and evidence.catch_all_index is None:
            rival_score = np.delete(name_scores, index)[np.delete(sizes, index) > 0].max(initial=-9)
        overlap = _measure_overlap(evidence, index, is_inside, rival_score)
        name_margin = max(0, name_scores[index] - INFORMATIVE_NAME_SCORE)
        allowance = OVERLAP_PER_RATIO * ratios[index] + OVERLAP_PER_NAME_SCORE * name_margin
        deficits[index] = max(0, overlap - max_overlaps[index] - allowance)
    is_empty = (sizes == 0) & (counts == 0) & ~is_catch_all
    return Support(deficits, is_evidenced, is_identified, is_contradicted, is_empty)


def _estimate_vote_counts(evidence: LabelEvidence, is_member: Mask) -> Floats:
    """Return each label's vote count if its rules had the recall of the other labels' rules."""
    sizes = np.count_nonzero(is_member[~evidence.is_annotated], axis=0)
    votes = evidence.vote_counts
    voted_sizes = np.maximum(sizes, votes) * (votes > 0)
    other_votes, other_sizes = votes.sum() - votes, voted_sizes.sum() - voted_sizes
    recalls = np.where(other_votes > 0, other_votes / other_sizes.clip(min=1), FALLBACK_RULE_RECALL)
    expected: Floats = sizes * recalls.clip(max=MAX_RULE_RECALL)
    return expected


def _measure_overlap(
    evidence: LabelEvidence, label_index: int, is_inside: Mask, rival_score: float | None
) -> float:
    """Return up to about 1 for a random set of rows, and 0 for a cluster of its own.

    It is the product of two rates among the class's nearest neighbours, each relative to chance:
    of rows outside the class, and of rows with evidence for another label.

    Args:
        evidence: The evidence of all labels.
        label_index: The label of the class.
        is_inside: Shape (row_count,): the rows of the class.
        rival_score: The best name score that another label has for the class, which sets the prior
            of the second rate. With None, that rate is `DEFAULT_FOREIGN_RATE`.
    """
    if is_inside.all():
        return DEFAULT_FOREIGN_RATE if rival_score is None else 0
    neighbour_indices = _find_neighbours(evidence.features.pooled, np.flatnonzero(is_inside))
    outside_rate = float((~is_inside)[neighbour_indices].mean() / (~is_inside).mean())
    if rival_score is None:
        return outside_rate * DEFAULT_FOREIGN_RATE

    is_foreign = evidence.has_evidence & ~evidence.is_labelled[:, label_index]
    size = np.count_nonzero(is_inside)
    observed_count = size * is_foreign[neighbour_indices].mean()
    expected_count = size * is_foreign[~is_inside].mean()
    prior_rate = min(PRIOR_FOREIGN_RATE * np.exp(rival_score), DEFAULT_FOREIGN_RATE)
    observed_count += prior_rate * PRIOR_FOREIGN_COUNT
    return outside_rate * float(observed_count / (expected_count + PRIOR_FOREIGN_COUNT))


def _find_neighbours(states: Floats, row_indices: Ints) -> Ints:
    """Return the indices of the nearest other rows to a sample of the rows at `row_indices`."""
    probed_indices = row_indices[:: 1 + len(row_indices) // MAX_PROBED_ROWS]
    similarities = states[probed_indices] @ states.T
    similarities[np.arange(len(probed_indices)), probed_indices] = -np.inf
    # One row in eighty, but few enough that a small class can hold its own neighbours.
    count = min(max(12, len(states) // 80), max(3, len(row_indices) // 5), len(states) - 1)
    return np.argpartition(-similarities, count - 1, axis=1)[:, :count]
