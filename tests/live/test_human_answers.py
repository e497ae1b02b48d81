"""No human answer is dropped or replaced, and the audit sample harms nothing."""

import json

import pytest
from playwright.sync_api import expect

from format_1 import load_json_lines
from harness import LiveProject, label_of
from regal_backend.demo.project import template
from support import LABELS, TEXTS, TOPICS, choice

CONFIG = template("classification", LABELS).replace(
    "</Choices>", '</Choices><TextArea name="comment" toName="text"/>'
)
COMMENT = {"from_name": "comment", "to_name": "text", "type": "textarea", "value": {"text": ["?"]}}


@pytest.fixture(scope="module")
def project(studio, backend):
    """Has the default audit share and task order. The tests follow one another."""
    project = LiveProject(studio, backend, [{"text": text} for text in TEXTS[:120]], CONFIG)
    project.paste_url(extra_params={"audit_share": 0.1, "order_tasks": True})
    project.settled()
    return project.connect()


def get_stored_prediction(task):
    [prediction] = [item for item in task["predictions"] if item["model_version"] == "Mine"]
    return prediction


def test_connect_and_doctor_name_each_control_once(project):
    for output in (project.said, project.command("doctor").stdout):
        assert output.count('"label" is learned as classification') == 1
        assert output.count('TextArea "comment" is not learned') == 1


def test_audit_task_opens_blank_and_requires_a_label(project, page):
    page.goto(f"/projects/{project.id}/data")
    page.get_by_text("Label All Tasks").click()
    expect(page.locator("input[type=checkbox][name]:checked")).to_have_count(1)
    with page.expect_response(lambda response: "next_task" in response.url) as next_task:
        page.keyboard.press("Control+Enter")
    expect(page.get_by_text(next_task.value.json()["data"]["text"].splitlines()[0])).to_be_visible()
    expect(page.locator("input[type=checkbox][name]:checked")).to_have_count(0)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Choose a label.")).to_be_visible()
    assert project.settled().annotations.counts["used"] == 1


def test_every_annotation_is_counted_and_exported_as_given(project, studio, tmp_path):
    open_tasks = [task for task in project.tasks() if not task["total_annotations"]]
    corrected, ground_truth, skipped, renamed = open_tasks[:4]
    parent = get_stored_prediction(corrected)
    correction = next(label for label in LABELS if label != label_of(parent))
    script_result = [parent["result"][0] | {"value": {"choices": [correction]}}, COMMENT]
    project.annotate(corrected["id"], script_result, parent_prediction=parent["id"])
    project.annotate(ground_truth["id"], [choice("label", "Account")], ground_truth=True)
    project.annotate(ground_truth["id"], [choice("label", "Billing")])
    project.annotate(skipped["id"], [], was_cancelled=True)
    project.annotate(renamed["id"], [choice("label", "Shipping")])
    project.settled()
    selection = {"all": False, "included": [task["id"] for task in open_tasks[4:]]}
    action = {"id": "predictions_to_annotations", "project": project.id}
    body = {"selectedItems": selection, "model_version": "Mine"}
    studio.request("POST", "api/dm/actions", params=action, body=body)
    project.settled()

    converted = [a for task in project.tasks() for a in task["annotations"] if not a["updated_by"]]
    assert [label_of(annotation) in LABELS for annotation in converted] == [True] * 115
    done = project.command("export", "-o", tmp_path / "rows.jsonl", "--min-score", "1")
    counts = "3 used, 1 superseded, 1 skipped, 115 converted from predictions in bulk, 1 unreadable"
    link = f'data?task={renamed["id"]} (control "label" has no label "Shipping")'
    for output in (done.stderr, project.command("status").stdout, project.command("doctor").stdout):
        assert counts in output
        assert link in output
    rows = {row["task_id"]: row for row in load_json_lines(tmp_path / "rows.jsonl")}
    exported = [rows[task["id"]] for task in (corrected, ground_truth, renamed)]
    assert [(row["label"], row["source"]) for row in exported] == [
        (correction, "human"),
        ("Account", "human"),
        ("Shipping", "human"),
    ]

    project.command("export", "-o", tmp_path / "tasks.json")
    exported_tasks = json.loads((tmp_path / "tasks.json").read_bytes())
    assert [[a["result"] for a in task["annotations"]] for task in exported_tasks] == [
        [a["result"] for a in sorted(task["annotations"], key=lambda item: item["id"])]
        for task in project.tasks()
    ]


def test_disconnect_leaves_real_results_and_scores(project):
    assert any(get_stored_prediction(task)["score"] < 0.001 for task in project.tasks())
    done = project.command("disconnect")
    assert done.returncode == 0, done.stderr
    stored = [get_stored_prediction(task) for task in project.tasks()]
    assert min(prediction["score"] for prediction in stored) >= 1 / len(LABELS)
    correct_count = sum(
        label_of(item) == topic for item, topic in zip(stored, TOPICS, strict=False)
    )
    assert correct_count > 0.6 * len(stored)
