"""A data file's rows, and which of their fields are the text and the annotation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from regal_core.corpus.annotations import Annotation, Prefill
from regal_core.corpus.cells import as_list, as_text, is_filled
from regal_core.corpus.corpus import MAX_CHARACTERS, TOO_LONG, Corpus
from regal_core.corpus.limits import TEXT_LIMIT
from regal_core.corpus.previous_run import PreviousRun, find_previous_run
from regal_core.corpus.text_column import TEXT_COLUMNS, check_texts, find_text_column
from regal_core.errors import DataError
from regal_core.labels import find_label, label_key

__all__ = ["Record", "StudioExport", "Table", "as_list", "as_text", "name_columns"]

Record = dict[str, Any]


@dataclass(frozen=True)
class StudioExport:
    """What a Label Studio export holds besides its rows.

    Attributes:
        annotations: By row, oldest first.
        data_columns: The columns that may hold a task's text.
        is_flat: Whether the format is CSV, TSV or JSON-MIN.
        plain_controls: Columns of a flat export with bare strings, as a choice or a TextArea has.
        uncertain_controls: Those of `plain_controls` that may also be task data.
        remarks: What a flat export does not record, and what was assumed.
    """

    annotations: Sequence[Sequence[Annotation]]
    data_columns: Sequence[str]
    is_flat: bool = False
    plain_controls: Collection[str] = ()
    uncertain_controls: Collection[str] = ()
    remarks: Sequence[str] = ()


def name_columns(
    data_keys: Collection[str], controls: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the column name of each key of the task data, and of each control.

    If both have one name, the data becomes `input_<name>`, unless the name marks it as the text.
    """
    data_names, control_names = {key: key for key in data_keys}, {name: name for name in controls}
    for name in data_names.keys() & control_names.keys():
        if label_key(name) in TEXT_COLUMNS:
            control_names[name] = f"annotation_{name}"
        else:
            while data_names[name] in data_keys or data_names[name] in controls:
                data_names[name] = f"input_{data_names[name]}"
    return data_names, control_names


@dataclass(frozen=True)
class Table:
    name: str
    records: list[Record]
    export: StudioExport | None = None

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for record in self.records for column in record))

    @cached_property
    def previous_run(self) -> PreviousRun | None:
        return find_previous_run(self.columns, self.records)

    @property
    def prefills(self) -> Mapping[int, Prefill]:
        """For the rows of an export whose latest annotation started from a prediction."""
        latest = {
            row: annotation.prefill
            for row, annotations in enumerate(self.export.annotations if self.export else [])
            for annotation in annotations
            if annotation.status == "used"
        }
        return {row: prefill for row, prefill in latest.items() if prefill}

    def texts(self, column: str | None = None) -> list[str]:
        found = self.get_text_column(column)
        cells = [record.get(found) for record in self.records]
        texts = [as_text(cell) for cell in cells]
        for row, text in enumerate(texts, 1):
            if len(text) > MAX_CHARACTERS:
                raise DataError(f"{self.name}: row {row} cannot be used, because {TOO_LONG}.")
        TEXT_LIMIT.check(sum(map(len, texts)), self.name)
        is_trusted = bool(column) and self.export is None
        check_texts(cells, f'{self.name}: the column "{found}"', is_trusted=is_trusted)
        return texts

    def corpus(self, column: str | None = None) -> Corpus:
        return Corpus(self.texts(column), self.records)

    def get_text_column(self, requested_column: str | None = None) -> str:
        if requested_column:
            return self.require_column(requested_column)
        columns = self.export.data_columns if self.export else self.columns
        if found := find_text_column(columns, self.records):
            return found
        raise DataError(
            f"Cannot tell which column of {self.name} holds the text. "
            f"Choose one with --text-column: {', '.join(columns or self.columns)}."
        )

    def require_column(self, name: str) -> str:
        found = find_label(name, self.columns)
        if found is None:
            raise DataError(
                f'{self.name} has no column "{name}". Its columns are: {", ".join(self.columns)}.'
            )
        return found

    def get_human_cells(self, column: str) -> dict[int, object]:
        """Return the filled cells of `column` by row, without the predictions of a previous run."""
        predicted_cells = self.get_predicted_cells(column)
        return {
            row: record[column]
            for row, record in enumerate(self.records)
            if row not in predicted_cells and is_filled(record.get(column))
        }

    def get_predicted_cells(self, column: str) -> dict[int, object]:
        """Return the predictions that a previous run wrote to `column`, by row."""
        run = self.previous_run
        if run is None or label_key(run.result_column) != label_key(column):
            return {}
        return {
            row: record[run.result_column]
            for row, record in enumerate(self.records)
            if run.is_predicted(record) and is_filled(record.get(run.result_column))
        }
