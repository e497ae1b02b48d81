"""Recognizing a file that REGAL wrote, whose results are not all human answers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from regal_core.corpus.cells import as_text
from regal_core.labels import LabelIndex, label_key

RESULT_COLUMNS = ("label", "labels", "spans", "answers", "results")
PREDICTED_SOURCES = ("rules", "model")
PROBABILITY_PREFIX = "probability_"

_SOURCES = (*PREDICTED_SOURCES, "human", "none")
_SCORE = re.compile(r"|0?[.,]\d+|[01]([.,]0*)?|\d([.,]\d+)?[eE]-\d+|\d+([.,]\d+)?\s?%")
"""Empty or in [0, 1], as any spreadsheet formats it."""


@dataclass(frozen=True)
class PreviousRun:
    """The columns that an earlier command appended to a file's rows."""

    result_column: str
    score_column: str | None
    source_column: str
    probability_columns: Sequence[str]

    @property
    def columns(self) -> list[str]:
        columns = [self.result_column, self.score_column, self.source_column]
        return [*filter(None, columns), *self.probability_columns]

    def is_predicted(self, record: Mapping[str, Any]) -> bool:
        """A result in a row whose source is `none` is human, since REGAL writes none there."""
        return as_text(record.get(self.source_column)).strip().lower() in PREDICTED_SOURCES


def find_previous_run(
    columns: Sequence[str], records: Sequence[Mapping[str, Any]]
) -> PreviousRun | None:
    """Return None unless there is a result column, and `score` and `source` hold REGAL's values."""
    column_index = LabelIndex(columns)
    score_column, source_column = column_index.find("score"), column_index.find("source")
    result_columns = [column for column in columns if label_key(column) in RESULT_COLUMNS]
    if not (source_column and result_columns):
        return None
    sources = [source for r in records if (source := as_text(r.get(source_column)).strip())]
    if score_column:
        scores = [as_text(record.get(score_column)).strip() for record in records]
        is_output = _has_output_values(sources, scores)
    else:
        is_output = _has_only_output_sources(set(sources))
    if not is_output:
        return None
    probability_columns = [
        column
        for column in columns[columns.index(source_column) :]
        if column.startswith(PROBABILITY_PREFIX)
    ]
    return PreviousRun(result_columns[-1], score_column, source_column, probability_columns)


def _has_output_values(sources: Sequence[str], scores: Sequence[str]) -> bool:
    # A user may write anything as the source of a row that they corrected.
    known_count = sum(source.lower() in _SOURCES and source != "None" for source in sources)
    invalid_count = sum(not _SCORE.fullmatch(score) for score in scores)
    return 2 * known_count >= len(sources) and 2 * invalid_count < known_count


def _has_only_output_sources(sources: set[str]) -> bool:
    """Without scores, `model` and `none` alone may be values of the user's own `source` column."""
    return sources <= set(_SOURCES) and ("rules" in sources or {"human", "model"} <= sources)
