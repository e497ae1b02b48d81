"""Label Studio's exports as data files. `tests/live/test_export_formats.py` reads real ones."""

import csv
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regal_core.corpus.readers import read_table
from regal_core.errors import DataError
from regal_core.inputs import read_inputs
from support import choice, highlight, regal

START = datetime(2027, 1, 8, tzinfo=UTC)


def build_row(task_id, seconds=None, annotator=1, lead_time=3.0, **cells):
    """Return a row of a flat export. Without `seconds`, it is an unannotated task."""
    row = {"text": f"This is ticket number {task_id} of many", "id": task_id} | cells
    if seconds is None:
        return row | dict.fromkeys(["annotator", "annotation_id", "created_at", "lead_time"])
    time = (START + timedelta(seconds=seconds)).isoformat()
    metadata = {"annotator": annotator, "annotation_id": round(seconds * 1e5) + 1}
    return row | metadata | {"created_at": time, "updated_at": time, "lead_time": lead_time}


def write_csv(directory, rows):
    with (path := directory / "export.csv").open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, sorted({key for row in rows for key in row}))
        writer.writeheader()
        for row in rows:
            writer.writerow(
                {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in row.items()}
            )
    return path


def write_json(directory, items):
    (path := directory / "export.json").write_text(json.dumps(items))
    return path


def write_rules(directory, text):
    (path := directory / "a.rules").write_text(text)
    return [path]


def build_task(*results, data=None, **fields):
    annotations = [{"result": list(results), **fields}] if results else []
    return {"data": data or {"text": "Acme sent the bill"}, "annotations": annotations}


each_flat_format = pytest.mark.parametrize("write", [write_csv, write_json])


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 2), st.sampled_from("AB")), min_size=1))
def test_flat_and_json_exports_give_the_latest_answer_of_each_annotator(tmp_path_factory, events):
    directory, rows, tasks, expected = tmp_path_factory.getbasetemp(), [], [], {}
    for row, task_id in enumerate(sorted({event[0] for event in events})):
        own = [(second, *event[1:]) for second, event in enumerate(events) if event[0] == task_id]
        task_rows = [build_row(task_id, second, user, topic=label) for second, user, label in own]
        rows += reversed(task_rows)
        annotations = [
            {"result": [choice("topic", r["topic"])], "completed_by": r["annotator"]} | r
            for r in reversed(task_rows)
        ]
        tasks.append({"data": {"text": task_rows[0]["text"]}, "annotations": annotations})
        expected[row] = own[-1][2], {str(user): label for _, user, label in own}
    for write, items in ((write_csv, rows), (write_json, rows), (write_json, tasks)):
        found = read_inputs(write(directory, items)).supervision
        assert {row: (found.annotations[row], found.opinions[row]) for row in expected} == expected


def test_the_ground_truth_wins_over_a_later_annotation(tmp_path):
    task = build_task(choice("topic", "A"), ground_truth=True, completed_by=1, updated_at="1")
    task["annotations"] += [
        {"result": [choice("topic", "B")], "completed_by": 2, "updated_at": "2"}
    ]
    inputs = read_inputs(write_json(tmp_path, [task]))
    assert inputs.supervision.opinions == {0: {"1": "A"}}
    assert "1 used, 1 superseded" in inputs.remarks[0]


@each_flat_format
@pytest.mark.parametrize("lead_time", [3.0, None])
def test_a_bulk_insert_on_an_annotated_task_is_a_conversion(tmp_path, write, lead_time):
    rows = [build_row(n, 60 + n / 1e4, lead_time=None, topic="Model") for n in range(4)]
    rows.insert(3, build_row(2, 59.9, lead_time=lead_time, topic="Human"))
    inputs = read_inputs(write(tmp_path, rows))
    assert inputs.supervision.annotations == {2: "Human"}
    assert inputs.table.records[2]["topic"] == "Human"
    assert "1 used, 4 converted" in inputs.remarks[0]


@each_flat_format
def test_a_conversion_stays_whole_when_the_server_stalls(tmp_path, write):
    seconds = [60, 60.0001, 60.01, 60.3, 60.3001]
    rows = [build_row(n, time, lead_time=None, topic="Model") for n, time in enumerate(seconds)]
    rows.insert(2, build_row(1, 0, topic="Human"))
    assert read_inputs(write(tmp_path, rows)).supervision.annotations == {1: "Human"}


