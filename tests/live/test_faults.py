"""One project lives through every fault. After each, all that people gave it is there, once."""

import json
import os
import random
import resource
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import httpx
import psutil
import pyarrow.parquet as pq
import pytest
from flask import request

from faults import Gateway, Survivor
from harness import Backend, LiveProject
from regal_backend.demo.local_studio import USER
from regal_backend.demo.project import template
from regal_backend.jobs.queue import WORKER_VARIABLE, connect_redis
from regal_backend.jobs.shards import Orders
from regal_backend.processes import Child, python_module
from regal_backend.settings import PROJECT_HEADER, Settings
from regal_backend.store import Activity, Incidents
from regal_backend.studio.client import Studio
from regal_backend.studio.label_config import parse_config
from regal_core.corpus.corpus import content_key
from regal_core.encoder.text_encoder import shared_encoder
from regal_core.options import ENGLISH_ENCODER, MULTILINGUAL_ENCODER
from support import LABELS, TEXTS, answer, classification_config, eventually

KILLS = int(os.environ.get("WORKER_KILLS", "2"))
SERVE = python_module("regal_backend", "serve", "--port")


@pytest.fixture(scope="module")
def gateway(label_studio):
    running = Gateway(label_studio.url)
    yield running
    running.close()


@pytest.fixture(scope="module")
def project(studio, label_studio, gateway, tmp_path_factory):
    # Downloaded now, since this backend may fetch nothing.
    for name in (ENGLISH_ENCODER, MULTILINGUAL_ENCODER):
        shared_encoder(name)
    behind = replace(label_studio, url=f"http://127.0.0.1:{gateway.port}")
    variables = {"REGAL_SWEEP_SECONDS": "4", "HF_HUB_OFFLINE": "1"}
    backend = Backend(behind, tmp_path_factory.mktemp("faults"), variables)
    with ExitStack() as running:
        running.enter_context(backend.started(SERVE))
        project = Survivor(studio, backend, [{"text": text} for text in TEXTS[:120]]).connect()
        project.restart = lambda: running.enter_context(backend.started(SERVE))
        yield project
    log = backend.log.read_text()
    assert "Traceback" not in log
    assert not [secret for secret in (label_studio.token, *TEXTS[:120]) if secret in log]


def test_the_worker_killed_at_random_points_of_a_round(project):
    draw = random.Random(0)
    for _ in range(KILLS):
        [worker] = project.processes("jobs.worker round")
        project.work()
        time.sleep(draw.uniform(0, 2))
        worker.kill()
        assert project.served() in LABELS
        eventually(lambda: project.processes("jobs.worker round") not in ([], [worker]))  # noqa: B023
        project.recovers("The round worker ended")


@pytest.mark.parametrize("trouble", [429, 500, 401, "down"])
def test_label_studio_failing_in_the_middle_of_a_round(project, gateway, trouble):
    calls = iter(range(3))
    gateway.trouble = lambda: None if next(calls, None) is not None else trouble
    if trouble == "down":
        gateway.trouble = None
        gateway.close()
    project.work()
    cause = {401: "refused LABEL_STUDIO_API_KEY", "down": "Cannot reach"}.get(trouble, str(trouble))
    eventually(lambda: cause in (project.store.read(Activity).error or ""))
    assert cause in project.command("status").stdout
    assert project.served() in LABELS
    gateway.trouble = None
    if trouble == "down":
        gateway.open()
    project.recovers(cause)


def test_an_exchanged_token_that_expires_is_exchanged_again(gateway, personal_token):
    address = f"http://127.0.0.1:{gateway.port}"
    studio = Studio(Settings(LABEL_STUDIO_URL=address, LABEL_STUDIO_API_KEY=personal_token))
    expired = studio.headers()["Authorization"]
    gateway.trouble = lambda: 401 if request.headers.get("Authorization") == expired else None
    assert studio.get("api/current-user/whoami")["email"] == USER
    gateway.trouble = None


def test_round_reads_tasks_before_its_connection_which_label_studio_saves(project, gateway):
    project.command("train")
    # Only a round reads the connection, or who completed an annotation.
    paths = [path for path in gateway.request_paths if "/ml/" in path or "completed_by" in path]
    index = max(index for index, path in enumerate(paths) if "/ml/" in path)
    assert paths[index - 1].startswith(f"/api/tasks/?project={project.id}&")


