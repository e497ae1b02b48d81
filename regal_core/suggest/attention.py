"""Equation 6 of the REGAL paper: from attention on wordpieces to a score for each phrase."""

from typing import TYPE_CHECKING

import numpy as np

from regal_core.arrays import Floats
from regal_core.documents import Documents

if TYPE_CHECKING:
    from regal_core.learn.snippet_selector import Snippets


_RETRAINED_AFTER = 0.05
"""The share of a class's probability that has moved to other documents."""


def phrase_scores(documents: Documents, snippets: Snippets, gamma: float) -> Floats:
    """Phrases by classes. Attention is summed over a phrase's wordpieces."""
    phrases, lengths = documents.phrases, documents.sample.lengths
    weighted = snippets.attention * np.repeat(snippets.probabilities, lengths, axis=0)
    scores: Floats = (phrases.pieces @ weighted) / phrases.document_counts[:, None] ** gamma
    return scores


def selector_scores(documents: Documents, probabilities: Floats, gamma: float) -> Floats:
    """The scores from a SnippetSelector trained on frozen token states.

    Training it is half of a round, so it is kept until the labels of its sample have moved.
    """
    from regal_core.learn.snippet_selector import select_snippets

    sample = documents.sample
    labels, trained = probabilities[sample.rows], documents.selectors
    place = next((n for n, (taught, _) in enumerate(trained) if _is_near(taught, labels)), None)
    if place is None:
        trained.append((labels, select_snippets(sample.states, sample.lengths, labels)))
    return phrase_scores(documents, trained[-1 if place is None else place][1], gamma)


def _is_near(taught: Floats, labels: Floats) -> bool:
    """For every class, since a rare one can change wholly in a small share of the documents."""
    if taught.shape != labels.shape:
        return False
    moved = np.abs(taught - labels).sum(axis=0) / (taught + labels + 1e-9).sum(axis=0)
    return bool(moved.max() < _RETRAINED_AFTER)
