import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from regal_backend.settings import Settings
from regal_backend.studio.client import Studio
from regal_backend.studio.downloads import MAX_BYTES, Downloader
from regal_backend.studio.task_text import TextError


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.authorizations.append(self.headers.get("Authorization"))
        _, redirects, target = self.path.partition("?to=")
        self.send_response(302 if redirects else 200)
        self.send_header("Location", target)
        self.end_headers()
        self.wfile.write(b"x" * (MAX_BYTES + 1) if "large" in self.path else "café".encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hosts():
    """One stands for Label Studio, and one for any other host."""
    servers = [HTTPServer(("127.0.0.1", 0), Files) for _ in range(2)]
    for server in servers:
        server.authorizations, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()


def fetch(home, address, text_hosts=""):
    settings = Settings(
        LABEL_STUDIO_URL=home.url, LABEL_STUDIO_API_KEY="token", REGAL_TEXT_HOSTS=text_hosts
    )
    return Downloader(Studio(settings), settings).text(address, task_id=1)


def test_the_token_does_not_follow_a_redirect(hosts):
    home, other = hosts
    assert fetch(home, f"/data/upload/1/a.txt?to={other.url}/a", "127.0.0.1") == "café"
    assert (home.authorizations, other.authorizations) == (["Token token"], [None])


def test_a_private_host_is_not_fetched_unless_it_is_listed(hosts):
    home, other = hosts
    for address in (f"{other.url}/a", f"/data/a?to={other.url}/a"):
        with pytest.raises(TextError, match="REGAL_TEXT_HOSTS"):
            fetch(home, address)
    assert other.authorizations == []


@pytest.mark.parametrize("address", ["/api/projects", "/data/../api/x", "/data/%2e%2e/api/x"])
def test_a_task_cannot_make_us_read_the_api(hosts, address):
    with pytest.raises(TextError, match="only uploaded and stored files"):
        fetch(hosts[0], address)
    assert hosts[0].authorizations == []


def test_a_text_past_the_limit_is_refused(hosts):
    with pytest.raises(TextError, match="over 5 MB"):
        fetch(hosts[0], "/data/large")
