"""From a project's annotations to what is learned, audited and exported."""

import numpy as np
import pytest

from regal_backend.annotation_table import (
    AnnotationTable,
    redact_annotation_table,
)
from regal_backend.audit import compute_audit_share, lot
from regal_backend.demo.project import template
from regal_backend.human_overlay import overlay_human_answers
from regal_backend.jobs.accounting import record_annotations
from regal_backend.jobs.snapshot import Snapshot
from regal_backend.settings import ProjectOptions
from regal_backend.store import ProjectStore
from regal_backend.studio.documents import Document
from regal_backend.studio.label_config import parse_config
from regal_backend.studio.opinions import read_task_annotations
from regal_core.assess.findings import MIN_ANNOTATIONS
from regal_core.exports import Export
from regal_core.kinds.protocol import Prediction
from support import choice, highlight

TEXT = "The parcel was late"
SINGLE = parse_config(template("classification", ["A", "B"]))
MULTIPLE = parse_config(template("multilabel", ["A", "B"]))
SPANS = parse_config(template("spans", ["A", "B"]))
SEVERAL = parse_config(
    """<View><Text name="text" value="$text"/>
    <Choices name="topic" toName="text"><Choice value="A"/><Choice value="B"/></Choices>
    <Labels name="who" toName="text"><Label value="Courier"/></Labels></View>"""
)
RELATION = {"type": "relation", "from_id": "x4", "to_id": "x15", "direction": "right"}


def build_annotation(result, day=1, **fields):
    return {"result": result, "updated_at": f"2027-01-{day:02}T10:00:00Z", **fields}


def build_snapshot(config, annotations_by_task, predictions=()):
    def build_document(annotations):
        task = {"annotations": annotations, "predictions": predictions}
        parsed = read_task_annotations(task, config, {"$text": TEXT}, str)
        return Document(b"", {}, TEXT, parsed, {}, b"")

    tasks = {task_id: build_document(own) for task_id, own in annotations_by_task.items()}
    return Snapshot(1, max(tasks), tasks, [], [], config, ProjectOptions())


def build_span(start, end, label):
    return {"start": start, "end": end, "label": label}


def export_row(snapshot, model_result, min_score=0):
    predictions = [Prediction(model_result, 0.6, "model")]
    export = Export(None, None, None, predictions, [], [], {"A": np.array([0.6])})
    answers = dict(enumerate(snapshot.get_human_answers().values()))
    return overlay_human_answers(export.above(min_score), snapshot.config, answers)


@pytest.mark.parametrize(
    ("config", "result", "reason", "expected"),
    [
        (SINGLE, [choice("label", "Old")], 'no label "Old"', "Old"),
        (SINGLE, [choice("sentiment", "B")], 'no control "sentiment"', "B"),
        (SINGLE, [choice("label", "A"), choice("label", "B")], "takes one choice", "A; B"),
        (MULTIPLE, [choice("labels", "Old")], 'no label "Old"', ["Old"]),
        (MULTIPLE, [choice("labels", "B"), choice("labels", "Old")], "Old", ["B", "Old"]),
        (MULTIPLE, [choice("tags", "B")], 'no control "tags"', ["B"]),
        (SPANS, [highlight("spans", 4, 10, "Old")], "Old", [build_span(4, 10, "Old")]),
        (SPANS, [highlight("names", 4, 10, "A")], "no control", [build_span(4, 10, "A")]),
        (SPANS, [highlight("spans", 4, 99, "A")], "outside", [build_span(4, 99, "A")]),
    ],
)
def test_unreadable_answer_is_reported_not_learned_and_exported_as_given(
    config, result, reason, expected
):
    snapshot = build_snapshot(config, {1: [build_annotation(result)]})
    assert reason in snapshot.tasks[1].annotations.unreadable_reasons[0]
    assert snapshot.supervision.annotations == {}
    model_result = "A" if config is SINGLE else []
    assert export_row(snapshot, model_result).predictions == [Prediction(expected, 1.0, "human")]


def test_exported_probabilities_follow_the_human_answer():
    snapshot = build_snapshot(SINGLE, {1: [build_annotation([choice("label", "Old")])]})
    assert export_row(snapshot, "A").chances["A"].tolist() == [0]


