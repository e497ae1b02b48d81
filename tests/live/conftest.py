import gzip
import json
import os
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from flask import Flask
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from format_1 import FIXTURES
from harness import Backend, LiveProject
from regal_backend.demo.local_studio import USER, free_port, local_studio
from regal_backend.processes import python_module
from regal_backend.settings import Settings
from regal_backend.studio.client import Studio
from support import ROOT, require

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def label_studio_command():
    named = os.environ.get("REGAL_LABEL_STUDIO_COMMAND", "label-studio")
    return require(named, str(ROOT / ".venv-label-studio/bin/label-studio"))


@pytest.fixture(scope="session")
def label_studio_folder(label_studio_command, tmp_path_factory):
    """Starts from the first release's database where it can, which saves migrating a new one."""
    directory = tmp_path_factory.mktemp("label_studio")
    if can_use_released_database(label_studio_command):
        with closing(sqlite3.connect(directory / "label_studio.sqlite3")) as database:
            dump = gzip.decompress((FIXTURES / "label_studio.sql.gz").read_bytes())
            database.executescript(dump.decode())
        login = {"format": 1, "password": "test-password", "token": "0" * 40}
        (directory / "login.json").write_text(json.dumps(login))
    return directory


@pytest.fixture
def released_database(label_studio_command):
    """For a test of the projects that the first release left in Label Studio."""
    if not can_use_released_database(label_studio_command):
        pytest.skip("the released database needs the Makefile's Label Studio, on SQLite")


def can_use_released_database(command):
    return ".venv-label-studio/" in command and "STUDIO_SETTINGS" not in os.environ


@pytest.fixture(scope="session")
def label_studio(label_studio_command, label_studio_folder):
    """Caps pages, as many deployments do, so that every test reads projects of several pages."""
    own = {"TASK_API_PAGE_SIZE_MAX": "100"} | json.loads(os.environ.get("STUDIO_SETTINGS", "{}"))
    with local_studio(label_studio_command, label_studio_folder, free_port(), own) as running:
        yield running


@pytest.fixture(scope="session")
def studio(label_studio):
    return Studio(
        Settings(LABEL_STUDIO_URL=label_studio.url, LABEL_STUDIO_API_KEY=label_studio.token)
    )


@pytest.fixture(scope="session")
def personal_token(studio):
    return studio.post("api/token/", {})["token"]


@pytest.fixture(scope="session")
def backend(label_studio, personal_token, tmp_path_factory):
    """With a password and a personal access token. Only webhooks cause its rounds."""
    require("redis-server")
    variables = {
        "LABEL_STUDIO_API_KEY": personal_token,
        "BASIC_AUTH_USER": "regal",
        "BASIC_AUTH_PASS": "open sesame",
        "REGAL_SWEEP_SECONDS": "3600",
    }
    running = Backend(label_studio, tmp_path_factory.mktemp("backend"), variables)
    with running.started(python_module("regal_backend", "serve", "--port")):
        yield running


@pytest.fixture(scope="session")
def ticket_encodings(tmp_path_factory):
    return tmp_path_factory.mktemp("ticket_encodings")


@pytest.fixture
def connected(studio, backend, ticket_encodings):
    """Only the first of these projects encodes its texts. The others get a copy of its cache."""
    project = LiveProject(studio, backend)
    shutil.copytree(ticket_encodings, project.store.encodings, dirs_exist_ok=True)
    project.connect()
    if not any(ticket_encodings.iterdir()):
        shutil.copytree(project.store.encodings, ticket_encodings, dirs_exist_ok=True)
    return project


@pytest.fixture
def other_model():
    """The address of somebody else's ML backend."""
    app = Flask("other")
    app.add_url_rule(
        "/<path>", view_func=lambda path: {"model_version": "1"}, methods=["GET", "POST"]
    )
    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


@pytest.fixture
def page(label_studio):
    program = require("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(
            base_url=label_studio.url
        )
        page.set_default_timeout(60_000)
        # Label Studio would fetch its tips from the internet.
        page.route("**/heidi-tips*", lambda route: route.abort())
        page.route(lambda url: not url.startswith(label_studio.url), lambda route: route.abort())
        page.goto("/user/login/")
        page.fill("#email", USER)
        page.fill("#password", label_studio.password)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "login" not in url)
        yield page
