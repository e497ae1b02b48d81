import json
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest

from fake_label_studio import USERS, FakeStudio
from regal_backend.jobs import train
from regal_backend.jobs.orphan_scan import ORPHAN_SCAN_ID
from regal_backend.review import cards, rules_project
from regal_backend.review.backup import RuleHistory
from regal_backend.review.card_state import FORMAT
from regal_backend.settings import Settings
from regal_backend.store import Link, ProjectStore, RuleBackup
from regal_backend.studio.client import StudioError
from regal_core.errors import RegalError
from regal_core.rules.rule import parse_rule
from regal_core.rules.source import Stamp
from rules_driver import RulesDriver
from rules_state_machine import RulesStateMachine
from support import LABELS, ROOT, answer

FORMAT_1 = ROOT / "tests" / "fixtures" / "format_1"


@pytest.fixture
def driver(tmp_path):
    driver = RulesDriver(FakeStudio(), tmp_path)
    driver.run_round()
    return driver


@pytest.fixture(params=["delete_annotation", "choose_unsure", "delete_task"])
def withdraw(request, driver):
    """A function that withdraws the annotation with a given id, in each of the three ways."""

    def withdraw_annotation(annotation_id):
        [(card, annotation)] = [
            (card, item)
            for card in driver.list_cards()
            for item in card["annotations"]
            if item["id"] == annotation_id
        ]
        if request.param == "delete_annotation":
            driver.delete_annotation(annotation_id)
        elif request.param == "delete_task":
            driver.delete_card(card)
        else:
            values = {item["from_name"]: item["value"] for item in annotation["result"]}
            [label] = values.get("label", {"choices": [None]})["choices"]
            driver.update(annotation_id, "Unsure", values["rule"]["text"][0], label)

    return withdraw_annotation


def get_waiting_card(driver, kind):
    [card] = driver.list_cards(kind, waiting=True)
    return card


def write_and_preview(driver, text, label="A"):
    """Return the id of the annotation, and its preview."""
    annotation_id = driver.write(text, label)
    driver.run_round()
    return annotation_id, driver.list_cards("preview", waiting=True)[-1]


def lose_model_dir(driver):
    driver.delete_backup()
    driver.restart()


@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_of_actions_leaves_the_rules_last_chosen(driver, seed):
    studio = driver.studio
    studios = {user["email"]: studio.log_in_as(user["id"]) for user in USERS}
    RulesStateMachine(driver, studios, studio.get_time, seed).run(step_count=40)

    driver.run_round()
    write_count = studio.database.write_count
    driver.run_round()
    assert studio.database.write_count == write_count


def test_withdrawing_a_correction_does_not_restore_the_corrected_rule(driver, withdraw):
    _, preview = write_and_preview(driver, "email")
    correction_id = driver.submit(preview, "Accept", "email AND NOT order")
    assert driver.run_round() == ["email AND NOT order => A"]
    withdraw(correction_id)
    assert driver.run_round() == []
    assert driver.list_cards("preview", waiting=True) == []
    lose_model_dir(driver)
    assert driver.run_round() == []


@pytest.mark.parametrize("origin", ["highlight", "connect"])
def test_a_withdrawn_import_stays_withdrawn_until_it_is_added_again(driver, withdraw, origin):
    def import_rule():
        if origin == "connect":
            driver.connect("email => A")
        else:
            driver.highlight("email => A", Stamp("annotator@example.com", driver.studio.get_time()))
        return driver.run_round()

    assert import_rule() == ["email => A"]
    withdraw(driver.list_cards("imported")[0]["annotations"][0]["id"])
    assert import_rule() == []
    assert driver.list_cards("imported", waiting=True) == []
    lose_model_dir(driver)
    assert import_rule() == []
    driver.studio.delete(f"api/projects/{driver.holder.id}/")
    driver.restart()
    assert import_rule() == []
    assert (origin == "connect") == any("was withdrawn" in line for line in driver.messages)

    driver.import_rules("email => A")
    assert driver.run_round() == ["email => A"]


def test_a_seed_in_the_extra_params_can_be_withdrawn_and_accepted_again(driver, withdraw):
    driver.extra_seeds = driver.contradicted = [parse_rule("email => A")]
    assert driver.run_round() == ["email => A"]
    verdict_id = driver.submit(get_waiting_card(driver, "doubt"), "Reject")
    assert driver.run_round() == ["reject: email => A"]
    withdraw(verdict_id)
    assert driver.run_round() == []
    assert 'Seed "email => A" in the extra params does not count' in driver.messages[-1]
    driver.write("email")
    assert driver.run_round() == ["email => A"]


