"""Report sessions follow what happens to their tokens and members in a real Label Studio."""

import uuid

import httpx
import pytest

from regal_backend.report import sessions
from regal_backend.server.app import create_app
from regal_backend.settings import Settings
from report_client import is_logged_in, log_in, post_form


@pytest.fixture
def app(label_studio, tmp_path):
    settings = Settings(
        MODEL_DIR=tmp_path,
        LABEL_STUDIO_URL=label_studio.url,
        LABEL_STUDIO_API_KEY=label_studio.token,
    )
    return create_app(settings)


@pytest.fixture
def member(label_studio, studio):
    """An HTTP client with the Label Studio cookies of a newly invited member."""
    invite_url = studio.get("api/invite")["invite_url"]
    with httpx.Client(base_url=label_studio.url, timeout=60, trust_env=False) as client:
        client.get(invite_url)
        form = {
            "email": f"{uuid.uuid4().hex}@example.com",
            "password": "a long password",
            "how_find_us": "x",
            "csrfmiddlewaretoken": client.cookies["csrftoken"],
        }
        client.post(invite_url, data=form)
        yield client


@pytest.fixture
def tokens(member):
    """The member's legacy token and personal access token."""
    responses = (member.get("/api/current-user/token"), member.post("/api/token/", json={}))
    return [response.json()["token"] for response in responses]


def check_after_next_verification(client):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sessions, "MAX_UNVERIFIED_SECONDS", 0)
        # This request verifies the token, and ends the session only if that fails.
        client.get("/report")
    return is_logged_in(client)


def test_resetting_or_revoking_a_token_ends_only_its_sessions(app, member, tokens):
    clients = [log_in(app, token) for token in tokens]
    assert member.post("/api/token/blacklist/", json={"refresh": tokens[1]}).is_success
    assert [*map(check_after_next_verification, clients)] == [True, False]
    assert member.post("/api/current-user/reset-token/").is_success
    assert not check_after_next_verification(clients[0])


def test_a_removed_member_loses_their_sessions_and_cannot_log_in(app, studio, member, tokens):
    clients = [[log_in(app, token) for token in tokens] for _ in range(2)]
    user = member.get("/api/current-user/whoami").json()
    studio.delete(f"api/organizations/{user['active_organization']}/memberships/{user['id']}/")
    assert not any(map(check_after_next_verification, clients[0]))

    # A request with the member's cookies makes the organization their active one again.
    restored = member.get("/api/current-user/whoami").json()
    assert restored["active_organization"] == user["active_organization"]
    assert not any([*map(check_after_next_verification, clients[1])])
    for token in tokens:
        assert post_form(app.test_client(), "/report/login", secret=token).status_code == 401
