"""The text of a task, as its annotator reads it."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from regal_backend.studio.label_config import LabelConfig
from regal_core.corpus.annotations import Json
from regal_core.corpus.corpus import MAX_CHARACTERS, TOO_LONG, content_key
from regal_core.corpus.table import as_text
from regal_core.corpus.task_fields import TextField, join_texts
from regal_core.errors import RegalError
from regal_core.kinds.length_limit import MAX_SPAN_CHARACTERS, TOO_LONG_FOR_SPANS


class TextError(RegalError):
    """Why a task has no text that we can use."""

    def __init__(self, message: str, *, may_pass: bool = False) -> None:
        super().__init__(message)
        self.may_pass = may_pass


def source_key(data: Json, fields: Sequence[TextField]) -> bytes:
    """Changes when the task's text does, and needs no download."""
    return content_key(json.dumps([field.get_value(data) for field in fields], sort_keys=True))


def field_texts(data: Json, config: LabelConfig, fetch: Callable[[str], str]) -> dict[str, str]:
    texts = {
        field.name: _field_text(field.get_value(data), field, fetch) for field in config.fields
    }
    if sum(map(len, texts.values())) > MAX_CHARACTERS:
        raise TextError(TOO_LONG)
    if any(len(texts[control.field.name]) > MAX_SPAN_CHARACTERS for control in config.markings):
        raise TextError(TOO_LONG_FOR_SPANS)
    return texts


def task_text(texts: Mapping[str, str], config: LabelConfig) -> str:
    return join_texts(texts.get(field.name) for field in config.read)


def row_fields(data: Json, texts: Mapping[str, str], config: LabelConfig) -> Json:
    """With each shown text apart too, for spans and questions."""
    if len(config.fields) == 1:
        return data
    return data | {field.name: texts.get(field.name, "") for field in config.fields}


def _field_text(value: Any, field: TextField, fetch: Callable[[str], str]) -> str:
    if field.is_url and value:
        value = fetch(as_text(value))
        if field.paragraph_key:
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
    try:
        return field.extract_text(value)
    except ValueError:
        raise TextError(f"{field.name} is not valid base64") from None