@pytest.mark.parametrize("kind", ["preview", "doubt", "suggestion", "imported", "blank"])
def test_unsure_withdraws_its_authors_verdict_on_every_card(driver, kind):
    driver.candidates = driver.contradicted = [parse_rule("email => A")]
    driver.run_round()
    driver.import_rules("email => A")
    write_and_preview(driver, "email")
    driver.submit(driver.list_cards(kind)[-1], "Unsure", "email")
    assert driver.run_round() == []


def test_unsure_leaves_the_verdict_of_another_reviewer(driver):
    _, preview = write_and_preview(driver, "email")
    driver.submit(preview, "Unsure", studio=driver.studio.log_in_as(2))
    assert driver.run_round() == ["email => A"]


@pytest.mark.parametrize("is_closed", [True, False])
def test_the_open_preview_of_a_withdrawn_rule_keeps_it_when_submitted(driver, is_closed):
    annotation_id, preview = write_and_preview(driver, "email")
    driver.delete_annotation(annotation_id)
    if is_closed:
        assert driver.run_round() == []
        [closed] = driver.list_cards("preview")
        assert closed["data"]["title"] == "Withdrawn: email → A"
        assert "Submit to keep" not in closed["data"]["stats"]
    driver.submit(preview, "Accept")
    assert driver.run_round() == driver.run_round() == ["email => A"]
    assert driver.list_cards("preview")[0]["data"]["title"] == "You wrote: email → A"


@pytest.mark.parametrize("index", [0, 1])
def test_either_annotation_withdraws_a_confirmed_rule(driver, withdraw, index):
    annotation_id, preview = write_and_preview(driver, "email")
    annotation_ids = [annotation_id, driver.submit(preview, "Accept")]
    assert driver.run_round() == ["email => A"]
    withdraw(annotation_ids[index])
    assert driver.run_round() == driver.run_round() == []


def test_a_blank_card_is_reset_when_its_annotation_is_deleted(driver):
    annotation_id, _ = write_and_preview(driver, "email")
    driver.delete_annotation(annotation_id)
    driver.run_round()
    expected = cards.blank_card(driver.labels)["data"]
    assert [card["data"] for card in driver.list_cards("blank")] == [expected] * 3


@pytest.mark.parametrize("label", ["A", "B", None])
def test_withdrawing_an_edited_dictionary_does_not_restore_its_first_text(driver, withdraw, label):
    write_and_preview(driver, "dictionary: vehicles\nvan")
    edit_id = driver.write("dictionary: vehicles\ntruck", label)
    assert driver.run_round() == [f"dict:vehicles => {label or 'A'}"]
    withdraw(edit_id)
    assert driver.run_round() == []
    assert driver.kept.read(RuleBackup).rules == ""
    assert {card["data"]["kind"] for card in driver.list_cards(waiting=True)} == {"blank"}


def test_dropping_an_invalid_edit_of_a_program_leaves_the_valid_one(driver):
    write_and_preview(driver, 'program: late\nlate() <- "late".')
    driver.write("program: late\nlate() <- missing().")
    driver.run_round()
    driver.submit(driver.list_cards("mistake")[-1], "Unsure")
    assert driver.run_round() == ["program:late => A"]
    assert driver.list_cards("mistake", waiting=True) == []


def test_an_invalid_edit_of_an_imported_program_comes_back_as_a_mistake(driver):
    driver.connect('program: late\n| late() <- "late".')
    annotation_id = driver.list_cards("imported")[0]["annotations"][0]["id"]
    driver.update(annotation_id, "Accept", "program: late\nlate() <- missing().", None)
    driver.run_round()
    assert 'unknown rule "missing"' in get_waiting_card(driver, "mistake")["data"]["stats"]


def test_a_dropped_line_does_not_count_once_it_becomes_valid(driver):
    driver.write("email\ndict:vehicles")
    driver.run_round()
    unsure_id = driver.submit(get_waiting_card(driver, "mistake"), "Unsure")
    driver.run_round()
    driver.delete_annotation(unsure_id)
    driver.write("dictionary: vehicles\nvan", None)
    assert driver.run_round() == ["email => A"]


