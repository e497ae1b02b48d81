"""Control tags: each turns one kind of task's results into Label Studio's, and back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from regal_backend.studio.visibility import Condition
from regal_core.claims import label_names
from regal_core.corpus.annotations import Json
from regal_core.corpus.result_items import Values
from regal_core.corpus.task_fields import TextField
from regal_core.labels import PATH, find_label, narrowest


@dataclass(frozen=True)
class Control(ABC):
    name: str
    to_name: str
    kind: str
    stored: Mapping[str, tuple[str, ...]]
    """What results hold for each label: a path of values, or of their aliases."""
    conditions: tuple[Condition, ...]
    field: TextField | None
    """The one text that it labels, or None for all that the task shows."""

    @property
    def labels(self) -> list[str]:
        return list(self.stored)

    @cached_property
    def by_stored(self) -> dict[str, str]:
        # An imported annotation may hold the name in place of the alias.
        return {n: n for n in self.stored} | {PATH.join(v): n for n, v in self.stored.items()}

    def is_visible(self, values: Values) -> bool:
        """Tell whether the editor shows the control when the others have these `values`."""
        return all(condition.is_met(values) for condition in self.conditions)

    @abstractmethod
    def annotation(self, answers: Sequence[Any]) -> Any:
        """The result that one annotation's `answers` to this control make, or None.

        An answer that `find_error` objects to is returned as it was given.
        """

    def find_error(self, answers: Sequence[Any]) -> str | None:
        """Return why one annotation's `answers` to this control cannot be learned, or None."""
        for label in sorted(label_names(answers)):
            if label not in self.by_stored:
                return f'control "{self.name}" has no label "{label}"'
        return None

    @abstractmethod
    def results(self, answer: Any, text: str, mark: str) -> list[Json]:
        """Their ids start with `mark`."""

    def _result(self, tag: str, value: Json, result_id: str) -> Json:
        # The value comes first because the Data Manager shows only the start of a result.
        where = {"id": result_id, "from_name": self.name, "to_name": self.to_name}
        return {"value": value, "type": tag, **where}


@dataclass(frozen=True)
class Choosing(Control):
    """Choices or Taxonomy."""

    tag: str
    is_nested: bool
    only_leaves: bool
    most: int | None
    preselected: tuple[str, ...]
    """The stored values of the options with `selected="true"`."""

    def annotation(self, answers: Sequence[Any]) -> Any:
        labels = self._get_labels(answers)
        return labels if self.kind == "multilabel" else "; ".join(labels) or None

    def find_error(self, answers: Sequence[Any]) -> str | None:
        if any(not isinstance(answer, str) for answer in answers):
            return f'control "{self.name}" has a span in place of a choice'
        labels = self._get_labels(answers)
        if self.kind != "multilabel" and len(labels) > 1:
            return f'control "{self.name}" takes one choice, and has {len(labels)}'
        return super().find_error(labels)

    def _get_labels(self, answers: Sequence[Any]) -> list[str]:
        stored = list(dict.fromkeys(a if isinstance(a, str) else a["label"] for a in answers))
        if self.is_nested and self.kind != "multilabel":
            # A nested choice can be stored together with its ancestors.
            stored = narrowest(stored)
        return [self.by_stored.get(value, value) for value in stored]

    def results(self, answer: Any, text: str, mark: str) -> list[Json]:
        given = answer if isinstance(answer, list) else [answer]
        paths = [self.stored[label] for label in given if label in self._offered][: self.most]
        chosen = [list(path) if self.is_nested else path[0] for path in paths]
        return [self._result(self.tag, {self.tag: chosen}, mark)] if chosen else []

    @cached_property
    def _offered(self) -> set[str]:
        return set(narrowest(self.labels) if self.only_leaves else self.labels)


@dataclass(frozen=True)
class Marking(Control):
    """Labels, perhaps with a choice for each span, or with a question that the span answers."""

    field: TextField
    per_region: str | None = None
    question: str | TextField | None = None

    def annotation(self, answers: Sequence[Any]) -> Any:
        spans = [
            span | {"label": self.by_stored.get(span["label"], span["label"])}
            for span in answers
            if isinstance(span, dict)
        ]
        return sorted(spans, key=lambda span: (span["start"], span["end"]))

    def find_error(self, answers: Sequence[Any]) -> str | None:
        if any(not isinstance(answer, dict) for answer in answers):
            return f'control "{self.name}" has a choice in place of a span'
        return super().find_error(answers)

    def results(self, answer: Any, text: str, mark: str) -> list[Json]:
        results = []
        for number, span in enumerate(answer):
            label, *choice = self.stored[
                find_label(span.get("label", ""), self.labels) or self.labels[0]
            ]
            start, end, own_id = span["start"], span["end"], f"{mark}-{number}"
            place = {"text": text[start:end], "start": start, "end": end}
            results.append(self._result("labels", {"labels": [label], **place}, own_id))
            if choice:
                chosen = self._result("choices", {"choices": choice, **place}, own_id)
                results.append(chosen | {"from_name": self.per_region})
        return results
