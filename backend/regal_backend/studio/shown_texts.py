"""The task data that a labeling config shows as text."""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from regal_backend.studio.config_tags import (
    VARIABLE,
    Ancestors,
    get_attribute,
    get_tag_type,
    get_value,
    is_repeated,
)
from regal_core.corpus.task_fields import TextField
from regal_core.labels import label_key

TEXT_TAGS = ("text", "hypertext", "paragraphs")
"""The tags that a learned control can point at."""

_READ_TAGS = (*TEXT_TAGS, "header", "markdown")
_UNREAD_TAGS = (
    *("table", "list", "chat", "dialog", "pdf"),
    *("image", "audio", "audioplus", "video", "timeseries"),
)
_ORDINAL = r"one|two|three|four|five|first|second|third|fourth|fifth|left|right|\d+"
_ENUMERATOR_IN_KEY = re.compile(
    rf"(?i:_?(?:{_ORDINAL})$|^(?:{_ORDINAL}|[a-e])_|_[a-e]$|^[a-e]$)|(?<=[a-z])[A-E]$|\[\d+\]"
)
_ENUMERATOR_IN_LABEL = re.compile(rf"(?i)\b(?:{_ORDINAL}|[a-e])\b")


def parse_text_fields(tag: Element) -> list[TextField]:
    """Return a field for each variable that `tag` shows as text."""
    tag_type = get_tag_type(tag)
    if tag_type not in _READ_TAGS:
        return []
    # The editor decodes `base64` with `atob`, which gives one character for each byte.
    charset = {"base64": "latin-1", "base64unicode": "utf-8"}.get(get_attribute(tag, "encoding"))
    paragraph_key = get_attribute(tag, "textKey") or "text"
    return [
        TextField(
            key,
            is_url=get_attribute(tag, "valueType") == "url",
            is_html=tag_type == "hypertext",
            paragraph_key=paragraph_key if tag_type == "paragraphs" else None,
            base64_charset=charset if tag_type in ("text", "hypertext") else None,
        )
        for key in VARIABLE.findall(get_attribute(tag, "value") or " ".join(tag.itertext()))
    ]


def find_unread_reason(tag: Element, ancestors: Ancestors) -> str | None:
    """Return why the task data that `tag` shows cannot be read, or None."""
    if get_tag_type(tag) in _UNREAD_TAGS and VARIABLE.search(get_value(tag)):
        return "only Text, HyperText, Paragraphs, Header and Markdown tags are read"
    if not parse_text_fields(tag):
        return None
    if is_repeated(ancestors):
        return "it is inside a Repeater"
    if get_attribute(tag, "resolver"):
        return "its value is fetched through a resolver"
    return None


def find_parallel_fields(fields: Sequence[TextField]) -> list[TextField]:
    """Return the fields whose keys differ only by an enumerator, such as `answer1`, `answer2`."""
    stems = {field: _ENUMERATOR_IN_KEY.sub("", field.key) for field in fields}
    enumerated = {field: stem for field, stem in stems.items() if stem != field.key}
    stem_counts = Counter(enumerated.values())
    return [field for field, stem in enumerated.items() if stem_counts[stem] > 1]


def is_choice_between_texts(labels: Sequence[str], shown_tags: Sequence[Element]) -> bool:
    """Tell whether `labels` refer to the texts, by their names or their positions.

    Args:
        labels: The labels of one control.
        shown_tags: The Header tags and the readable text tags of the config, in order.
    """
    names_by_field: dict[TextField, set[str]] = {}
    header = ""
    for tag in shown_tags:
        fields = parse_text_fields(tag)
        for field in fields:
            names = (field.key, get_attribute(tag, "name"), header)
            names_by_field.setdefault(field, set()).update(filter(None, map(_squash, names)))
        header = "" if fields else get_value(tag)
    squashed_labels = {_squash(label) for label in labels}
    named_count = sum(bool(names & squashed_labels) for names in names_by_field.values())
    enumerators = {
        match[0].lower() for label in labels for match in _ENUMERATOR_IN_LABEL.finditer(label)
    }
    is_positional = len(enumerators) > 1 and bool(find_parallel_fields(list(names_by_field)))
    return named_count > 1 or is_positional


def _squash(name: str) -> str:
    return re.sub(r"[\W_]", "", label_key(name))
