from harness import LiveProject, label_of
from regal_backend.jobs.queue import connect_redis
from regal_core.corpus.tokens import tokenize
from regal_core.rules.rules_file import read_rules
from support import (
    LABELS,
    SEEDS_FILE,
    TEXTS,
    TOPICS,
    accuracy,
    answer,
    choice,
    classification_config,
    eventually,
)


def test_connecting_labels_every_task_and_fills_a_short_queue(connected):
    stored = connected.stored_labels()
    assert {len(labels) for labels in stored} == {1}
    assert accuracy([labels[0] for labels in stored], TOPICS[:200]) > 0.7

    [shown] = connected.next_task()["predictions"]
    assert shown["model_version"] == connected.status().model.version
    assert label_of(shown) == stored[0][0]

    suggestions = connected.cards("suggestion")
    assert 3 <= len(suggestions) <= 10
    assert all("<mark>" in card["data"]["examples"] for card in suggestions)
    first = connected.next_task(connected.rules_id)
    assert first["predictions"][0]["score"] == min(
        c["predictions"][0]["score"] for c in suggestions
    )


def test_a_verdict_that_is_given_changed_or_deleted_takes_effect(connected, studio):
    def counts():
        model = connected.settled().model
        return model.rules - 12, model.rejected_rules

    card = connected.cards("suggestion")[0]
    verdict = connected.annotate(card["id"], answer("Accept"))
    assert counts() == (1, 0)
    studio.patch(f"api/annotations/{verdict['id']}/", {"result": answer("Reject")})
    assert counts() == (0, 1)
    asked = [task["data"]["rule"] for task in connected.tasks(connected.rules_id)]
    assert asked.count(card["data"]["rule"]) == 1
    studio.delete(f"api/annotations/{verdict['id']}/")
    assert counts() == (0, 0)


def test_rules_can_be_written_again_and_again_and_a_bad_one_comes_back(connected):
    for text in ("courier, driver", "van", "depot AND (late"):
        connected.write_rule(text, "Delivery")
        connected.settled()
    assert connected.status().model.rules == 15
    [mistake] = connected.cards("mistake")
    assert mistake["data"]["rule"] == "depot AND (late"
    assert 'closing ")" is missing' in mistake["data"]["stats"]
    connected.annotate(mistake["id"], answer("Accept", "depot AND late", "Delivery"))
    assert connected.settled().model.rules == 16
    assert connected.cards("mistake") == []


def test_the_stream_and_the_data_manager_follow_the_model_without_piling_up(connected):
    opened = connected.next_task()
    before = connected.stored_labels()
    other = next(label for label in LABELS if label != before[0][0])
    connected.write_rule(f'"{" ".join(TEXTS[0].split()[:6])}"', other)
    status = connected.settled()

    again = connected.next_task()
    [shown] = again["predictions"]
    assert (again["id"], label_of(shown)) == (opened["id"], other)
    assert shown["model_version"] == status.model.version
    assert connected.stored_labels()[0] == [other]
    assert sum(len(task["predictions"]) for task in connected.tasks()) == 201
    assert (status.stored_predictions.current, status.stored_predictions.outdated) == (200, 0)


def test_a_rule_that_annotations_contradict_comes_back_once(connected):
    connected.write_rule("account", "Product")
    for task_id, text in zip(connected.task_ids, TEXTS, strict=False):
        if "account" in tokenize(text):
            connected.annotate(task_id, [choice("label", "Account")])
    assert "agree with: account => Product" in " ".join(connected.settled().notes)

    [doubt] = connected.cards("doubt")
    connected.annotate(doubt["id"], answer("Reject"))
    assert connected.settled().model.rejected_rules == 1
    assert connected.cards("doubt") == []


def test_only_a_persons_answer_is_an_annotation(connected, studio):
    skipped, drafted, converted, answered = connected.task_ids[:4]
    result = [choice("label", "Billing")]
    connected.annotate(skipped, result, was_cancelled=True)
    studio.post(f"api/tasks/{drafted}/drafts", {"result": result})
    selection = {"selectedItems": {"all": False, "included": [converted]}, "model_version": "REGAL"}
    action = {"id": "predictions_to_annotations", "project": connected.id}
    studio.request("POST", "api/dm/actions", params=action, body=selection)
    assert connected.tasks()[2]["total_annotations"] == 1
    assert connected.settled().model.annotations == 0
    connected.annotate(answered, result)
    assert connected.settled().model.annotations == 1


def test_new_tasks_are_labelled_unasked_and_deleted_ones_forgotten(connected, studio):
    connected.add([{"text": "The van never came to my house."}, {"text": " "}])
    studio.delete(f"api/tasks/{connected.task_ids[0]}/")
    status = connected.settled()
    assert status.model.tasks == 201
    assert connected.stored_labels()[-2:] == [["Delivery"], []]
    assert "no prediction: 1." in " ".join(status.notes)


def test_an_idle_project_stays_idle(connected):
    def state():
        files = {path: path.stat().st_mtime_ns for path in connected.store.folder.rglob("*")}
        stamps = [
            (t["id"], t["updated_at"])
            for t in connected.tasks() + connected.tasks(connected.rules_id)
        ]
        return files, stamps

    before = state()
    assert "regal-r1-" in connected.command("train").stdout
    connected.settled()
    assert state() == before


def test_start_training_picks_up_an_edit_that_sent_no_webhook(connected, studio):
    text = "Where is my parcel? The delivery is late and the tracking says nothing."
    studio.patch(f"api/tasks/{connected.task_ids[0]}/", {"data": {"text": text}})
    [model] = studio.get("api/ml/", project=connected.id)
    studio.request("POST", f"api/ml/{model['id']}/train", body={})
    connected.settled()
    assert connected.stored_labels()[0] == ["Delivery"]


def test_a_text_that_no_round_has_seen_is_predicted(connected, studio):
    studio.patch(f"api/tasks/{connected.task_ids[0]}/", {"data": {"text": "The van never came."}})
    assert label_of(connected.next_task()["predictions"][0]) == "Delivery"


def test_a_deleted_rules_project_comes_back_with_its_rules(connected, studio):
    connected.write_rule("courier", "Delivery")
    version = connected.settled().model.version
    studio.delete(f"api/projects/{connected.rules_id}/")
    connected.command("train")
    assert connected.settled().model.version == version
    restored = {task["data"]["rule"] for task in connected.tasks(connected.rules_id)}
    assert restored >= {"courier", *(rule.text for rule in read_rules(SEEDS_FILE))}


def test_projects_share_nothing(connected, studio, backend):
    config = classification_config(["Money", "Other"])
    other = LiveProject(studio, backend, config=config)
    other.paste_url(extra_params='{"seeds": {"Money": "invoice, refund"}}')
    assert other.settled().model.rules == 2
    assert label_of(other.next_task()["predictions"][0]) in ("Money", "Other")
    assert label_of(connected.next_task()["predictions"][0]) in LABELS
    assert connected.status().model.rules == 12


def test_no_secret_or_text_is_in_the_log_redis_or_model_dir(connected, backend, label_studio):
    redis = connect_redis(backend.settings, 5)
    eventually(lambda: "serving" in backend.log.read_text())
    files = backend.settings.model_dir.rglob("*.json")
    written = backend.log.read_text() + "".join(path.read_text() for path in files)
    written += repr([redis.dump(key) for key in redis.keys()])  # noqa: SIM118
    token = backend.variables["LABEL_STUDIO_API_KEY"]
    for secret in (token, label_studio.token, "open sesame", TEXTS[0]):
        assert secret not in written