def test_label_studio_slow(project, gateway):
    before, gateway.trouble = project.status().model.version, 0.3
    project.work()
    assert project.served() in LABELS
    eventually(lambda: project.status().model.version != before)
    gateway.trouble = None
    project.recovers()


def test_webhooks_doubled_out_of_order_in_a_burst_or_lost(project, studio):
    first = project.store.latest().round
    project.work()
    with httpx.Client(base_url=project.backend.url) as client, ThreadPoolExecutor(4) as pool:

        def send(number):
            event = {"action": ["ANNOTATIONS_DELETED", "ANNOTATION_CREATED"][number % 2]}
            return client.post("/webhook", json=event, headers={PROJECT_HEADER: str(project.id)})

        assert {reply.json()["queued"] for reply in pool.map(send, range(1000))} == {True}
    project.recovers()
    assert project.store.latest().round <= first + 2

    for holder in (project.id, project.rules_id):
        for hook in studio.get("api/webhooks/", project=holder):
            studio.patch(f"api/webhooks/{hook['id']}/", {"is_active": False})
    project.work()
    project.recovers()


@pytest.mark.parametrize("fault", ["flushed", "killed"])
def test_redis(project, fault):
    project.store.remove(Incidents)
    project.work()
    if fault == "flushed":
        connect_redis(project.backend.settings, 5).flushall()
    else:
        [redis] = project.processes("private_redis")[0].children()
        redis.kill()
    assert project.served() in LABELS
    eventually(lambda: project.store.read(Incidents))
    project.recovers("Redis was emptied or restarted")


def test_the_server_killed(project):
    family = project.processes()
    [server] = project.processes("regal_backend serve")
    server.kill()
    assert psutil.wait_procs(family, 20)[1] == []
    assert project.status().doing.startswith("Stopped")
    project.work()
    project.restart()
    assert project.served() in LABELS
    project.recovers()


def test_model_dir_corrupt(project):
    latest = project.store.latest()
    files = [*project.store.folder_of(latest).iterdir(), *project.store.encodings.rglob("*.*")]
    for path in [*files, project.store.texts, project.store.folder / "assessed.json"]:
        path.write_bytes(path.read_bytes()[:20])
    eventually(lambda: project.store.latest() != latest and project.served() in LABELS)
    project.recovers("A damaged model was found")


def test_model_dir_full(project):
    [worker] = project.processes("jobs.worker round")
    usual = worker.rlimit(resource.RLIMIT_FSIZE)
    # The same failed write as on a full disk, which a test has no right to fill.
    worker.rlimit(resource.RLIMIT_FSIZE, (10_000, usual[1]))
    project.work()
    assert "File too large" in eventually(lambda: project.status().error)
    assert project.served() in LABELS
    worker.rlimit(resource.RLIMIT_FSIZE, usual)
    project.recovers("File too large")
    assert not list(project.store.folder.rglob(".*"))


def test_model_dir_deleted(project):
    model_dir = project.backend.settings.model_dir
    shutil.rmtree(model_dir.rename(model_dir.with_name("gone")))
    project.work()
    project.recovers("were lost, and rebuilt")


def test_the_rules_project_deleted_or_emptied(project, studio):
    version = project.status().model.version
    studio.delete(f"api/projects/{project.rules_id}/")
    eventually(lambda: "Rules restored" in " ".join(project.status().notes))
    project.recovers(f"Rules restored: {project.rules}")
    project.store.remove(Incidents)
    studio.delete(f"api/projects/{project.rules_id}/tasks/")
    eventually(lambda: project.store.read(Incidents))
    project.recovers(f"Rules restored: {project.rules}")
    assert project.status().model.version == version


def test_an_encoder_that_cannot_be_downloaded_and_then_another(project):
    def encoder():
        folder = project.store.folder_of(project.store.current())
        return json.loads((folder / "model.json").read_bytes())["encoder"]

    project.set_options(encoder="regal-tests/absent")
    assert 'Cannot load the encoder "regal-tests/absent"' in eventually(
        lambda: project.status().error
    )
    assert project.served() in LABELS
    project.set_options(encoder=MULTILINGUAL_ENCODER)
    eventually(lambda: encoder() == MULTILINGUAL_ENCODER)
    project.recovers("Cannot load the encoder")
    assert len(list(project.store.encodings.iterdir())) == 1
    project.set_options(encoder=ENGLISH_ENCODER)
    eventually(lambda: encoder() == ENGLISH_ENCODER)