def test_rules_return_with_their_label_and_withdrawn_ones_do_not(driver):
    _, preview = write_and_preview(driver, "email")
    correction_id = driver.submit(preview, "Accept", "order")
    driver.run_round()
    driver.delete_annotation(correction_id)
    write_and_preview(driver, "order")
    driver.labels = ["B", "C"]
    assert driver.run_round() == []
    assert get_waiting_card(driver, "mistake")["data"]["rule"] == "order"
    driver.labels = ["A", "B"]
    assert driver.run_round() == ["order => A"]
    assert driver.list_cards("mistake", waiting=True) == []


def test_an_old_export_does_not_undo_unsure(driver):
    _, preview = write_and_preview(driver, "email")
    exported = driver.kept.read(RuleBackup).rules
    driver.submit(preview, "Unsure")
    driver.import_rules(exported)
    assert driver.run_round() == []
    assert driver.list_cards("imported") == []


def test_a_scripts_verdict_counts_and_a_bulk_conversion_does_not(driver):
    driver.candidates = [parse_rule("goal => A"), parse_rule("match => A")]
    write_and_preview(driver, "email")
    scripted, converted = driver.list_cards("suggestion")
    result = [{k: v for k, v in item.items() if k != "origin"} for item in answer("Accept")]
    body = {"result": result, "parent_prediction": scripted["predictions"][0]["id"]}
    driver.studio.post(f"api/tasks/{scripted['id']}/annotations/", body)
    driver.convert_predictions(driver.list_cards(waiting=True))
    assert driver.run_round() == ["email => A", "goal => A"]
    assert len(driver.list_cards("blank", waiting=True)) == 2

    card = driver.list_cards("suggestion")[1]
    assert "created from a prediction" in card["data"]["decision"]
    driver.delete_annotation(card["annotations"][0]["id"])
    driver.run_round()
    assert get_waiting_card(driver, "suggestion")["data"] == converted["data"]


@pytest.mark.parametrize("suffix", ["", "tasks/"])
def test_restoration_keeps_verdicts_and_withdrawals(driver, suffix):
    driver.candidates = [parse_rule("goal => A"), parse_rule("match => A")]
    seeds = "dictionary: vehicles\n| van\ndict:vehicles => A\nemail => A\norder => B"
    driver.connect(seeds)
    driver.run_round()
    driver.delete_card(driver.list_cards("imported")[2])
    driver.submit(driver.list_cards("suggestion")[0], "Unsure")
    driver.write("order", "B", "Reject")
    expected = driver.run_round()
    assert expected == ["dict:vehicles => A", "reject: order => B"]

    driver.studio.delete(f"api/projects/{driver.holder.id}/{suffix}")
    driver.restart()
    # A command can add a card before any round has found the project empty.
    driver.import_rules("van => B")
    driver.connect(seeds)
    assert driver.run_round() == [*expected, "van => B"]
    assert [card["data"]["rule"] for card in driver.list_cards("suggestion")] == ["match"]


def test_a_partial_read_changes_neither_the_backup_nor_a_card(driver):
    write_and_preview(driver, "email")
    records = driver.kept.read(RuleBackup), driver.kept.read(RuleHistory)
    database = driver.studio.database
    write_count, database.hidden_task_ids = database.write_count, {1}
    driver.restart()
    with pytest.raises(RegalError):
        driver.run_round()
    assert (driver.kept.read(RuleBackup), driver.kept.read(RuleHistory)) == records
    assert database.write_count == write_count
    database.hidden_task_ids = set()
    assert driver.run_round() == ["email => A"]


def test_a_round_during_emptying_waits_for_the_last_batch(driver, monkeypatch):
    driver.connect("email => A\norder => A\nvan => A")
    expected = driver.run_round()
    for card in driver.list_cards("imported")[:2]:
        driver.delete_card(card)
    path = f"api/projects/{driver.holder.id}/tasks/"
    clock = SimpleNamespace(sleep=lambda seconds: driver.studio.delete(path))
    monkeypatch.setattr(rules_project, "_DELETION_BATCH_SIZE", 2)
    monkeypatch.setattr(rules_project, "time", clock)
    assert driver.run_round() == expected


@pytest.fixture
def format_1_driver(tmp_path):
    driver = RulesDriver(FakeStudio(), tmp_path, LABELS)
    database = driver.studio.database
    tasks = json.loads((FORMAT_1 / "rules_project_tasks.json").read_bytes())
    database.tasks = {task["id"]: task | {"project": driver.holder.id} for task in tasks}
    database.annotation_ids = iter(range(1000, 2000))
    database.time = datetime(2027, 2, 1, tzinfo=UTC)
    return driver


