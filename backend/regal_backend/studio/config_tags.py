"""The tags and attributes of a labeling config, read as Label Studio's editor reads them."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

VARIABLE = re.compile(r"\$([\w\[\].]*[\w\]])")
"""A reference to a task's data, such as `$mail.body`."""

Ancestors = tuple[Element, ...]
"""The tags that enclose a tag, outermost first."""


def walk_tags(tag: Element, ancestors: Ancestors = ()) -> Iterator[tuple[Element, Ancestors]]:
    """Yield `tag` and its descendants in document order."""
    yield tag, ancestors
    for child in tag:
        yield from walk_tags(child, (*ancestors, tag))


def get_tag_type(tag: Element) -> str:
    return tag.tag.lower()


def get_attribute(tag: Element, name: str) -> str:
    """Return the attribute's value, or "". The editor ignores the case of attribute names."""
    return next((value for key, value in tag.items() if key.lower() == name.lower()), "")


def get_list_attribute(tag: Element, name: str) -> list[str]:
    return [item for item in get_attribute(tag, name).split(",") if item]


def get_value(tag: Element) -> str:
    """Return the `value` attribute, or else the tag's own text."""
    return get_attribute(tag, "value") or (tag.text or "").strip()


def is_enabled(tag: Element, name: str) -> bool:
    return get_attribute(tag, name).lower() == "true"


def is_repeated(ancestors: Ancestors) -> bool:
    return any(get_tag_type(tag) == "repeater" for tag in ancestors)
