import pytest
from hypothesis import given
from hypothesis import strategies as st

from regal_core.corpus.annotations import classify_annotation, read_annotations
from regal_core.corpus.result_items import find_span_error
from support import choice, highlight

OUR_A = choice("topic", "A", origin=None) | {"id": "regal1"}
OUR_B = choice("topic", "B", origin=None) | {"id": "regal1"}
FOREIGN_B = choice("topic", "B", origin=None)
PREDICTION = {"id": 5, "result": [OUR_A], "updated_at": "2027-01-01"}
FROM_SCRIPT = {"parent_prediction": 5, "updated_by": 1, "updated_at": "2027-01-02"}
FROM_BULK_ACTION = FROM_SCRIPT | {"updated_by": None}


def build_annotation(label, user, day, **fields):
    result = [choice("topic", label)]
    return {"result": result, "completed_by": user, "updated_at": f"2027-01-{day:02}", **fields}


def list_used_labels(*annotations):
    parsed = read_annotations({"annotations": annotations})
    return [item.values["topic"][0] for item in parsed if item.status == "used"]


@pytest.mark.parametrize(
    ("annotation", "predictions", "expected"),
    [
        ({"result": [FOREIGN_B]}, [], "human"),
        ({"result": []}, [], "human"),
        ({"result": [OUR_A | {"origin": "prediction"}], **FROM_SCRIPT}, [PREDICTION], "human"),
        ({"result": [], "lead_time": 2.5, **FROM_SCRIPT}, [PREDICTION], "human"),
        ({"result": [OUR_B], **FROM_SCRIPT}, [PREDICTION], "human"),
        ({"result": [OUR_B], "prediction": PREDICTION, **FROM_SCRIPT}, [], "human"),
        ({"result": [FOREIGN_B], **FROM_SCRIPT}, [], "human"),
        ({"result": [], **FROM_SCRIPT}, [PREDICTION], "human"),
        ({"result": [OUR_A], **FROM_SCRIPT}, [PREDICTION], "converted"),
        ({"result": [OUR_A], **FROM_BULK_ACTION}, [PREDICTION], "converted"),
        ({"result": [OUR_B], **FROM_BULK_ACTION}, [PREDICTION], "converted"),
        ({"result": [], **FROM_BULK_ACTION}, [], "converted"),
        ({"result": [OUR_A], "updated_by": None}, [], "converted"),
        ({"result": [FOREIGN_B], "was_cancelled": True, "lead_time": 2.5}, [], "skipped"),
    ],
)
def test_classify_annotation(annotation, predictions, expected):
    assert classify_annotation(annotation, predictions) == expected


def test_annotators_latest_annotation_is_also_the_tasks_latest():
    annotations = [
        build_annotation("C", 1, 3),
        build_annotation("A", 1, 1),
        build_annotation("B", 2, 2),
    ]
    assert list_used_labels(*annotations) == ["B", "C"]


def test_ground_truth_outranks_later_annotations_but_not_other_ground_truths():
    first = build_annotation("A", 1, 1, ground_truth=True)
    assert list_used_labels(first, build_annotation("B", 2, 2)) == ["A"]
    assert list_used_labels(first, build_annotation("B", 2, 2, ground_truth=True)) == ["A", "B"]


def test_rejected_annotation_is_not_used():
    rejected = build_annotation("B", 1, 2, last_action="rejected")
    assert list_used_labels(build_annotation("A", 1, 1), rejected) == ["A"]


def test_deleting_a_predicted_span_changes_the_prefill():
    spans = [
        highlight("names", start, start + 1, "A") | {"origin": "prediction"} for start in (0, 2)
    ]
    annotations = [{"result": result, "parent_prediction": 5} for result in (spans, spans[:1])]
    task = {"annotations": annotations, "predictions": [{"id": 5, "result": spans}]}
    assert [item.prefill for item in read_annotations(task)] == ["unchanged", "changed"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"start": 0, "end": 6, "text": "New\\nYo"}, None),
        ({"start": 4, "end": 8}, None),
        ({"start": 4, "end": 9}, "outside the text"),
        ({"start": 0, "end": 3, "text": "Old"}, "other characters"),
    ],
)
def test_find_span_error(value, cause):
    error = find_span_error([{"from_name": "names", "value": value}], "names", "New\nYork")
    assert cause in error if cause else error is None


JSON_VALUES = st.recursive(
    st.none() | st.integers(-1, 3) | st.sampled_from(["A", "regal1", "labels"]),
    lambda children: (
        st.lists(children, max_size=2)
        | st.dictionaries(st.sampled_from(["start", "end", "labels", "choices"]), children)
    ),
    max_leaves=6,
)
ITEMS = st.dictionaries(
    st.sampled_from(["id", "type", "from_name", "origin", "value"]), JSON_VALUES
)
ANNOTATIONS = st.fixed_dictionaries(
    {"result": st.lists(ITEMS, max_size=2) | JSON_VALUES, "completed_by": st.integers(1, 2)},
    optional=dict.fromkeys(["ground_truth", "was_cancelled", "parent_prediction"], st.booleans()),
)


@given(st.lists(ANNOTATIONS, max_size=4))
def test_every_annotation_gets_a_status_and_each_annotator_counts_once(annotations):
    parsed = read_annotations({"annotations": annotations})
    assert [item.raw for item in parsed] == annotations
    assert all(bool(item.reason) == (item.status == "unreadable") for item in parsed)
    annotators = [item.annotator for item in parsed if item.status == "used"]
    assert len(annotators) == len(set(annotators))
