import socket

import pytest

from harness import Backend, LiveProject, label_of
from regal_backend.connection.probe import webhook_obstacle
from regal_backend.demo.local_studio import free_port, local_studio
from regal_backend.processes import python_module
from regal_backend.store import Link
from regal_backend.studio.client import StudioError
from support import LABELS, SEEDS_FILE, TEXTS, choice, eventually

SERVE = python_module("regal_backend", "serve", "--port")


def set_up(project):
    """All that connecting may add to Label Studio."""
    studio = project.studio
    hooks = [(hook["id"], hook["url"]) for hook in studio.get("api/webhooks/", project=project.id)]
    models = [model["id"] for model in studio.get("api/ml/", project=project.id)]
    return project.fields(), hooks, models, len(list(studio.projects()))


@pytest.fixture
def silent_url():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_a_dry_run_lists_the_changes_and_a_repeat_makes_none(studio, backend):
    project = LiveProject(studio, backend)
    before = set_up(project)
    listed = project.command("connect", "--rules", SEEDS_FILE, "--dry-run").stdout
    assert set_up(project) == before
    assert project.connect().said.splitlines()[:-3] == listed.splitlines()[:-1]
    assert "Add 12 rules" in listed
    after = set_up(project)
    assert len(project.connect().said.splitlines()) == 4
    assert set_up(project) == after


def test_existing_work_is_unharmed_and_disconnect_restores_the_settings(
    studio, backend, silent_url
):
    theirs = {"model_version": "theirs", "score": 0.5, "result": [choice("label", "Account")]}
    tasks = [{"data": {"text": text}, "predictions": [theirs]} for text in TEXTS[:100]]
    tasks[0]["annotations"] = [{"result": [choice("label", "Product")]}]
    project = LiveProject(studio, backend, tasks)
    settings = {"model_version": "theirs", "start_training_on_annotation_update": True}
    studio.patch(f"api/projects/{project.id}/", settings)
    studio.post("api/webhooks/", {"project": project.id, "url": silent_url, "is_active": False})
    before, annotations = set_up(project), project.tasks()[0]["annotations"]

    project.connect()
    assert 'Change "Predictions to show" from "theirs" to "REGAL".' in project.said
    assert project.status().model.annotations == 1
    assert project.stored_labels()[0] == []
    assert project.stored_labels("theirs") == [["Account"]] * 100

    assert project.command("disconnect").returncode == 0
    assert set_up(project) == (*before[:3], before[3] + 1)
    assert project.tasks()[0]["annotations"][0]["result"] == annotations[0]["result"]
    assert project.connect(rules=None).status().model.rules == 12


def test_another_backend_that_came_first_keeps_predicting(studio, backend, other_model):
    project = LiveProject(studio, backend)
    studio.post("api/ml/", {"project": project.id, "url": other_model, "title": "Theirs"})
    project.connect()
    assert '"Theirs" keeps prefilling' in project.said
    assert project.fields()["model_version"] == "Theirs"
    assert not any(task["predictions"] for task in project.tasks())
    assert project.cards("suggestion")


def test_a_pasted_url_with_a_password_is_enough(studio, backend):
    project = LiveProject(studio, backend)
    project.paste_url()
    assert project.settled().model.rules == 0
    project.annotate(project.task_ids[0], [choice("label", "Billing")])
    assert project.settled().model.annotations == 1
    assert len(studio.get("api/webhooks/", project=project.id)) == 1
    assert all(len(labels) == 1 for labels in project.stored_labels("Mine"))


def test_with_no_password_or_redis_server_and_the_model_deleted_later(
    studio, label_studio, tmp_path
):
    variables = {"PATH": "", "REGAL_SWEEP_SECONDS": "2"}
    with Backend(label_studio, tmp_path, variables).started(SERVE) as backend:
        project = LiveProject(studio, backend)
        model = project.paste_url()
        eventually(project.store.current)
        assert label_of(project.next_task()["predictions"][0]) in LABELS
        assert "fakeredis" in backend.log.read_text()

        studio.delete(f"api/ml/{model['id']}")
        eventually(lambda: not project.store.read(Link))
        assert studio.get("api/webhooks/", project=project.id) == []


def test_a_host_name_that_webhooks_refuse_is_explained(studio, backend):
    project = LiveProject(studio, backend, [])
    assert webhook_obstacle(studio, project.id, backend.url) is None
    # Label Studio checks only its form, and sends nothing to it.
    dotless = "http://backend:9090"
    assert "a host name with a dot" in webhook_obstacle(studio, project.id, dotless)


def test_a_config_that_cannot_be_served_is_refused_both_ways(studio, backend):
    config = '<View><Text name="t" value="$text"/><Rating name="r" toName="t"/></View>'
    project = LiveProject(studio, backend, [], config)
    before = set_up(project)
    with pytest.raises(StudioError, match="has no Choices"):
        project.paste_url()
    assert "has no Choices" in project.command("connect").stderr
    assert set_up(project) == before


def test_doctor_passes_a_sound_project_and_notices_a_missing_webhook(connected, studio):
    assert connected.command("doctor").returncode == 0
    [hook] = studio.get("api/webhooks/", project=connected.id)
    studio.delete(f"api/webhooks/{hook['id']}/")
    done = connected.command("doctor")
    assert done.returncode == 1
    assert f"missing or off. Run: regal connect --project {connected.id}" in done.stdout


def test_each_first_run_blocker_is_named_before_anything_changes(studio, backend, silent_url):
    project = LiveProject(studio, backend, [])
    before = set_up(project)
    for variables, remedy in [
        ({"LABEL_STUDIO_API_KEY": "wrong"}, "Create a personal access token"),
        ({"LABEL_STUDIO_URL": silent_url}, "Cannot reach Label Studio"),
        ({"REGAL_BACKEND_URL": silent_url}, "Start `regal serve`"),
        ({"BASIC_AUTH_PASS": "wrong"}, "wants another BASIC_AUTH_USER"),
    ]:
        assert remedy in project.command("connect", **variables).stderr
    assert set_up(project) == before


@pytest.mark.parametrize(
    ("switch", "remedy"),
    [
        ("ML_BLOCK_LOCAL_IP", "The first guards models"),
        ("SSRF_PROTECTION_ENABLED", "Only the second"),
    ],
)
def test_doctor_finds_a_label_studio_that_blocks_local_addresses(
    label_studio_command, studio, backend, label_studio_folder, switch, remedy
):
    project = LiveProject(studio, backend, [])
    blocking = {switch: "true"}
    with local_studio(label_studio_command, label_studio_folder, free_port(), blocking) as strict:
        found = project.command("doctor", LABEL_STUDIO_URL=strict.url).stdout
    assert "ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false" in found
    assert remedy in found
