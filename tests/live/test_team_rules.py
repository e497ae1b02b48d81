import json

from harness import LiveProject, label_of
from regal_backend.demo.local_studio import USER
from regal_backend.review.team_rules import TeamRules
from regal_backend.studio.client import Studio
from regal_core.rules.rules_file import read_rule_set
from support import SEEDS_FILE, TEXTS


def test_programs_dictionaries_and_fields_label_tasks_and_travel(studio, backend, tmp_path):
    data = [{"text": text, "queue": "vip" * (row == 0)} for row, text in enumerate(TEXTS[:200])]
    project = LiveProject(studio, backend, data).connect()
    project.write_rule("dictionary: carriers\ncourier\ndriver", None)
    project.settled()
    project.write_rule('topic() <- #dictionary("carriers") {Label:="Delivery";}', None)
    project.settled()
    project.write_rule("/(.|..)+\\d{9}/", "Billing")
    other = next(name for name in ("Product", "Account") if [name] != project.stored_labels()[0])
    project.command("rules add", f"always: field:queue=vip => {other}")
    status = project.settled()

    assert status.model.rules == 14
    assert "takes too long" in " ".join(status.notes)
    words, program, runaway = (card["data"] for card in project.cards("preview"))
    assert "<mark>" in words["examples"]
    assert program["title"] == "You wrote: program:topic → its own labels"
    assert "takes too long" in runaway["examples"]
    assert project.stored_labels()[0] == [other]
    # No round has seen this text, so the server runs the rules itself.
    studio.patch(f"api/tasks/{project.task_ids[0]}/", {"data": {"text": "Van?", "queue": "VIP"}})
    assert label_of(project.next_task()["predictions"][0]) == other

    exported = tmp_path / "team.rules"
    project.command("rules export", "--output", exported)
    copy = LiveProject(studio, backend, data).connect(rules=None)
    assert "Added dictionary: carriers" in copy.command("rules import", exported).stdout
    assert "already" in copy.command("rules import", exported, SEEDS_FILE).stdout
    assert copy.command("rules export").stdout == exported.read_text()
    listed = json.loads(copy.command("rules list", "--json").stdout)
    assert {item["author"] for item in listed} == {USER}
    assert copy.settled().model.rules == 14


def test_a_dispute_is_shown(connected, tmp_path):
    path = tmp_path / "theirs.rules"
    path.write_text("#: colleague@example.com 2020-01-01\nreject: invoice => Billing")
    connected.command("rules import", path)
    sides = f"accepted by {USER}, rejected by colleague@example.com; counts as accepted"
    assert sides in " ".join(connected.settled().notes)
    lines = [task["data"]["decision"] for task in connected.tasks(connected.rules_id)]
    assert lines.count(f"Disputed: invoice → Billing ({sides})") == 2


def test_rules_keep_their_verdicts_when_label_studio_imports_only_the_bare_tasks(
    studio, backend, monkeypatch
):
    project, send = LiveProject(studio, backend, []).connect(rules=None), Studio.request

    def as_after_a_locked_database(self, method, path, *, body=None, **more):
        if path.endswith("/import"):
            body = [{"data": task["data"]} for task in body]
        return send(self, method, path, body=body, **more)

    monkeypatch.setattr(Studio, "request", as_after_a_locked_database)
    TeamRules(backend.settings, project.id).add(read_rule_set(SEEDS_FILE), print, dry_run=False)
    assert len(json.loads(project.command("rules list", "--json").stdout)) == 12
    assert all(task["predictions"] for task in project.tasks(project.rules_id))


def test_rules_are_not_lost_when_label_studio_creates_their_project_twice(
    studio, backend, monkeypatch
):
    project, send = LiveProject(studio, backend, []), Studio.request

    def as_after_a_locked_database(self, method, path, **more):
        if (method, path) == ("POST", "api/projects/"):
            send(self, method, path, **more)
        return send(self, method, path, **more)

    monkeypatch.setattr(Studio, "request", as_after_a_locked_database)
    assert len(json.loads(project.connect().command("rules list", "--json").stdout)) == 12