def test_empty_submission_is_reported_and_does_not_replace_an_answer():
    annotations = [build_annotation([choice("label", "B")]), build_annotation([], day=2)]
    snapshot = build_snapshot(SINGLE, {1: annotations})
    assert snapshot.tasks[1].annotations.statuses == ["used", "unreadable"]
    assert snapshot.get_human_answers() == {1: {"label": ["B"]}}


def test_empty_submission_means_no_span():
    assert build_snapshot(SPANS, {1: [build_annotation([])]}).supervision.annotations == {0: []}


def test_readable_control_is_learned_beside_an_unreadable_one():
    result = [choice("topic", "Old"), highlight("who", 4, 10, "Courier")]
    snapshot = build_snapshot(SEVERAL, {1: [build_annotation(result)]})
    spans = [build_span(4, 10, "Courier")]
    assert snapshot.supervision.annotations == {0: {"who": spans}}
    [prediction] = export_row(snapshot, {"topic": "A", "who": spans}).predictions
    assert prediction == Prediction({"topic": "Old", "who": spans}, 1.0, "human")


def test_score_threshold_keeps_the_human_part_of_a_row():
    snapshot = build_snapshot(SEVERAL, {1: [build_annotation([choice("topic", "B")])]})
    [prediction] = export_row(snapshot, {"topic": "B", "who": []}, min_score=0.9).predictions
    assert prediction == Prediction({"topic": "B"}, 1.0, "human")


def test_export_keeps_the_rounds_choice_between_annotators():
    annotations = [
        build_annotation([choice("label", label)], day=user, completed_by=user)
        for user, label in ((1, "A"), (2, "B"))
    ]
    assert export_row(build_snapshot(SINGLE, {1: annotations}), "A").predictions[0].result == "A"


def test_silence_on_a_control_counts_only_once_it_is_in_use():
    topic, span = choice("topic", "A"), highlight("who", 4, 10, "Courier")
    results = [[topic], [topic, span], [topic]]
    annotations = {day: [build_annotation(result, day)] for day, result in enumerate(results, 1)}
    learned = build_snapshot(SEVERAL, annotations).supervision.annotations
    assert [own.get("who") for own in learned.values()] == [
        None,
        [build_span(4, 10, "Courier")],
        [],
    ]


def test_annotation_table_keeps_relations_until_their_task_is_deleted(tmp_path):
    result = [highlight("spans", 4, 10, "A"), highlight("spans", 15, 19, "B"), RELATION]
    annotations = [build_annotation(result)]
    store = ProjectStore(tmp_path, 1)
    record_annotations(store, build_snapshot(SPANS, {1: annotations, 2: annotations}))
    redact_annotation_table(store.folder, [1])
    table = AnnotationTable(store.folder)
    assert (table.get_annotations(1), table.get_annotations(2)) == ([], annotations)


@pytest.mark.parametrize(
    ("parent_result", "is_blind"), [([], True), ([choice("label", "A")], False)]
)
def test_audit_annotation_stays_blind_when_the_project_grows(parent_result, is_blind):
    task_id = next(n for n in range(1, 4000) if 0.05 < lot(n) < 0.1)
    tasks = {n: [] for n in range(1, 40_001)}
    tasks[task_id] = [build_annotation([choice("label", "B")], parent_prediction=5)]
    snapshot = build_snapshot(SINGLE, tasks, [{"id": 5, "result": parent_result}])
    assert snapshot.get_audit_share() < lot(task_id)
    assert (snapshot.get_prefills() == {}) == is_blind


@pytest.mark.parametrize("task_count", [80, 90, 240, 299, 599])
def test_first_80_tasks_of_a_small_project_are_enough_for_an_estimate(task_count):
    task_ids = range(1, task_count + 1)
    share = compute_audit_share(0.1, task_ids, blind_count=0)
    assert sum(lot(task_id) < share for task_id in task_ids[:80]) >= MIN_ANNOTATIONS


@pytest.mark.parametrize(
    ("share", "task_count", "blind_count", "expected"),
    [
        (0.1, 240, 60, 0.1),
        (0, 240, 0, 0),
        (0.1, 40, 0, 0.1),
        (0.1, 640, 0, 0.1),
        (0.1, 40_000, 0, 0.01),
    ],
)
def test_audit_share_is_otherwise_the_option_up_to_400_tasks(
    share, task_count, blind_count, expected
):
    assert compute_audit_share(share, range(task_count), blind_count) == expected
