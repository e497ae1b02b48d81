"""The tasks of the rules project, and what people submitted on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal

from regal_backend.review.card_state import CardState, is_legacy_card, read_card_state
from regal_core.corpus.annotations import Json, classify_annotation, get_result_items
from regal_core.corpus.corpus import content_key
from regal_core.rules.source import Stamp

ACCEPT, REJECT, UNSURE, ALWAYS = "Accept", "Reject", "Unsure", "Always right"
VERDICTS = {"accept": ACCEPT, "reject": REJECT, "always": ALWAYS}
CLOSING_RESULT_ID = "closed"
"""The id of the verdict in the annotation by which the backend takes a card out of the queue."""
Kind = Literal["suggestion", "blank", "mistake", "doubt", "imported", "preview"]


@dataclass(eq=False)
class Card:
    """A task of the rules project."""

    task: Json
    state: CardState
    answers: list[Answer] = field(default_factory=list)
    """Its annotations, except skips, copies of predictions and the backend's closing ones."""

    @property
    def id(self) -> int:
        return int(self.task["id"])

    @property
    def data(self) -> Json:
        data: Json = self.task["data"]
        return data

    @property
    def kind(self) -> Kind:
        kind: Kind = self.data.get("kind", "blank")
        return kind

    @property
    def created_at(self) -> datetime:
        return datetime.fromisoformat(self.task["created_at"])

    @property
    def updated_at(self) -> datetime:
        return datetime.fromisoformat(self.task["updated_at"])

    @property
    def is_labeled(self) -> bool:
        """Whether it has left the queue."""
        return any(not item.get("was_cancelled") for item in self.task["annotations"])

    @property
    def is_closed(self) -> bool:
        return any(map(_is_closing_annotation, self.task["annotations"]))

    @property
    def is_import(self) -> bool:
        """Whether it was imported with a verdict. An interrupted import leaves a bare task."""
        return self.kind == "imported" and bool(self.task.get("predictions") or self.answers)


@dataclass(frozen=True, eq=False)
class Answer:
    id: int
    card: Card = field(repr=False)
    verdict: str
    label: str
    text: str
    author: str
    date: datetime
    """When the verdict was given: `updated_at`, or the date in the file that it came from."""
    created_at: datetime
    updated_at: datetime

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.author, self.date)

    @property
    def kind(self) -> Kind:
        return self.card.kind

    @property
    def has_verdict(self) -> bool:
        return self.verdict in VERDICTS.values()

    @property
    def is_as_shown(self) -> bool:
        data = self.card.data
        return (self.text, self.label) == (_plain(data.get("rule", "")), data.get("label", ""))

    @property
    def is_typed(self) -> bool:
        is_edited = self.text != _plain(self.card.data.get("rule", ""))
        return self.kind in ("blank", "mistake") or is_edited

    @property
    def is_legacy(self) -> bool:
        return self.version in self.card.state.legacy

    @property
    def is_inert(self) -> bool:
        """Whether it neither gives nor withdraws a verdict."""
        if self.is_legacy:
            return not self.has_verdict or self._repeats_preview
        return not self.has_verdict and self.verdict != UNSURE

    @property
    def is_confirmation(self) -> bool:
        """Whether it is a preview that the author of its text submitted unchanged."""
        state = self.card.state
        is_by_author = self.author == state.origin_author
        return self._repeats_preview and is_by_author and not (state.is_detached or self.is_legacy)

    @cached_property
    def key(self) -> str:
        """Changes when the answer does. A preview stores it as `data.origin`."""
        return f"{self.id}:{content_key(repr((self.verdict, self.label, self.text))).hex()[:8]}"

    @cached_property
    def version(self) -> str:
        """Changes with every update of the annotation, and when its id is reused."""
        return f"{self.key}@{self.updated_at.timestamp():.6f}"

    @property
    def _repeats_preview(self) -> bool:
        is_same_verdict = self.verdict == self.card.data.get("verdict")
        return self.kind == "preview" and self.is_as_shown and is_same_verdict


def read_card(task: Json, name_of: Callable[[int], str]) -> Card:
    """Parse a task. One of format 1 gets the state that gives it the same meaning in format 2."""
    is_legacy = is_legacy_card(task)
    card = Card(task, read_card_state(task))
    card.answers = [
        _read_answer(annotation, card, name_of)
        for annotation in task["annotations"]
        if classify_annotation(annotation, task.get("predictions", [])) == "human"
        and get_result_items(annotation)
        and not _is_closing_annotation(annotation)
    ]
    versions = [answer.version for answer in card.answers]
    card.state.legacy = [item for item in versions if is_legacy or item in card.state.legacy]
    # An imported card starts with an answer. Leaving it unmarked saves one request for each rule.
    card.state.was_answered |= bool(card.answers) and card.kind not in ("blank", "imported")
    return card


def _is_closing_annotation(annotation: Json) -> bool:
    # The editor adds an `origin` to each result when somebody updates the annotation.
    return any(
        item.get("id") == CLOSING_RESULT_ID
        and item.get("value") == {"choices": [UNSURE]}
        and "origin" not in item
        for item in get_result_items(annotation)
    )


def _read_answer(annotation: Json, card: Card, name_of: Callable[[int], str]) -> Answer:
    data, results = card.data, get_result_items(annotation)
    values = {item.get("from_name"): item.get("value", {}) for item in results}
    verdict = str(next(iter(values.get("verdict", {}).get("choices", [])), ""))
    # The annotation holds what the reviewer saw. One made through the API may hold a verdict alone.
    label = str(next(iter(values.get("label", {}).get("choices", [])), data.get("label", "")))
    typed = values.get("rule", {}).get("text") or data.get("rule", "")
    text = _plain("\n".join(map(str, typed)) if isinstance(typed, list) else str(typed))

    user_id = annotation.get("updated_by") or annotation.get("completed_by")
    author = name_of(user_id) if user_id else ""
    date = updated_at = datetime.fromisoformat(annotation["updated_at"])
    # An import is made in one person's name. The editor marks each result that it submits.
    imported = (data.get("verdict"), data.get("label"), _plain(data.get("rule", "")))
    is_untouched = (verdict, label, text) == imported and all("origin" not in r for r in results)
    if data.get("date") and is_untouched:
        author, date = data["author"] or author, datetime.fromisoformat(data["date"])
    created_at = datetime.fromisoformat(annotation.get("created_at") or annotation["updated_at"])
    return Answer(
        annotation["id"],
        card,
        verdict,
        label,
        text,
        author,
        date,
        min(created_at, date),
        updated_at,
    )


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()
