"""A project that the first release connected goes on under this one."""

import json
import shutil
from collections import Counter

import pytest

from format_1 import FIXTURES, assert_has_released_keys, load_json_lines, load_json_output
from harness import LiveProject, label_of
from regal_backend.store import ProjectStore
from support import TOPICS, answer, choice

PROJECT_ID = 1


def list_rule_lines(rules_file_text):
    return sorted(filter(None, rules_file_text.splitlines()))


@pytest.mark.usefixtures("released_database")
def test_released_project_continues_with_nothing_lost_and_no_rule_asked_twice(
    studio, backend, tmp_path
):
    for name in ("keep", "projects"):
        target = backend.settings.model_dir / name
        shutil.copytree(FIXTURES / "model_dir" / name, target, dirs_exist_ok=True)
    project = LiveProject.open(studio, backend, PROJECT_ID)
    annotations_before = [task["annotations"] for task in project.tasks()]
    cards_before = project.tasks(project.rules_id)
    held_version = ProjectStore(backend.settings.model_dir, PROJECT_ID).current().version

    # The backend listens on another port than it did, so it has to be connected again.
    status = project.connect(rules=None).settled()

    exported_rules = project.command("rules export").stdout
    assert list_rule_lines(exported_rules) == list_rule_lines(
        (FIXTURES / "project.rules").read_text()
    )
    assert json.loads(project.command("rules list", "--json").stdout) == load_json_output(
        "rules_list"
    )
    assert status.model.version == held_version
    assert status.annotations.counts == {
        "used": 51,
        "superseded": 0,
        "skipped": 1,
        "converted": 1,
        "unreadable": 0,
    }
    project.command("export", "--model", held_version, "-o", tmp_path / "pinned.jsonl")
    assert load_json_lines(tmp_path / "pinned.jsonl") == load_json_lines(
        FIXTURES / "pinned_export.jsonl"
    )

    project.command("models serve", "latest")
    project.annotate(project.cards("suggestion")[0]["id"], answer("Accept"))
    project.annotate(project.task_ids[-1], [choice("label", TOPICS[119])])
    model = project.settled().model
    assert (model.rules, model.rejected_rules, model.annotations) == (25, 4, 52)
    assessment = json.loads(project.command("assess", "--json").stdout)
    assert_has_released_keys(assessment, "assess_project")
    assert (
        assessment["blind_annotations"]
        == load_json_output("assess_project")["blind_annotations"] + 1
    )

    cards = project.tasks(project.rules_id)
    old_cards, new_cards = cards[: len(cards_before)], cards[len(cards_before) :]
    assert [card["id"] for card in old_cards] == [card["id"] for card in cards_before]
    assert {card["data"]["kind"] for card in new_cards} <= {"suggestion"}
    asked = Counter((card["data"]["rule"], card["data"]["label"]) for card in cards)
    assert all(asked[card["data"]["rule"], card["data"]["label"]] == 1 for card in new_cards)

    project.settled()
    project.command("disconnect")
    tasks = project.tasks()
    assert [[a["result"] for a in task["annotations"]] for task in tasks[:-1]] == [
        [a["result"] for a in annotations] for annotations in annotations_before[:-1]
    ]
    predictions = [prediction for task in tasks for prediction in task["predictions"]]
    assert len(predictions) == 120
    assert all(label_of(item) and item["score"] >= 0.25 for item in predictions)
    assert project.fields()["sampling"] == "Sequential sampling"