@each_flat_format
def test_import_with_several_annotations_of_each_task_is_no_conversion(tmp_path, write):
    rows = [
        build_row(n // 2, n / 1e4, annotator=1, lead_time=None, topic="Imported") for n in range(8)
    ]
    inputs = read_inputs(write(tmp_path, rows))
    assert inputs.remarks[0].endswith("4 used, 4 superseded.")


@each_flat_format
def test_annotations_without_lead_time_are_kept_unless_the_editor_made_one(tmp_path, write):
    imported = [build_row(n, n / 1e4, lead_time=None, topic="Imported") for n in range(3)]
    posted = [build_row(n, 60 + n / 50, lead_time=None, topic="Posted") for n in (3, 4, 5)]
    edited = [build_row(4, 30, annotator=2, topic="Edited")]
    inputs = read_inputs(write(tmp_path, imported + posted + edited))
    expected = ["Imported"] * 3 + ["Posted", "Edited", "Posted"]
    assert list(inputs.supervision.annotations.values()) == expected
    assert "used as human answers: 5" in inputs.remarks[1]
    assert "superseded by one made in the editor: 1" in inputs.remarks[2]


@each_flat_format
def test_tasks_that_share_an_id_in_their_data_stay_apart(tmp_path, write):
    rows = [build_row(n, n, topic="A") | {"id": 7} for n in range(2)]
    assert read_inputs(write(tmp_path, rows)).supervision.annotations == {0: "A", 1: "A"}


@each_flat_format
def test_the_control_is_told_from_task_data_and_free_text(tmp_path, write):
    evidence = [{"start": 0, "end": 4, "labels": ["Billing"]}]
    rows = [
        {"channel": "web"} | build_row(1, 1, topic="Billing", note="ask Ana", regal_rule=evidence),
        {"channel": "mail"} | build_row(2, 2, topic="Other", note="call back"),
    ]
    inputs = read_inputs(write(tmp_path, rows), write_rules(tmp_path, "bill => Billing"))
    assert inputs.supervision.annotations == {0: "Billing", 1: "Other"}
    with pytest.raises(DataError, match="--label-column"):
        read_inputs(write(tmp_path, rows))
    with pytest.raises(DataError, match="rule highlights"):
        read_inputs(write(tmp_path, rows), kind="spans", label_column="regal_rule")


@each_flat_format
def test_a_text_area_alone_is_never_the_label(tmp_path, write):
    rules = write_rules(tmp_path, "bill => Billing")
    rows = [build_row(n, n, note=f"The customer called us {n} times about this") for n in (1, 2)]
    inputs = read_inputs(write(tmp_path, [*rows, build_row(3)]), rules)
    assert inputs.supervision.annotations == {}
    assert "Not used: note" in inputs.remarks[-1]
    rows = [build_row(1, 1, note="ask Ana"), build_row(2, 2, note="call back")]
    with pytest.raises(DataError, match="may have annotations in note"):
        read_inputs(write(tmp_path, rows), rules)


def test_a_control_with_the_name_of_the_text_does_not_replace_it(tmp_path):
    tasks = [build_task(choice("text", "Billing"))]
    rows = [build_row(1, 1, text="Billing", _data_text="Acme sent the bill")]
    for path in (write_json(tmp_path, tasks), write_csv(tmp_path, rows)):
        inputs = read_inputs(path)
        assert inputs.corpus.texts == ["Acme sent the bill"]
        assert inputs.supervision.annotations == {0: "Billing"}
    with pytest.raises(DataError, match="JSON-MIN overwrites"):
        read_table(write_json(tmp_path, [build_row(1, 1, text="Billing"), build_row(2)]))


def test_a_control_with_the_name_of_other_task_data_is_read(tmp_path):
    min_rows = [{"label": "New"} | build_row(1, 1), {"label": "Old"} | build_row(2)]
    csv_rows = [build_row(1, 1, label="New", _data_label="Old"), build_row(2, _data_label="Old")]
    for path in (write_json(tmp_path, min_rows), write_csv(tmp_path, csv_rows)):
        assert read_inputs(path).supervision.annotations == {0: "New"}


def test_spans_are_read_on_the_text_that_they_quote(tmp_path):
    data = {"subject": "Acme invoice", "text": "Dear Globex, pay it"}
    span = {"start": 0, "end": 4, "text": "Acme", "labels": ["Company"]}
    tasks = [build_task(highlight("firms", 0, 4, "Company") | {"value": span}, data=data)]
    rows = [build_row(1, 1, firms=[span]) | data, build_row(2) | data]
    for path in (write_json(tmp_path, tasks), write_csv(tmp_path, rows)):
        assert read_inputs(path, kind="spans").corpus.texts[0] == "Acme invoice"
        with pytest.raises(DataError, match="quotes 'Acme', and the text has 'Dear'"):
            read_inputs(path, kind="spans", text_column="text")
        with pytest.raises(DataError, match="--task spans"):
            read_inputs(path)


def test_region_choices_that_cannot_be_paired_are_reported(tmp_path):
    spans = [{"start": start, "end": start + 2, "labels": ["Aspect"]} for start in (0, 5)]
    rows = [build_row(1, 1, marks=spans[:1], mood="good"), build_row(2, 2, marks=spans, mood="bad")]
    inputs = read_inputs(write_csv(tmp_path, rows), write_rules(tmp_path, "a => bad"), kind="spans")
    labels = [[span["label"] for span in own] for own in inputs.supervision.annotations.values()]
    assert labels == [["Aspect > good"], ["Aspect", "Aspect"]]
    assert "without their per-region choices: 1" in inputs.remarks[-1]


def test_an_unreadable_annotation_is_reported_and_not_replaced(tmp_path):
    tasks = [build_task(highlight("firms", 0, end, "Company")) for end in (4, 4, 99)]
    output = tmp_path / "out.json"
    options = "--rules", *write_rules(tmp_path, "Acme => Company"), "--task", "spans"
    done = regal("label", write_json(tmp_path, tasks), *options, "--rules-only", "-o", output)
    assert "2 used, 1 unreadable" in done.stderr
    assert "row 3: span 0-99" in done.stderr
    assert [row["source"] for row in json.loads(output.read_text())] == ["human", "human", "none"]


def test_labels_typed_into_an_export_are_not_dropped(tmp_path):
    path = write_csv(tmp_path, [build_row(1, 1, topic="A"), build_row(2, topic="B"), build_row(3)])
    with pytest.raises(DataError, match="--label-column topic"):
        read_inputs(path, labels=["A", "B"])
    assert read_inputs(path, label_column="topic").supervision.annotations == {0: "A", 1: "B"}


def test_an_export_as_a_spreadsheet_saves_it(tmp_path):
    lines = [
        "\ufeffText;ID;Annotator;Annotation ID;Created At;Lead Time;Topic",
        "Where is my parcel;1;1;12;08.01.2027 14:36;2,5;New",
        "Where is my parcel;1;1;9;08.01.2027 14:36;1,5;Old",
        "Refund my order;2;1;13;08.01.2027 14:36;;Imported",
        ";4;3;34;;4;",
    ]
    (path := tmp_path / "a.csv").write_bytes("\r\n".join(lines).encode())
    inputs = read_inputs(path)
    assert inputs.corpus.texts == ["Where is my parcel", "Refund my order"]
    assert inputs.supervision.annotations == {0: "New", 1: "Imported"}


def test_a_truncated_cell_is_not_a_label(tmp_path):
    rows = [build_row(1, 1, topic="A"), build_row(2, 2, topic='{"choices":["A","B')]
    with pytest.raises(DataError, match="row 2"):
        read_inputs(write_csv(tmp_path, rows), kind="multilabel")


def test_an_export_with_only_empty_submissions_has_rows_without_spans(tmp_path):
    tasks = [build_task() | {"annotations": [{"result": []}]}, build_task()]
    rows = [build_row(1, 1), build_row(2)]
    for path in (write_json(tmp_path, tasks), write_csv(tmp_path, rows)):
        assert read_inputs(path, kind="spans", labels=["A"]).supervision.annotations == {0: []}


def test_an_export_of_label_studio_0_is_read(tmp_path):
    completions = [
        {"result": [choice("topic", "B", origin=None)], "created_at": 1_600_000_002},
        {"result": [choice("topic", "A", origin=None)], "created_at": 1_600_000_001},
        {"result": [choice("topic", "C", origin=None)], "created_at": 1_600_000_003, "skipped": 1},
    ]
    task = {"id": 1, "data": {"text": "x"}, "completions": completions}
    for content in (task, [task]):
        assert read_inputs(write_json(tmp_path, content)).supervision.annotations == {0: "B"}


def test_the_output_for_a_flat_export_is_not_read_as_an_export(tmp_path):
    rows = [build_row(1, 1, label="A"), build_row(2)]
    options = "--rules", *write_rules(tmp_path, "ticket => B"), "--rules-only"
    regal("label", write_csv(tmp_path, rows), *options, "-o", output := tmp_path / "out.csv")
    inputs = read_inputs(output)
    assert inputs.supervision.annotations == {0: "A"}
    assert inputs.table.get_predicted_cells("label") == {1: "B"}
