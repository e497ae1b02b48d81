import os
import socket
from unittest.mock import Mock

import pytest

from mock_studio import PERSONAL_TOKEN, run_mock_studio
from regal_backend.connection import probe
from regal_backend.http_client import is_loopback_url
from regal_backend.server.app import create_app
from regal_backend.settings import Settings
from regal_backend.studio.client import Studio
from regal_backend.studio.downloads import Downloader
from report_client import log_in


@pytest.fixture(params=["HTTP_PROXY", "all_proxy"])
def proxy(request, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with run_mock_studio() as server:
        monkeypatch.setenv(request.param, server.url)
        yield server


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_every_client_reaches_loopback_directly(proxy, host, tmp_path):
    with run_mock_studio() as server:
        url = f"http://{host}:{server.server_port}"
        settings = Settings(
            LABEL_STUDIO_URL=url, LABEL_STUDIO_API_KEY=PERSONAL_TOKEN, MODEL_DIR=tmp_path
        )
        assert "UP" in Downloader(Studio(settings), settings).text("/data/a.txt", task_id=1)
        assert probe._is_up(url)
        log_in(create_app(settings), "user-token")
    expected = {"/api/token/refresh/", "/data/a.txt", "/health", "/api/current-user/whoami"}
    assert (set(server.paths), proxy.paths) == (expected, [])


def test_a_remote_host_is_reached_through_the_proxy(proxy, monkeypatch):
    resolve = socket.getaddrinfo

    def resolve_only_proxy(host, *arguments, **options):
        if host != "127.0.0.1":
            raise socket.gaierror
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_only_proxy)
    settings = Settings(LABEL_STUDIO_URL="http://studio.invalid", LABEL_STUDIO_API_KEY="token")
    Studio(settings).get("api/users")
    Downloader(Studio(settings), settings).text("/data/a.txt", task_id=1)
    assert proxy.paths == ["http://studio.invalid/api/users", "http://studio.invalid/data/a.txt"]


@pytest.mark.parametrize(
    "host",
    ["127.8.9.1", "127.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0", "LOCALHOST.", "a.localhost"],
)
def test_loopback_is_recognized_in_any_spelling(host):
    assert is_loopback_url(f"https://{host}:8080")


@pytest.mark.parametrize(("address", "expected"), [("127.0.1.1", True), ("192.0.2.1", False)])
def test_a_host_name_is_judged_by_its_address(monkeypatch, address, expected):
    monkeypatch.setattr(socket, "getaddrinfo", Mock(return_value=[(0, 0, 0, "", (address, 0))]))
    assert is_loopback_url("http://localhost.invalid") is expected
