"""One task's annotations, read against the labeling config."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from regal_backend.studio.highlights import read_highlighted_rules
from regal_backend.studio.label_config import LabelConfig
from regal_core.corpus.annotations import (
    EVIDENCE_CONTROL,
    Annotation,
    Json,
    Prefill,
    Status,
    find_parent_prediction,
    get_result_items,
    read_annotations,
)
from regal_core.corpus.corpus import content_key
from regal_core.corpus.result_items import find_item_error, find_span_error
from regal_core.rules.rule import Rule
from regal_core.rules.source import Stamp


@dataclass(frozen=True)
class Opinion:
    """One annotator's answers to a task, by control name.

    Attributes:
        results: The answers that can be learned from.
        unreadable_results: The others, as they were given.
    """

    stamp: Stamp
    results: dict[str, Any]
    unreadable_results: dict[str, Any]


@dataclass(frozen=True)
class TaskAnnotations:
    """What a round keeps of one task's annotations.

    Attributes:
        statuses: One for each annotation.
        opinions: At most one for each annotator, oldest first.
        rules: The phrases that annotators highlighted.
        prefill: What the last annotator who started from a prediction did with it.
        is_prefill_empty: Whether every such prediction showed nothing.
        serialized: All annotations as Label Studio stores them, as a JSON list.
        digest: Changes when an annotation or its status does.
    """

    statuses: list[Status] = field(default_factory=list)
    unreadable_reasons: list[str] = field(default_factory=list)
    opinions: list[Opinion] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    prefill: Prefill | None = None
    is_prefill_empty: bool = False
    serialized: str = "[]"
    digest: bytes = b""


_NO_ANNOTATIONS = TaskAnnotations()


def read_task_annotations(
    task: Json, config: LabelConfig, texts: Mapping[str, str], name_of: Callable[[int], str]
) -> TaskAnnotations:
    """Read a task's annotations.

    Args:
        task: The task, with its annotations and predictions.
        config: The project's labeling config.
        texts: The task's texts by field name.
        name_of: Returns a user's name for their id.
    """
    if not task["annotations"]:
        return _NO_ANNOTATIONS
    reader = _AnswerReader(config, texts)
    per_region = {item.name: item.per_region for item in config.markings if item.per_region}
    annotations = read_annotations(task, per_region, reader.find_error)
    evidence_text = texts.get(config.evidence.field.name, "") if config.evidence else ""

    opinions, rules = [], []
    for annotation in annotations:
        if annotation.status in ("skipped", "converted"):
            continue
        author = name_of(annotation.annotator) if annotation.annotator else ""
        stamp = Stamp(author, datetime.fromisoformat(annotation.raw["updated_at"]))
        results, unreadable_results = reader.read_results(annotation)
        highlighted = read_highlighted_rules(annotation.raw, config, results, evidence_text)
        rules += [replace(rule, stamp=stamp) for rule in highlighted]
        if annotation.status != "superseded":
            opinions.append(Opinion(stamp, results, unreadable_results))

    prefilled = [annotation for annotation in annotations if annotation.prefill]
    reasons = [annotation.reason for annotation in annotations if annotation.reason]
    serialized = json.dumps([annotation.raw for annotation in annotations])
    statuses = [annotation.status for annotation in annotations]
    return TaskAnnotations(
        statuses=statuses,
        unreadable_reasons=reasons,
        opinions=opinions,
        rules=rules,
        prefill=prefilled[-1].prefill if prefilled else None,
        is_prefill_empty=all(_has_empty_prefill(item.raw, task) for item in prefilled),
        serialized=serialized,
        digest=content_key(f"{statuses}{reasons}{serialized}"),
    )


def _has_empty_prefill(annotation: Json, task: Json) -> bool:
    origins = (str(item.get("origin")) for item in get_result_items(annotation))
    if any(origin.startswith("prediction") for origin in origins):
        return False
    parent = find_parent_prediction(annotation, task.get("predictions", []))
    # An empty prediction is filled in later, and the editor marks a changed choice by its origin.
    return not parent["result"] if parent else bool(annotation.get("lead_time"))


@dataclass(frozen=True)
class _AnswerReader:
    config: LabelConfig
    texts: Mapping[str, str]

    def find_error(self, annotation: Annotation) -> str | None:
        """Return why some or all of the annotation cannot be learned from, or None."""
        if errors := self._find_control_errors(annotation):
            return next(iter(errors.values()))
        if names := self._get_unknown_controls(annotation):
            return f'the labeling config has no control "{names[0]}"'
        if not (self.read_results(annotation)[0] or EVIDENCE_CONTROL in annotation.values):
            return f'nothing is chosen in control "{self.config.controls[0].name}"'
        return None

    def read_results(self, annotation: Annotation) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the results that can be learned from, and the others, by control name."""
        values, errors = annotation.values, self._find_control_errors(annotation)
        unknown_names = self._get_unknown_controls(annotation)
        unreadable_results = {name: values[name] for name in unknown_names}
        results: dict[str, Any] = {}
        for control in self.config.controls:
            answers = values.get(control.name, [])
            if not answers and unknown_names:
                # The control may have been renamed, so its silence does not mean "none".
                if len(self.config.controls) == 1:
                    unreadable_results[control.name] = control.annotation(values[unknown_names[0]])
            elif answers or control.is_visible(values):
                result = control.annotation(answers)
                if result is not None:
                    (unreadable_results if control.name in errors else results)[control.name] = (
                        result
                    )
        return results, unreadable_results

    def _get_unknown_controls(self, annotation: Annotation) -> list[str]:
        known_names = (*self.config.control_names, EVIDENCE_CONTROL)
        return [name for name in annotation.values if name not in known_names]

    def _find_control_errors(self, annotation: Annotation) -> dict[str, str]:
        items, errors = get_result_items(annotation.raw), {}
        is_malformed = not items and bool(annotation.raw["result"])
        has_text = any(text.strip() for text in self.texts.values())
        for control in self.config.controls:
            own_items = [item for item in items if item.get("from_name") == control.name]
            text = self.texts.get(control.field.name, "") if control.field else ""
            error = (
                (None if has_text else "its task has no text that can be read")
                or find_item_error(annotation.raw["result"] if is_malformed else own_items)
                or control.find_error(annotation.values.get(control.name, []))
                or (control.field and find_span_error(own_items, control.name, text))
            )
            if error:
                errors[control.name] = error
        return errors
