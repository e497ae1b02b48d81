import base64

import pytest

from regal_backend.jobs.queue import Channel, Jobs, connect_redis
from regal_backend.jobs.supervisor import Supervisor
from regal_backend.server.app import create_app
from regal_backend.settings import PROJECT_HEADER, SECRET_HEADER, Settings
from support import classification_config

SETUP = {"project": "7.1799083146", "schema": classification_config(["A", "B"])}
PREDICT = {"project": "7.1799083146", "tasks": [{"id": 1, "data": {"text": "x"}}] * 2}


def login(password):
    return {"Authorization": "Basic " + base64.b64encode(f"regal:{password}".encode()).decode()}


@pytest.fixture
def settings(tmp_path, monkeypatch, request):
    monkeypatch.setenv("MODEL_DIR", str(tmp_path))
    if "guarded" in request.fixturenames:
        monkeypatch.setenv("BASIC_AUTH_USER", "regal")
        monkeypatch.setenv("BASIC_AUTH_PASS", "open sesame")
    return Settings.load()


@pytest.fixture
def client(settings):
    return create_app(settings).test_client()


@pytest.fixture
def guarded(client):
    return client


def test_a_project_without_a_model_gets_an_empty_slot_for_each_task(client):
    assert client.post("/setup", json=SETUP).json == {"model_version": "regal-untrained"}
    assert client.post("/predict", json=PREDICT).json == {"results": [[], []]}


def test_a_webhook_does_not_fail_when_redis_is_away(client):
    reply = client.post("/webhook", json={"action": "START_TRAINING", "project": {"id": 7}})
    assert (reply.status_code, reply.json) == (200, {"queued": False})


def test_nothing_of_a_request_but_the_project_id_reaches_redis(client, settings):
    with Supervisor(settings, workers=False):
        client.post("/setup", json=SETUP | {"access_token": "s3cret", "hostname": "s3cret"})
        event = {"action": "PROJECT_UPDATED", "project": {"id": 8}, "task": {"data": "s3cret"}}
        client.post("/webhook", json=event)
        queue = Jobs(connect_redis(settings, 5), Channel.ROUND).queue
        assert [(list(job.args), job.kwargs) for job in queue.jobs] == [
            (["round", 7], {}),
            (["round", 8], {}),
        ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"schema": "<View/>"}, "has no Choices, Taxonomy or Labels"),
        ({"extra_params": "{gamma"}, "must be a JSON object"),
        ({"extra_params": '{"gamma": 7}'}, "gamma: Input should be less than or equal to 1"),
        ({"extra_params": {"gama": 0.5}}, "gama: Extra inputs are not permitted"),
        ({"extra_params": {"encoder": "../models"}}, "must be a Hugging Face model name"),
        ({"extra_params": {"seeds": {"<b>\r\nC": ["x"]}}}, 'unknown label "?b???C"'),
        ({"schema": classification_config([*map(str, range(1001))])}, "at most 1,000"),
        ({"project": "../7"}, "project: String should match"),
    ],
)
def test_a_refusal_is_in_the_status_line_which_label_studio_shows(client, change, cause):
    reply = client.post("/setup", json=SETUP | change)
    assert 400 <= reply.status_code < 500
    assert cause in reply.status


@pytest.mark.parametrize(
    "body", ["{", "[]", "[" * 100_000, '{"project": "1", "tasks": [{}]}'], ids=len
)
def test_a_malformed_request_is_a_400(client, body):
    reply = client.post("/predict", data=body, content_type="application/json")
    assert (reply.status_code, list(reply.json)) == (400, ["error"])


def test_a_web_page_cannot_call_a_backend_that_has_no_password(client):
    assert client.post("/webhook", data='{"project": {"id": 7}}').status_code == 415
    assert client.post("/setup", json=SETUP, headers={"Host": "page.example"}).status_code == 403


@pytest.mark.parametrize(("path", "body"), [("/setup", SETUP), ("/predict", PREDICT)])
def test_with_a_password_only_health_is_open(guarded, path, body):
    attempts = [{}, login("wrong é"), login("open sesame")]
    assert [guarded.post(path, json=body, headers=h).status_code for h in attempts] == [
        401,
        401,
        200,
    ]
    assert guarded.get("/health").json["status"] == "UP"


def test_a_webhook_secret_opens_one_projects_webhook_and_nothing_else(guarded, settings):
    def status(path, project):
        headers = {PROJECT_HEADER: project, SECRET_HEADER: settings.webhook_secret(7)}
        return guarded.post(path, json=PREDICT, headers=headers).status_code

    assert [status("/webhook", "7"), status("/webhook", "8"), status("/predict", "7")] == [
        200,
        401,
        401,
    ]


def test_a_request_past_the_limit_is_refused_unread(client):
    size = {"CONTENT_LENGTH": str(1 << 40)}
    reply = client.post("/predict", json=PREDICT, environ_overrides=size)
    assert (reply.status_code, reply.json) == (413, {"error": "The request is over 512 MB."})
