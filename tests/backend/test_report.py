import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from regal_backend.server.app import create_app
from regal_backend.settings import Settings
from regal_backend.store import Link, ProjectStore

PAGES = ["", "/", "/7", "/7/progress", "/7/matches?q=a", "/7/tasks/1"]


@pytest.fixture
def client(tmp_path):
    login = {"BASIC_AUTH_USER": "regal", "BASIC_AUTH_PASS": "open sesame"}
    known = {"uid": "7.1", "connection_title": "", "url": "", "rules_project_id": 8}
    ProjectStore(tmp_path, 7).write(Link(title="<b>Mail", stores_predictions=True, **known))
    return create_app(Settings(MODEL_DIR=tmp_path, **login)).test_client()


def post(client, path, **fields):
    [token] = set(re.findall(r'"form_token" value="(.+?)"', client.get("/report/login").text))
    return client.post(path, data={"form_token": token, **fields})


@pytest.mark.parametrize("page", PAGES)
def test_a_page_needs_a_login_even_on_loopback_with_no_password(tmp_path, page):
    reply = create_app(Settings(MODEL_DIR=tmp_path)).test_client().get(f"/report{page}")
    assert (reply.status_code, reply.location.partition("?")[0]) == (302, "/report/login")


def test_a_login_opens_the_report_and_nothing_else_until_logging_out(client):
    assert post(client, "/report/login?project=7", secret="open sesame").location == "/report/7"
    reply = client.get("/report/7")
    assert "&lt;b&gt;Mail" in reply.text
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert [client.get(path).status_code for path in ("/report/9", "/metrics")] == [404, 401]
    post(client, "/report/logout")
    assert client.get("/report/7").status_code == 302


def test_a_form_from_another_site_is_refused(client):
    assert client.post("/report/login", data={"secret": "open sesame"}).status_code == 403
    post(client, "/report/login", secret="open sesame")
    for token in ({}, {"form_token": "guess"}):
        assert client.post("/report/7/rules", data={"q": "a", **token}).status_code == 403


def test_guessing_is_cut_short(client):
    codes = [post(client, "/report/login", secret=f"guess {n}").status_code for n in range(11)]
    assert codes == [401] * 10 + [429]


def test_metrics_are_in_prometheus_format(client):
    client.get("/health")
    text = client.get("/metrics", auth=("regal", "open sesame")).text
    samples = [
        sample for family in text_string_to_metric_families(text) for sample in family.samples
    ]
    found = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert found["regal_request_seconds_count", "health", "200"] == 1
    assert (found["regal_redis_up",], found["regal_project_error", "7"]) == (0, 0)
