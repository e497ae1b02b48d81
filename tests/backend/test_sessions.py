import time
from types import SimpleNamespace

import pytest

from mock_studio import MEMBER, run_mock_studio
from regal_backend.report import sessions
from regal_backend.server.app import create_app
from regal_backend.settings import Settings
from report_client import is_logged_in, log_in, post_form
from support import eventually

PASSWORD, USER_TOKEN = "open sesame", "token-of-ann"


@pytest.fixture
def studio():
    with run_mock_studio() as server:
        yield server


@pytest.fixture
def settings(studio, tmp_path):
    return Settings(
        MODEL_DIR=tmp_path / "models",
        LABEL_STUDIO_URL=studio.url,
        LABEL_STUDIO_API_KEY="service-token",
        BASIC_AUTH_USER="regal",
        BASIC_AUTH_PASS=PASSWORD,
    )


@pytest.fixture
def clock(monkeypatch):
    """`offset_seconds` is added to the time that sessions see."""
    clock = SimpleNamespace(offset_seconds=0, sleep=time.sleep)
    clock.time = lambda: time.time() + clock.offset_seconds
    monkeypatch.setattr(sessions, "time", clock)
    return clock


def copy_cookie(client, app):
    copy = app.test_client()
    copy.set_cookie("regal_session", client.get_cookie("regal_session").value)
    return copy


@pytest.mark.parametrize("secret", [PASSWORD, USER_TOKEN])
def test_a_cookie_replayed_after_logout_gets_the_login_on_every_route_and_server(settings, secret):
    apps = [create_app(settings), create_app(settings)]
    client = log_in(apps[0], secret)
    other_browser = log_in(apps[0], secret)
    replays = [copy_cookie(client, app) for app in apps]
    assert all(map(is_logged_in, replays))
    post_form(copy_cookie(client, apps[1]), "/report/logout")

    for rule in apps[0].url_map.iter_rules():
        if rule.rule.startswith("/report") and not rule.endpoint.endswith(("log_in", "static")):
            path = rule.build(dict.fromkeys(rule.arguments, 7))[1]
            for replay in replays:
                response = replay.get(path) if "GET" in rule.methods else post_form(replay, path)
                assert response.location.partition("?")[0] == "/report/login"
    page = replays[0].get("/report/login").text
    assert "Your session has ended" in page
    assert "Log out" not in page
    assert is_logged_in(other_browser)


@pytest.mark.parametrize(
    "response",
    [
        (401, {}),
        (400, {}),
        (200, {}),
        (200, MEMBER | {"active_organization": None}),
        (200, MEMBER | {"active_organization": 2}),
        (200, MEMBER | {"email": "Deleted"}),
    ],
)
def test_a_session_ends_within_a_minute_unless_its_token_is_confirmed(
    settings, studio, clock, response
):
    client = log_in(create_app(settings), USER_TOKEN)
    clock.offset_seconds += 59
    assert is_logged_in(client)
    studio.responses[USER_TOKEN] = response
    clock.offset_seconds += 59
    assert not is_logged_in(client)
    studio.responses.clear()
    assert not is_logged_in(client)


def test_another_server_trusts_a_session_only_while_it_is_being_verified(
    settings, studio, clock, monkeypatch
):
    monkeypatch.setattr(sessions, "VERIFICATION_INTERVAL_SECONDS", 0.02)
    client = copy_cookie(log_in(create_app(settings), USER_TOKEN), create_app(settings))
    clock.offset_seconds += 3600
    eventually(lambda: is_logged_in(client))
    studio.responses[USER_TOKEN] = (401, {})
    eventually(lambda: not is_logged_in(client))


def test_a_session_whose_token_no_server_holds_ends_within_a_minute(settings, clock):
    client = copy_cookie(log_in(create_app(settings), USER_TOKEN), create_app(settings))
    clock.offset_seconds += 59
    assert not is_logged_in(client)


@pytest.mark.parametrize("secret", [PASSWORD, USER_TOKEN])
def test_a_session_expires_after_twelve_hours(settings, clock, secret):
    client = log_in(create_app(settings), secret)
    clock.offset_seconds = 11 * 3600
    assert is_logged_in(client)
    clock.offset_seconds = 12 * 3600
    assert not is_logged_in(client)


def test_the_token_is_in_no_file_cookie_or_log(settings, caplog):
    caplog.set_level("DEBUG")
    client = log_in(create_app(settings), USER_TOKEN)
    with client.session_transaction() as cookie:
        assert USER_TOKEN not in f"{dict(cookie)} {caplog.text}"
    [path] = [path for path in settings.model_dir.rglob("*") if path.is_file()]
    assert path.read_bytes() == b""
    assert not any(item.stat().st_mode & 0o077 for item in (path, path.parent, settings.model_dir))
