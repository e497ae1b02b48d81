"""The status of each Label Studio annotation, in exports and API replies alike."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from regal_core.corpus.result_items import Values, find_item_error, parse_values

Json = dict[str, Any]
Prefill = Literal["unchanged", "changed"]
"""What an annotator did with the prediction that a task opened with."""
Status = Literal["used", "superseded", "skipped", "converted", "unreadable"]

OUR_RESULT_ID = "regal"
"""Starts the id of every result we predict. Label Studio copies the id into annotations."""

EVIDENCE_CONTROL = "regal_rule"
"""The name of the Labels tag whose highlights are rules and evidence, and never annotations."""

STATUS_DESCRIPTIONS: dict[Status, str] = {
    "used": "used",
    "superseded": "superseded",
    "skipped": "skipped",
    "converted": "converted from predictions in bulk",
    "unreadable": "unreadable",
}


@dataclass(frozen=True)
class Annotation:
    """One annotation of a task.

    Attributes:
        raw: The annotation as Label Studio stores it.
        status: `superseded` if its annotator annotated the task again, if another annotation is
            the ground truth, or if a review rejected it.
        values: The answers by control name. Empty for a skip or a conversion.
        prefill: None if the annotator saw no prediction.
        reason: Why an `unreadable` annotation cannot be used.
    """

    raw: Json
    status: Status
    values: Values = field(default_factory=dict)
    prefill: Prefill | None = None
    reason: str = ""

    @property
    def annotator(self) -> Any:
        """The user's id, or else the email address that an export has in its place."""
        user = self.raw.get("completed_by")
        return user.get("id", user.get("email")) if isinstance(user, dict) else user


def read_annotations(
    task: Mapping[str, Any],
    per_region: Mapping[str, str] | None = None,
    find_error: Callable[[Annotation], str | None] = lambda annotation: None,
) -> list[Annotation]:
    """Decide the status of every annotation of a task.

    Args:
        task: A task with its `annotations`, and its `predictions` if they are known.
        per_region: As in `parse_values`.
        find_error: Returns the reason why an annotation does not fit the caller's labels or text.

    Returns:
        One item for each annotation, oldest first. Of each annotator, at most one that
        holds an answer is `used` or `unreadable`.
    """
    predictions = [item for item in task.get("predictions") or [] if isinstance(item, dict)]
    stored = [item for item in task.get("annotations") or [] if isinstance(item, dict)]
    stored.sort(key=lambda item: str(item.get("updated_at") or ""))
    annotations = [_parse_annotation(item, predictions, per_region) for item in stored]

    for index, annotation in enumerate(annotations):
        if annotation.status == "used":
            reason = find_item_error(annotation.raw.get("result")) or find_error(annotation)
            if reason:
                annotations[index] = replace(annotation, status="unreadable", reason=reason)

    # An unreadable annotation that holds no answer at all does not replace one that does.
    candidates = [
        item
        for item in annotations
        if item.status == "used" or (item.status == "unreadable" and item.values)
    ]
    ground_truths = [item for item in candidates if item.raw.get("ground_truth")]
    latest = {item.annotator: item for item in ground_truths or candidates}
    superseded_ids = {id(item) for item in candidates if latest.get(item.annotator) is not item}
    return [
        replace(item, status="superseded", reason="") if id(item) in superseded_ids else item
        for item in annotations
    ]


def classify_annotation(
    annotation: Mapping[str, Any], predictions: Sequence[Json] = ()
) -> Literal["human", "skipped", "converted"]:
    """Tell a person's answer from a skip, and from a copy of a prediction that nobody read.

    Args:
        annotation: The annotation. One with no result is an answer too: no label, or no span.
        predictions: The predictions of its task, if they are known.
    """
    if annotation.get("was_cancelled"):
        return "skipped"
    items = get_result_items(annotation)
    # Only the editor measures a lead time and gives each result an origin.
    if annotation.get("lead_time") or any("origin" in item for item in items):
        return "human"
    # The id identifies our result even after its prediction is deleted.
    has_our_ids = bool(items) and all(map(is_our_result, items))
    if not (annotation.get("parent_prediction") or has_our_ids):
        return "human"
    # A request to the annotations API sets `updated_by`. The bulk action and imports do not.
    is_posted = annotation.get("updated_by") is not None
    if "updated_by" in annotation and not is_posted:
        return "converted"
    parent = find_parent_prediction(annotation, predictions)
    if parent is None:
        return "human" if is_posted and not has_our_ids else "converted"
    return "converted" if _has_same_values(annotation, parent) else "human"


