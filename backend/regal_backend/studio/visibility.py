"""Controls that the editor shows only for certain choices in other controls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from regal_backend.studio.config_tags import (
    get_attribute,
    get_list_attribute,
    get_tag_type,
    get_value,
)
from regal_core.corpus.result_items import Values
from regal_core.labels import PATH

_CONDITIONAL_TAGS = ("view", "choices", "taxonomy")
"""The editor ignores `visibleWhen` on any other tag that is or encloses a control."""


@dataclass(frozen=True)
class Condition:
    """Met if one of the `triggers` is selected or, when `is_negated`, if none is.

    Attributes:
        triggers: Pairs of a control's name and a stored choice, or None for any choice.
    """

    triggers: tuple[tuple[str, str | None], ...]
    is_negated: bool = False

    def is_met(self, values: Values) -> bool:
        is_selected = any(
            # Of a nested choice or a taxonomy path, the editor compares the last step.
            choice is None or value == choice or value.endswith(PATH + choice)
            for name, choice in self.triggers
            for value in values.get(name, ())
            if isinstance(value, str)
        )
        return is_selected != self.is_negated


def parse_conditions(path: Sequence[Element], tags: Sequence[Element]) -> tuple[Condition, ...]:
    """Return the conditions that must all be met for a control to be shown.

    Args:
        path: The control's ancestors, and then the control.
        tags: Every tag of the config.
    """
    sources = [t for t in tags if get_tag_type(t) in ("choices", "taxonomy") and t is not path[-1]]
    return tuple(
        condition
        for tag in path
        if get_tag_type(tag) in _CONDITIONAL_TAGS
        for condition in _parse_tag(tag, sources, is_control=tag is path[-1])
    )


def _parse_tag(tag: Element, sources: Sequence[Element], is_control: bool) -> Iterator[Condition]:
    mode, source_name = get_attribute(tag, "visibleWhen"), get_attribute(tag, "whenTagName")
    choices = get_list_attribute(tag, "whenChoiceValue")
    if not mode and choices:
        # Without `visibleWhen`, the attribute is one stored value, and `whenTagName` is ignored.
        choice = get_attribute(tag, "whenChoiceValue")
        yield Condition(tuple((get_attribute(source, "name"), choice) for source in sources))
    elif mode in ("choice-selected", "choice-unselected"):
        if source_name:
            sources = [item for item in sources if get_attribute(item, "name") == source_name]
        elif not is_control:
            # A View without `whenTagName` ignores `whenChoiceValue`, and any Taxonomy.
            sources = [item for item in sources if get_tag_type(item) == "choices"]
            choices = []
        triggers = tuple(
            (get_attribute(source, "name"), stored)
            for source in sources
            for stored in _get_stored_choices(source, choices)
        )
        yield Condition(triggers, is_negated=mode == "choice-unselected")


def _get_stored_choices(source: Element, choices: Sequence[str]) -> list[str | None]:
    """Add the alias of each choice that has one, since results hold the alias."""
    aliases = [
        get_attribute(option, "alias") for option in source.iter() if get_value(option) in choices
    ]
    return [*choices, *filter(None, aliases)] or [None]
