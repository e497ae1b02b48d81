"""Single-label classification by the REGAL paper's own method, as the preset "paper"."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from regal_core.arrays import Floats, Ints, Mask
from regal_core.denoise.denoisers import SnorkelLabelModel, denoise
from regal_core.denoise.label_matrix import ABSTAIN, LabelMatrix
from regal_core.documents import Documents
from regal_core.errors import NothingToLearnError
from regal_core.kinds.classification import Classification
from regal_core.kinds.document_labels import LabelFit, LabelModel, classes_of
from regal_core.kinds.protocol import Saved, State, Supervision
from regal_core.options import Options
from regal_core.rules.rule import Rule, settle
from regal_core.suggest.attention import phrase_scores
from regal_core.suggest.proposer import Suggestion

if TYPE_CHECKING:
    from regal_core.encoder.fine_tuning import TunedEncoder


@dataclass(frozen=True)
class PaperModel(LabelModel):
    network: TunedEncoder
    kind = "classification-paper"

    def beliefs(self, documents: Documents) -> Floats:
        return self.network.read(documents.content.texts, documents.progress).probabilities

    def own_state(self) -> State:
        return {}, {name: value.cpu().numpy() for name, value in self.network.state_dict().items()}


@dataclass(frozen=True)
class PaperFit(LabelFit):
    model: PaperModel

    def suggest(self, count: int, asked: Sequence[Rule]) -> list[Suggestion]:
        documents = self.documents
        snippets = self.model.network.read(
            [documents.content.texts[n] for n in documents.sample.rows]
        )
        scores = phrase_scores(documents, snippets, self.options.gamma)
        return self._proposer(asked).top_phrases(scores, count)


class PaperClassification(Classification):
    name = PaperModel.kind

    def fit(self, documents: Documents, supervision: Supervision, options: Options) -> PaperFit:
        from regal_core.encoder.fine_tuning import TunedEncoder

        labels, verdicts = classes_of(supervision), settle(supervision.rules)
        accepted = [rule for rule in verdicts if rule.accepted]
        matrix = LabelMatrix.build(documents.matcher, accepted, supervision.annotations, labels)
        soft = denoise(matrix, SnorkelLabelModel())
        rows = training_rows(matrix, soft, labels)

        encoder = documents.cache.encoder
        network = TunedEncoder(encoder, len(labels))
        texts = [documents.content.texts[row] for row in rows]
        windows = network.windows(texts)
        places = [documents.content_matcher.offsets(rule.query, rows) for rule in accepted]
        hidden = [
            rule_words([place for own in places for place in own.get(row, ())], window.offsets)
            for row, window in zip(rows.tolist(), windows, strict=True)
        ]
        network.fit(windows, hidden, soft[rows], documents.progress)

        model = PaperModel(encoder, labels, accepted, documents.boilerplate, network)
        predicted = matrix.overrule(model.beliefs(documents))
        probabilities = np.where((matrix.human != ABSTAIN)[:, None], soft, predicted)
        return PaperFit(model, documents, verdicts, matrix, probabilities, options)

    def restore(self, saved: Saved) -> PaperModel:
        import torch

        from regal_core.encoder.fine_tuning import TunedEncoder

        encoder, labels, *_ = saved.common
        network = TunedEncoder(encoder, len(labels))
        network.load_state_dict(
            {name: torch.tensor(saved.arrays[name]) for name in network.state_dict()}
        )
        return PaperModel(*saved.common, network)


def training_rows(matrix: LabelMatrix, soft: Floats, labels: Sequence[str]) -> Ints:
    """As many rows of each class. With two classes, a row needs two votes or an annotation."""
    needed = 2 if len(labels) == 2 else 1
    is_enough = (matrix.votes.sum(axis=1) >= needed) | (matrix.human != ABSTAIN)
    by_class = [np.flatnonzero(is_enough & (soft.argmax(axis=1) == n)) for n in range(len(labels))]
    count = min(map(len, by_class))
    if not count:
        label = labels[[*map(len, by_class)].index(0)]
        raise NothingToLearnError(
            f'The paper\'s preset needs a document of "{label}" that is annotated or that '
            f"{'two rules match' if needed == 2 else 'a rule matches'}. Add rules for it."
        )
    random = np.random.default_rng(0)
    return np.concatenate([random.choice(rows, count, replace=False) for rows in by_class])


def rule_words(matches: Sequence[tuple[int, int]], offsets: Ints) -> Mask:
    """Which wordpieces, given by where they end, are part of a rule's match."""
    hidden = np.zeros(len(offsets), bool)
    for start, end in matches:
        hidden |= (offsets > start) & (offsets <= end)
    return hidden