def find_parent_prediction(
    annotation: Mapping[str, Any], predictions: Sequence[Json]
) -> Json | None:
    """Return the prediction that `annotation` started from, unless it has been edited since."""
    parent_id = annotation.get("parent_prediction")
    result_ids = {item["id"] for item in get_result_items(annotation) if is_our_result(item)}
    # A JSON export lists only the ids of a task's predictions, and has a copy in the annotation.
    copy = annotation.get("prediction")
    candidates = [*predictions, copy] if isinstance(copy, dict) and copy else [*predictions]
    matches = [item for item in candidates if parent_id and item.get("id") == parent_id] or [
        prediction
        for prediction in candidates
        if any(str(item.get("id")) in result_ids for item in get_result_items(prediction))
    ]
    annotated_at = str(annotation.get("updated_at") or "~")
    return next((p for p in matches if str(p.get("updated_at") or "") <= annotated_at), None)


def get_result_items(annotation: Mapping[str, Any]) -> list[Json]:
    """Return the well-formed items in the `result` of an annotation or a prediction."""
    result = annotation.get("result")
    return [item for item in result if isinstance(item, dict)] if isinstance(result, list) else []


def is_our_result(item: Json) -> bool:
    return isinstance(item.get("id"), str) and item["id"].startswith(OUR_RESULT_ID)


def format_counts(statuses: Iterable[Status] | Mapping[Status, int]) -> str:
    """Describe how many annotations have each status.

    >>> format_counts(["skipped", "used", "used"])
    '2 used, 1 skipped'
    """
    counts = Counter(statuses)
    return ", ".join(
        f"{counts[status]:,} {description}"
        for status, description in STATUS_DESCRIPTIONS.items()
        if counts[status] or status == "used"
    )


def _parse_annotation(
    raw: Json, predictions: Sequence[Json], per_region: Mapping[str, str] | None
) -> Annotation:
    source = classify_annotation(raw, predictions)
    if source != "human":
        return Annotation(raw, source)
    status: Status = "superseded" if raw.get("last_action") == "rejected" else "used"
    values = parse_values(get_result_items(raw), per_region)
    return Annotation(raw, status, values, _detect_prefill(raw, predictions))


def _detect_prefill(annotation: Json, predictions: Sequence[Json]) -> Prefill | None:
    items = _get_answer_items(annotation)
    origins = {str(item.get("origin")) for item in items}
    has_predicted_item = bool(origins & {"prediction", "prediction-changed"})
    if not (has_predicted_item or annotation.get("parent_prediction")):
        return None
    parent = find_parent_prediction(annotation, predictions)
    if parent and parent.get("id") == annotation.get("parent_prediction"):
        return "unchanged" if _has_same_values(annotation, parent) else "changed"
    return "unchanged" if origins <= {"prediction"} else "changed"


def _get_answer_items(annotation: Mapping[str, Any]) -> list[Json]:
    items = get_result_items(annotation)
    return [item for item in items if item.get("from_name") != EVIDENCE_CONTROL]


def _has_same_values(annotation: Mapping[str, Any], prediction: Json) -> bool:
    def list_values(holder: Mapping[str, Any]) -> list[tuple[str, str]]:
        items = _get_answer_items(holder)
        values = parse_values(items)
        parsed = [(name, repr(value)) for name, own in values.items() for value in own]
        # Free text, ratings and relations are compared as they are stored.
        others = [
            (str(item.get("from_name")), repr(item.get("value")))
            for item in items
            if str(item.get("from_name")) not in values and item.get("type") != "choices"
        ]
        return sorted(parsed + others)

    return list_values(annotation) == list_values(prediction)
