"""What the backend records on a card, in the task's `meta`, which Label Studio does not display."""

from pydantic import BaseModel

from regal_core.corpus.annotations import Json
from regal_core.errors import RegalError

FORMAT = 2
"""The value of `data.format`. Format 1 has no `CardState`, and its Unsure withdraws nothing."""

_META_KEY = "regal"


class CardState(BaseModel):
    """Annotations are identified by `Answer.version`, so updating one discards its records."""

    retired: dict[str, list[str]] = {}
    """By annotation, the ids of its entries that were replaced or withdrawn on another card."""
    legacy: list[str] = []
    """The annotations that were made under format 1, and keep that format's meaning."""
    was_answered: bool = False
    origin_task: int | None = None
    """For a preview, the task of the annotation that it shows."""
    origin_author: str | None = None
    is_detached: bool = False
    """For a preview, whether the annotation that it shows has stopped counting."""
    history: list[str] = []
    """Entries of `RuleHistory` whose own cards were deleted or reset."""

    def to_meta(self) -> Json:
        values = self.model_dump(exclude_defaults=True)
        return {_META_KEY: values} if values else {}


def read_card_state(task: Json) -> CardState:
    return CardState.model_validate((task.get("meta") or {}).get(_META_KEY, {}))


def merge_meta(task: Json, state: CardState) -> Json:
    """Return the task's `meta` with `state` in it, and every other key unchanged."""
    others = {key: value for key, value in (task.get("meta") or {}).items() if key != _META_KEY}
    return others | state.to_meta()


def is_legacy_card(task: Json) -> bool:
    """Return whether the card has format 1.

    Raises:
        RegalError: If `data.format` is newer than `FORMAT`.
    """
    card_format = task["data"].get("format") or 1
    if card_format not in range(1, FORMAT + 1):
        raise RegalError(
            f"Task {task['id']} of the rules project has format {card_format!r}, and this version "
            f"of REGAL reads formats 1 to {FORMAT}. Upgrade REGAL."
        )
    return card_format == 1