def test_a_killed_workers_shard_is_finished_by_another(project):
    variables = project.backend.variables
    other = Child(python_module("regal_backend.jobs.worker", "encode"), variables)
    try:
        added = project.add([{"text": " ".join(TEXTS[n : n + 9])} for n in range(420)])
        redis = connect_redis(project.backend.settings, 5)
        eventually(lambda: len(redis.keys("regal:encode:*:lease")) == 2)
        # No supervisor watches this one, so its lease has to run out.
        [victim] = [
            p for p in project.processes("worker encode") if WORKER_VARIABLE not in p.environ()
        ]
        victim.kill()
        assert Orders(project.store).names
        eventually(lambda: project.status().model.encoded_tasks == len(project.task_ids + added))
        project.recovers()
    finally:
        other.stop()
        selection = {"selectedItems": {"all": False, "included": added}}
        action = {"id": "delete_tasks", "project": project.id}
        project.studio.request("POST", "api/dm/actions", params=action, body=selection)
    eventually(lambda: project.status().model.tasks == len(project.task_ids))


def test_labels_added_renamed_and_removed(project, studio):
    def set_labels(*labels):
        studio.patch(f"api/projects/{project.id}/", {"label_config": classification_config(labels)})
        eventually(lambda: parse_config(project.store.latest().label_config).labels == [*labels])

    set_labels(*LABELS, "Jobs")
    project.command("rules add", "vacancy => Jobs")
    project.rules += 1
    project.recovers()

    # Its rule stops counting, and comes back to be given the new name or merged into another.
    set_labels(*LABELS, "Careers")
    project.rules -= 1
    project.recovers()
    [card] = project.cards("mistake")
    assert 'unknown label "Jobs"' in card["data"]["stats"]
    project.annotate(card["id"], answer("Accept", "vacancy", "Account"))
    project.rules += 1
    set_labels(*LABELS)
    project.recovers()


def test_odd_tasks_stop_nothing(project):
    odd = project.add([{"text": "soon to be changed"}] * 4)
    for task_id, data in zip(
        odd, [{"text": 17}, {"text": ["a", "bill"]}, {"text": None}, {"a": 1}], strict=True
    ):
        project.studio.patch(f"api/tasks/{task_id}/", {"data": data})
    eventually(lambda: "no prediction: 2." in " ".join(project.status().notes))
    assert project.settled().model.tasks == len(project.task_ids) + 4


def test_a_deleted_or_edited_tasks_text_leaves_no_trace(studio, project):
    secrets = [
        f"My invoice names the code word {word} on line two." for word in ("quokka", "axolotl")
    ]
    config = template("classification", LABELS)
    own = LiveProject(studio, project.backend, [{"text": t} for t in secrets + TEXTS[:60]], config)
    own.connect().write_rule('"code word"', "Billing")
    eventually(lambda: own.cards("preview"))
    own.settled()
    own.command("models pin", "latest")

    def traces():
        folders = [own.store.folder, own.backend.settings.model_dir / "keep" / own.project.uid]
        files = [path for folder in folders for path in folder.rglob("*.*") if path.is_file()]
        tables = [pq.read_table(path).to_pylist() for path in files if path.suffix == ".parquet"]
        held = b"".join(path.read_bytes() for path in files)
        held += repr([tables, own.tasks(own.rules_id)]).encode()
        marks = [b"quokka", b"axolotl", b'"text": "code word"', *map(content_key, secrets)]
        return [mark in held for mark in marks]

    assert all(traces())
    studio.delete(f"api/tasks/{own.task_ids[0]}/")
    studio.patch(f"api/tasks/{own.task_ids[1]}/", {"data": {"text": "Nothing to see."}})
    own.command("train")
    own.settled()
    assert not any(traces())

    # A later project can get the same id, and then has another creation time.
    studio.delete(f"api/projects/{own.rules_id}/")
    studio.delete(f"api/projects/{own.id}/")
    heir = {
        "project": f"{own.id}.1",
        "tasks": [{"id": own.task_ids[5], "data": {"text": TEXTS[3]}}],
    }
    assert httpx.post(f"{own.backend.url}/predict", json=heir).json() == {"results": [[]]}
    eventually(lambda: not own.store.folder.exists())
