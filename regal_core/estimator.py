"""REGAL as a scikit-learn estimator, for one label a text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from regal_core.arrays import Floats
from regal_core.assess.assessment import assess
from regal_core.assess.findings import Assessment
from regal_core.corpus.rows import build_corpus, read_column
from regal_core.corpus.table import as_text
from regal_core.documents import Documents
from regal_core.encoder.cache import shared_cache
from regal_core.errors import DataError
from regal_core.kinds.protocol import Supervision
from regal_core.labels import distinct_labels
from regal_core.round import run_round
from regal_core.rules.rules_file import parse_rules
from regal_core.saved_model import save_model
from regal_core.suggest.proposer import Suggestion

_UNLABELLED = ("", "-1", "<NA>")


class RegalClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`rules` are the lines of a `.rules` file. In `y`, None, NaN and -1 mean unlabelled.

    `X` is a sequence of texts, a single column, or a table with a column "text".
    """

    def __init__(
        self,
        rules: str | Sequence[str] = (),
        encoder: str | None = None,
        cache_dir: str | Path | None = None,
    ) -> None:
        self.rules = rules
        self.encoder = encoder
        self.cache_dir = cache_dir

    def fit(self, X: object, y: Iterable[Any] | None = None) -> Self:
        corpus, given = build_corpus(X), [] if y is None else read_column(y)
        if y is not None and len(given) != len(corpus):
            raise DataError(f"X has {len(corpus):,} texts, and y has {len(given):,} labels.")
        names = enumerate(as_text(value).strip() for value in given)
        annotations = {row: name for row, name in names if name not in _UNLABELLED}
        values = {name: given[row] for row, name in annotations.items()}
        text = self.rules if isinstance(self.rules, str) else "\n".join(self.rules)
        voted = (rule.label for rule in parse_rules(text) if not rule.is_open)
        labels = sorted({*values, *distinct_labels([*values, *voted])})
        if len(labels) < 2:
            raise DataError("The rules and y together must name at least two labels.")

        folder = self.cache_dir or user_cache_path("regal")
        self._documents = Documents(corpus, folder, self.encoder)
        supervision = Supervision(labels, parse_rules(text, labels), annotations)
        self._round = run_round(self._documents, supervision)
        self.model_ = self._round.model
        classes = np.array([values.get(label, label) for label in labels])
        self._labels = [labels[n] for n in np.argsort(classes)]
        self.classes_ = np.sort(classes)
        fitted = np.column_stack([self._round.fit.chances[label] for label in self._labels])
        self.transduction_ = self.classes_[fitted.argmax(axis=1)]
        return self

    def predict_proba(self, X: object) -> Floats:
        check_is_fitted(self)
        if not len(corpus := build_corpus(X)):
            return np.empty((0, len(self.classes_)), np.float32)
        cache = shared_cache(Path(self.cache_dir or user_cache_path("regal")), self.model_.encoder)
        chances = self.model_.chances(self.model_.reading(corpus, cache))
        return np.column_stack([chances[label] for label in self._labels])

    def predict(self, X: object) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        predicted: NDArray[Any] = self.classes_[best]
        return predicted

    def suggest(self, count: int = 10) -> list[Suggestion]:
        check_is_fitted(self)
        return self._round.fit.suggest(count, [])

    def assess(self) -> Assessment:
        check_is_fitted(self)
        return assess(self._documents, self._round)

    def save(self, folder: Path | str) -> None:
        check_is_fitted(self)
        save_model(self.model_, folder)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle predicts. The training corpus, which `suggest` and `assess` need, stays out."""
        return {
            k: v for k, v in super().__getstate__().items() if k not in ("_documents", "_round")
        }
