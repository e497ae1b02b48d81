"""The corpus that a saved model reads from a data file, or from a text on the command line."""

from contextlib import suppress

from regal_core.corpus.corpus import Corpus
from regal_core.corpus.input_schema import has_field
from regal_core.corpus.rows import TEXT_KEY, Row
from regal_core.corpus.table import Table
from regal_core.errors import DataError
from regal_core.kinds.protocol import Model


def read_table_corpus(model: Model, table: Table, text_column: str | None = None) -> Corpus:
    """Build texts from the columns that `model` names, or else from the table's text column."""
    schema = model.input_schema
    if not schema.text_fields and not schema.required_fields:
        return table.corpus(text_column)
    present_fields = [
        field
        for field in (*schema.text_fields, *schema.required_fields)
        if any(has_field(record, field) for record in table.records)
    ]
    # A key that only some records have is empty in the others, as it is on the server.
    rows = [
        record | {field.key: None for field in present_fields if not has_field(record, field)}
        for record in table.records
    ]
    has_text_field = any(field in present_fields for field in schema.text_fields)
    if not text_column and (has_text_field or schema.part_names):
        return schema.build_corpus(rows)
    if not text_column:
        with suppress(DataError):
            return schema.build_corpus(rows)
    return schema.build_corpus(rows, table.texts(text_column))


def read_text_corpus(model: Model, text: str, fields: Row) -> Corpus:
    """Build one document. `text` is the last text field that `fields` does not give."""
    schema = model.input_schema
    missing_fields = [
        field
        for field in schema.text_fields or schema.required_fields
        if not has_field(fields, field) and field.name not in schema.question_names
    ]
    if not missing_fields:
        return schema.build_corpus([{TEXT_KEY: text, **fields}])
    *empty_fields, text_field = sorted(missing_fields, key=lambda f: f.name in schema.part_names)
    row = {**fields, text_field.key: text} | {field.key: None for field in empty_fields}
    return schema.build_corpus([row], None if fields or schema.text_fields else [text])
