"""A model as a folder: `model.json` and `weights.safetensors`."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from regal_core.corpus.task_fields import TextField
from regal_core.corpus.tokens import TOKENIZERS, Tokenizer
from regal_core.errors import DataError
from regal_core.files import replacing, write_text
from regal_core.kinds import KINDS
from regal_core.kinds.protocol import Model, Saved
from regal_core.rules.conditions import Function
from regal_core.rules.library import Library
from regal_core.rules.query_parser import PART
from regal_core.rules.rule import Rule
from regal_core.rules.rules_file import RuleSet
from regal_core.rules.source import Source

FORMAT = 2

VALUES = "model.json"
ARRAYS = "weights.safetensors"

_FORMAT_1_DEFAULTS = {"tokenizer": 1, "text_fields": []}


def save_model(model: Model, folder: Path | str) -> None:
    values, arrays = model.state()
    try:
        with replacing(Path(folder, ARRAYS)) as scratch:
            scratch.write_bytes(save({k: np.ascontiguousarray(v) for k, v in arrays.items()}))
        header = {
            "format": FORMAT,
            "tokenizer": model.tokenizer.version,
            "text_fields": [*map(_serialize_field, model.text_fields)],
        }
        described = header | values | _rule_values(model.rules)
        write_text(Path(folder, VALUES), json.dumps(described, indent=2))
    except OSError as error:
        raise DataError(f"Cannot save the model in {folder}: {error.strerror}.") from error


def load_model(folder: Path | str, functions: Iterable[Rule] = ()) -> Model:
    """Code is never saved, so a model that used `function_rules` must be given them again."""
    try:
        values = json.loads(Path(folder, VALUES).read_bytes())
        if values["format"] > FORMAT:
            raise DataError(
                f"{folder} was saved by a newer release of REGAL, in format {values['format']}. "
                f"This release reads formats up to {FORMAT}. Upgrade to open it."
            )
        if values["format"] == 1:
            values |= _FORMAT_1_DEFAULTS
        tokenizer = TOKENIZERS[values["tokenizer"]]
        rules = _rules(values, functions, tokenizer)
        model = KINDS[values["kind"]].restore(Saved(values, load_file(Path(folder, ARRAYS)), rules))
        text_fields = [*map(_deserialize_field, values["text_fields"])]
        return replace(model, tokenizer=tokenizer, text_fields=text_fields)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise DataError(
            f"{folder} does not hold a whole model ({error}). "
            "Make one with: regal label --save-model"
        ) from error


def _serialize_field(field: TextField) -> dict[str, Any]:
    return {
        "key": field.key,
        "is_url": field.is_url,
        "is_html": field.is_html,
        "paragraph_key": field.paragraph_key,
        "base64_charset": field.base64_charset,
    }


def _deserialize_field(item: dict[str, Any]) -> TextField:
    return TextField(
        item["key"], item["is_url"], item["is_html"], item["paragraph_key"], item["base64_charset"]
    )


def _rule_values(rules: Sequence[Rule]) -> dict[str, Any]:
    sources = RuleSet(list(rules)).sources
    return {
        "rules": [
            {
                "query": rule.text,
                "label": rule.label,
                "verdict": rule.verdict,
                "against": rule.against,
            }
            for rule in rules
        ],
        "sources": {source.file_name: source.text for source in sources},
    }


def _rules(values: dict[str, Any], functions: Iterable[Rule], tokenizer: Tokenizer) -> list[Rule]:
    queries = (rule.query for rule in functions if isinstance(rule.query, Function))
    library = Library(
        starmap(Source.of, values["sources"].items()),
        functions={f"{query.name}{PART}{query.vote}": query for query in queries},
        tokenizer=tokenizer,
    )
    return [
        replace(
            Rule.of(item["query"], item["label"], library, accepted=item["verdict"] != "reject"),
            always=item["verdict"] == "always",
            against=item["against"],
        )
        for item in values["rules"]
    ]
