"""What a corpus holds of each label's name, measured against names that are unrelated to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regal_core.arrays import Floats, Ints, unit_rows
from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.labels import PATH

# Every name is most similar to some documents. These model-written names give the null
# distribution of that similarity, for whichever encoder and corpus are in use.
REFERENCE_NAMES = """
    Advertising, Agriculture, Architecture, Arts, Charity, Childcare, Climate, Compliance,
    Construction, Crime, Culture, Diplomacy, Education, Elections, Energy, Engineering,
    Entertainment, Fashion, Fitness, History, Hobbies, Housing, Immigration, Industry,
    Infrastructure, Literature, Manufacturing, Mathematics, Military, Mining, Music, Nutrition,
    Parenting, Pets, Philosophy, Photography, Psychology, Religion, Research, Retirement, Safety,
    Shipping, Taxes, Tourism, Training, Transport, Volunteering, Wildlife, Public relations,
    Quality control, Human resources, Event planning, Data protection, Real estate,
    Waste disposal, Market research, Social policy, Customer loyalty, Staff meeting,
    Annual review, General notice, Special request, Open question, Expert opinion
"""


@dataclass(frozen=True)
class LabelNames:
    """Unit vectors are relative to the mean of the reference names."""

    directions: Floats
    """Shape (label_count, width)."""
    reference_directions: Floats
    """Shape (reference_count, width)."""
    mention_indices: Sequence[Ints]
    """For each label, the indices of the training rows that contain its name."""

    @classmethod
    def encode(cls, documents: Documents, labels: Sequence[str], rows: Ints) -> LabelNames:
        """Encode `labels`, and search the training `rows` of `documents` for them."""
        names = [format_name(label) for label in labels]
        vectors = documents.cache.vectors(Corpus(names))
        references = documents.cache.vectors(Corpus(map(str.strip, REFERENCE_NAMES.split(","))))
        centre = references.mean(axis=0)
        index = documents.content.index
        mention_indices = []
        for name in names:
            words = index.tokenizer.tokenize(name.rpartition(PATH)[2])
            matched_rows = index.row_of[index.find(words)] if words else np.empty(0, np.int64)
            mention_indices.append(np.flatnonzero(np.isin(rows, matched_rows)))
        return cls(unit_rows(vectors - centre), unit_rows(references - centre), mention_indices)

    def score_centroid(self, centroid: Floats) -> Floats:
        """Return each name's similarity to `centroid`, in deviations of the reference names'."""
        deviation = (self.reference_directions @ centroid).std() + 1e-9
        scores: Floats = self.directions @ centroid / deviation
        return scores


def format_name(label: str) -> str:
    """Return `label` as the encoder reads it."""
    return label.replace("_", " ")
