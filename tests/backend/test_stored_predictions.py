from datetime import UTC, datetime, timedelta

from regal_backend.jobs.stored import Plan, StoredTask


def result(label, mark="regal7"):
    return [{"id": mark, "value": {"choices": [label]}}]


def prediction(number, label, version="REGAL", score=0.9, mark="regal7", hours_old=0):
    created = (datetime.now(UTC) - timedelta(hours=hours_old)).isoformat()
    fields = {"model_version": version, "score": score, "created_at": created}
    return {"id": number, "result": result(label, mark), **fields}


def task(*predictions, annotations=0, skips=0):
    counts = {"total_annotations": annotations, "cancelled_annotations": skips}
    return StoredTask.parse({"predictions": predictions, **counts}, "REGAL")


def plan(count):
    wanted = {"result": result("A"), "score": 0.9, "model_version": "regal-r2"}
    return Plan(dict.fromkeys(range(count), wanted), "REGAL")


def publish(tasks, worth, audits):
    """Applies a plan to `tasks`. Returns the stream's order, and how many scores it wrote."""
    lined = plan(len(tasks)).lined_up(tasks, worth, audits)
    work = lined.compare(tasks)
    for number in work.to_update:
        [(_, fields)] = lined.edits(number, tasks[number], rescore=True)
        tasks[number] = task(prediction(number, "A", score=fields["score"]))
    waiting = [n for n, item in tasks.items() if not (item.is_annotated or item.is_skipped)]
    return sorted(waiting, key=lambda n: tasks[n].ours[0].score), len(work.to_update)


def test_only_missing_and_changed_labels_are_written():
    tasks = [
        task(),
        task(prediction(1, "A", score=0.5)),
        task(prediction(2, "B")),
        task(prediction(3, "B"), annotations=1),
        task(annotations=1),
        task(prediction(4, "B", mark="theirs")),
    ]
    work = plan(6).compare(dict(enumerate(tasks)))
    assert (work.missing, work.to_update) == ([0, 5], [2])
    assert work.summary("v").current == 1


def test_chosen_and_audited_tasks_take_turns_and_keep_their_places():
    tasks = {n: task(prediction(n, "A")) for n in range(300)}
    worth, audits = list(range(100, 160)), list(range(200, 260))
    order, _ = publish(tasks, worth, audits)
    assert order[:4] == [100, 200, 101, 201]

    tasks[100] = tasks[100]._replace(is_annotated=True)
    tasks[200] = tasks[200]._replace(is_skipped=True)
    later, written = publish(tasks, worth[::-1], audits)
    assert (later[:30], written) == ([*order[2:30], 159, 215], 2)


def test_a_task_that_the_model_has_become_sure_of_gives_up_its_place():
    tasks = {n: task(prediction(n, "A")) for n in range(100)}
    publish(tasks, list(range(30)), [])
    order, _ = publish(tasks, [70, *range(1, 30)], [])
    assert order[:2] == [70, 1]
    assert tasks[0].ours[0].score == 0.9


def test_an_opened_tasks_prediction_is_renewed_in_place():
    opened = task(prediction(1, "A"), prediction(2, "A", "regal-r1"))
    [(number, fields)] = plan(1).edits(0, opened, rescore=True)
    assert (number, fields["model_version"]) == (2, "regal-r2")


def test_a_superseded_prediction_stays_while_someone_may_have_it_open():
    def deleted(hours):
        live = [prediction(n, "A", f"regal-r{n}", hours_old=hours) for n in (1, 2)]
        return [n for n, fields in plan(1).edits(0, task(*live), rescore=False) if fields is None]

    assert (deleted(23), deleted(25)) == ([], [1])
