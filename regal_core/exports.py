"""Labelled rows, written in the format that a file's name asks for."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from regal_core.arrays import Floats
from regal_core.corpus import tagged
from regal_core.corpus.previous_run import PROBABILITY_PREFIX
from regal_core.corpus.readers import file_format
from regal_core.corpus.table import Table
from regal_core.corpus.writers import TABLE_FORMATS, check_output, write_file, write_results
from regal_core.denoise.label_matrix import LabelMatrix
from regal_core.documents import Documents
from regal_core.errors import DataError
from regal_core.kinds.protocol import NO_PREDICTION, Prediction, TaskKind
from regal_core.rules.rule import Rule

FORMATS = (*TABLE_FORMATS, ".conll", ".spacy", ".npz")


def check_export(path: Path, kind: TaskKind) -> None:
    """Refuse what cannot be written, before the work that would fill it."""
    check_output(path, FORMATS)
    extension = file_format(path)[0]
    if extension == ".conll" and not kind.needs_places:
        raise DataError(f"{path}: CoNLL holds spans, and these are labels of whole documents.")
    if extension == ".npz" and kind.needs_places:
        raise DataError(f"{path}: a label matrix holds labels of whole documents, and not spans.")


@dataclass(frozen=True)
class Export:
    table: Table
    documents: Documents
    kind: TaskKind
    predictions: Sequence[Prediction]
    labels: Sequence[str]
    rules: Sequence[Rule]
    chances: Mapping[str, Floats] = field(default_factory=dict)

    def above(self, least_score: float) -> Export:
        """A row that scores less keeps its place, and has no result."""
        kept = [p if (p.score or 0) >= least_score else NO_PREDICTION for p in self.predictions]
        return replace(self, predictions=kept)

    def write(self, path: Path) -> None:
        check_export(path, self.kind)
        results, scores, sources = ([item[n] for item in self.predictions] for n in range(3))
        texts = zip(self.documents.corpus.texts, results, strict=True)
        labelled = ((text, result) for text, result in texts if result is not None)
        match file_format(path)[0]:
            case ".conll":
                write_file(path, tagged.conll(labelled))
            case ".spacy":
                classes = [] if self.kind.needs_places else self._named_labels
                write_file(path, tagged.doc_bin(labelled, classes))
            case ".npz":
                write_file(path, self._label_matrix())
            case _:
                columns = {self.kind.result_column: results, "score": scores, "source": sources}
                for label, own in self.chances.items():
                    listed = own.astype(float).round(4).tolist()
                    columns[PROBABILITY_PREFIX + label] = [p if p == p else None for p in listed]
                write_results(path, self.table, columns)

    @property
    def _named_labels(self) -> list[str]:
        """A model of one label has a second class with an empty name, for all other documents."""
        return [label for label in self.labels if label]

    def _label_matrix(self) -> bytes:
        """Snorkel has no vote against a label, except as a vote for the other of two classes."""
        has_exclusive_labels = self.kind.result_column == "label"
        rules = [
            rule
            for rule in self.rules
            if rule.accepted and (has_exclusive_labels or not rule.against)
        ]
        labels = self._named_labels
        matrix = LabelMatrix.build(self.documents.matcher, rules, {}, labels).supporting()
        stream = io.BytesIO()
        np.savez_compressed(
            stream,
            L=matrix.to_snorkel()[:, :-1],
            labels=np.array(labels, str),
            rules=np.array([*map(str, matrix.names)], str),
        )
        return stream.getvalue()