def test_a_format_1_project_keeps_its_rules_and_its_queue(format_1_driver):
    driver = format_1_driver
    expected = (FORMAT_1 / "project.rules").read_text()
    waiting_ids = [card["id"] for card in driver.list_cards(waiting=True)]
    card_count = len(driver.list_cards())
    for _ in range(2):
        driver.run_round()
        assert driver.kept.read(RuleBackup).rules == expected
        lose_model_dir(driver)
    assert {card["data"]["format"] for card in driver.list_cards()} == {FORMAT}
    assert len(driver.list_cards()) == card_count
    [closed_id] = set(waiting_ids) - {card["id"] for card in driver.list_cards(waiting=True)}
    assert driver.studio.database.tasks[closed_id]["data"]["rule"] == "the"

    # The correction of `email`, which format 1 recorded on its preview only.
    driver.delete_annotation(23)
    assert [line for line in driver.run_round() if "email" in line] == []


def test_unsure_on_a_format_1_preview_withdraws_only_after_the_upgrade(format_1_driver):
    driver = format_1_driver
    previews = {card["data"]["rule"]: card for card in driver.list_cards("preview")}
    driver.submit(previews["van"], "Unsure", label="Delivery")
    driver.run_round()
    driver.submit(previews["my"], "Unsure", label="Product")
    rules = driver.run_round()
    assert ("van => Delivery" in rules, "my => Product" in rules) == (True, False)


def test_a_newer_card_format_is_refused(driver):
    write_and_preview(driver, "email")
    card = driver.list_cards()[0]
    driver.studio.patch(f"api/tasks/{card['id']}/", {"data": card["data"] | {"format": FORMAT + 1}})
    with pytest.raises(RegalError, match=f"has format {FORMAT + 1}.*Upgrade REGAL"):
        driver.run_round()
    assert "email => A" in driver.kept.read(RuleBackup).rules


@pytest.mark.parametrize("case", ["connected", "disconnected", "id_reused", "first_attempt_fails"])
def test_a_deleted_projects_texts_leave_its_cards(driver, tmp_path, monkeypatch, case):
    studio, parent = driver.studio, driver.parent
    driver.candidates = [parse_rule("goal => A")]
    write_and_preview(driver, "email\nvan AND (")
    driver.submit(get_waiting_card(driver, "mistake"), "Accept", "van")
    expected = driver.run_round()
    survivor = RulesDriver(studio, tmp_path)
    survivor.run_round()
    write_and_preview(survivor, "email")
    survivor_cards = survivor.list_cards()

    def count_quotations():
        stored = json.dumps(driver.list_cards())
        return sum(part in stored for part in ("about my order", "is late", "in the match"))

    assert count_quotations() == 3
    store = ProjectStore(tmp_path, parent.id)
    if case != "disconnected":
        fields = {"title": "", "connection_title": "", "url": "", "stores_predictions": True}
        store.write(Link(uid=parent.uid, rules_project_id=driver.holder.id, **fields))
    studio.delete(f"api/projects/{parent.id}/")
    if case == "id_reused":
        studio.database.projects[parent.id] = parent.fields | {"created_at": "2028-01-01T00:00Z"}
    monkeypatch.setattr(train, "Studio", lambda settings: studio)
    monkeypatch.setattr(train.Follower, "follow", lambda follower, project: None)
    project_id = ORPHAN_SCAN_ID if case == "disconnected" else parent.id
    trainer = train.Trainer(Settings(MODEL_DIR=tmp_path), project_id, SimpleNamespace(rounds=None))
    if case == "first_attempt_fails":

        def fail_patch(path, body):
            raise StudioError("Label Studio is unavailable.", 503)

        with monkeypatch.context() as failing:
            failing.setattr(studio, "patch", fail_patch)
            trainer.run(lambda: None)
        assert store.read(Link)
    trainer.run(lambda: None)

    assert count_quotations() == 0
    assert not store.folder.exists()
    assert sorted(map(str, driver.project.read(driver.labels).rules)) == expected
    assert survivor.list_cards() == survivor_cards


def test_contradicted_similarity_rule_comes_back_as_written_and_can_be_withdrawn(driver):
    driver.matcher.likeness = lambda example: np.array([0.9, 0.1, 0.1])
    driver.import_rules('like:"a late order" => A')
    driver.contradicted.append(parse_rule('like:"a late order" => A'))
    assert driver.run_round() == ['like:"a late order" => A']
    driver.submit(get_waiting_card(driver, "doubt"), "Unsure")
    assert driver.run_round() == []
