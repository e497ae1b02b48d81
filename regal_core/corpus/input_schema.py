"""How a model builds its documents from rows that have a Label Studio task's own keys."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from regal_core.corpus.corpus import Corpus
from regal_core.corpus.rows import TEXT_KEY, Row, check_length, get_text
from regal_core.corpus.task_fields import NAME_PREFIX, TextField, join_texts
from regal_core.errors import DataError

_ABSENT = object()
_URL = re.compile(r"(\w+://|/data/|/storage-data/)\S+")


@dataclass(frozen=True)
class InputSchema:
    """A row can also give its whole text as "text", and a field's text under `TextField.name`."""

    text_fields: Sequence[TextField] = ()
    """Those whose texts are joined into the document's. Empty if the model does not record them."""
    part_names: Sequence[str] = ()
    """The names of the fields that a control reads apart from the document's text."""
    question_names: Sequence[str] = ()

    @property
    def required_fields(self) -> list[TextField]:
        """The fields that `part_names` and `question_names` name."""
        names = dict.fromkeys([*self.part_names, *self.question_names])
        fields = {field.name: field for field in self.text_fields}
        return [fields.get(name) or TextField(name.removeprefix(NAME_PREFIX)) for name in names]

    def build_corpus(self, rows: Sequence[Row], texts: Sequence[str] | None = None) -> Corpus:
        """Return the corpus of `rows`, with `texts` as their texts if it is given.

        Raises:
            DataError: If a row lacks a field. A value of None is an empty text.
        """
        required_fields, completed_rows = self.required_fields, []
        for index, row in enumerate(rows):
            _check_fields(required_fields, row, index)
            extracted = {
                field.name: _read_field(field, row, index)
                for field in (*required_fields, *self.text_fields)
                if has_field(row, field)
            }
            completed_rows.append({**row, **extracted})
        if texts is None:
            texts = [check_length(self._build_text(row, n), n) for n, row in enumerate(rows)]
        return Corpus(texts, completed_rows)

    def _build_text(self, row: Row, row_index: int) -> str:
        fields = self.text_fields or self._infer_text_fields(row, row_index)
        missing_fields = [field for field in fields if not has_field(row, field)]
        if not fields or (TEXT_KEY in row and missing_fields and self._is_whole_text(row)):
            return get_text(row, row_index)
        _check_fields(missing_fields, row, row_index)
        return join_texts(_read_field(field, row, row_index) for field in fields)

    def _is_whole_text(self, row: Row) -> bool:
        """Return False if the row's "text" is one field of several that it gives."""
        keys = [field.key for field in self.text_fields if has_field(row, field)]
        return TEXT_KEY not in keys or len(keys) == 1

    def _infer_text_fields(self, row: Row, row_index: int) -> list[TextField]:
        """A format 1 model names only its required fields. One other string can be told apart."""
        required_keys = [field.key for field in self.required_fields]
        if TEXT_KEY in row or not required_keys:
            return []
        keys = [key.removeprefix(NAME_PREFIX) for key in row]
        string_keys = [
            k for k, value in zip(keys, row.values(), strict=True) if isinstance(value, str)
        ]
        other_keys = {*string_keys} - {*required_keys}
        text_keys = [
            key for key in dict.fromkeys(keys) if key in other_keys or key in required_keys
        ]
        if not self.part_names:
            text_keys = [*other_keys]
        # A control reads a field apart only if the document's text has at least two.
        if len(other_keys) > 1 or len(text_keys) < (2 if self.part_names else 1):
            raise DataError(
                f"The model does not record which fields make up a text, and document {row_index} "
                f'has the keys {list(row)}. Add "text", with the fields that the labeling config '
                "shows joined by a blank line, or export the model again."
            )
        return [TextField(key) for key in text_keys]


def has_field(row: Row, field: TextField) -> bool:
    return field.name in row or field.get_value(row, _ABSENT) is not _ABSENT


def _check_fields(fields: Iterable[TextField], row: Row, row_index: int) -> None:
    if missing_keys := [f'"{field.key}"' for field in fields if not has_field(row, field)]:
        raise DataError(
            f"The model reads {' and '.join(missing_keys)}, which document {row_index} lacks. "
            f"Its keys are {list(row)}."
        )


def _read_field(field: TextField, row: Row, row_index: int) -> str:
    if field.name in row:
        return TextField(field.key).extract_text(row[field.name])
    value: Any = field.get_value(row)
    if field.is_url and isinstance(value, str) and _URL.fullmatch(value):
        raise DataError(
            f'"{field.key}" of document {row_index} is a URL, and a saved model downloads nothing. '
            "Pass the text in its place."
        )
    try:
        return field.extract_text(value)
    except ValueError:
        raise DataError(f'"{field.key}" of document {row_index} is not valid base64.') from None
