"""Fetching text that a task gives by URL. Anyone who can import a task chooses that URL."""

import base64
import ipaddress
import posixpath
import socket
import time
from functools import cached_property
from urllib.parse import unquote

import httpx

from regal_backend.http_client import create_http_client, is_loopback_url
from regal_backend.settings import Settings
from regal_backend.studio.client import Studio
from regal_backend.studio.task_text import TextError

MAX_BYTES = 5 << 20
_MAX_REDIRECTS = 4
_SECONDS = 20
_STORAGE_SCHEMES = ("s3", "gs", "azure-blob")


class Downloader:
    def __init__(self, studio: Studio, settings: Settings) -> None:
        self._studio = studio
        self._home = httpx.URL(f"{studio.url}/")
        self._allowed = {host.strip().lower() for host in settings.text_hosts.split(",")}
        self._http = create_http_client(use_proxy=False)
        self._http.timeout = httpx.Timeout(_SECONDS)

    @cached_property
    def _proxy_client(self) -> httpx.Client:
        return create_http_client(use_proxy=True)

    def text(self, address: str, task_id: int) -> str:
        try:
            url = self._resolve(address.strip(), task_id)
            for _ in range(_MAX_REDIRECTS):
                request = self._request(url, task_id)
                client = self._http if is_loopback_url(request.url) else self._proxy_client
                response = client.send(request, stream=True)
                try:
                    if not response.has_redirect_location:
                        return _read(response)
                    url = url.join(response.headers["location"])
                finally:
                    response.close()
        except httpx.InvalidURL, UnicodeError:
            raise TextError("it is not a valid URL") from None
        except (httpx.HTTPError, OSError) as error:
            raise TextError(f"no reply ({type(error).__name__})", may_pass=True) from None
        raise TextError("it redirects too many times")

    def _resolve(self, address: str, task_id: int) -> httpx.URL:
        if address.partition("://")[0] in _STORAGE_SCHEMES:
            encoded = base64.urlsafe_b64encode(address.encode()).decode()
            return self._home.join(f"tasks/{task_id}/resolve/?fileuri={encoded}")
        if address.startswith("/data/"):
            return self._home.join(address[1:])
        return self._home.join(address)

    def _request(self, url: httpx.URL, task_id: int) -> httpx.Request:
        if url.scheme not in ("http", "https"):
            raise TextError("only http and https are fetched")
        if (url.scheme, url.netloc) == (self._home.scheme, self._home.netloc):
            # With our token, any other path would copy API replies into the project.
            path = posixpath.normpath(unquote(url.path)).removeprefix(self._home.path)
            if not (path.startswith("data/") or path == f"tasks/{task_id}/resolve"):
                raise TextError("on Label Studio, only uploaded and stored files are fetched")
            return self._http.build_request("GET", url, headers=self._studio.headers())
        if url.host in self._allowed:
            return self._http.build_request("GET", url)
        found = socket.getaddrinfo(url.raw_host.decode(), url.port, type=socket.SOCK_STREAM)
        addresses = [ipaddress.ip_address(entry[4][0]) for entry in found]
        if not all(address.is_global for address in addresses):
            raise TextError(f"{url.host} is a private host. To allow it, set REGAL_TEXT_HOSTS")
        # Connect to the address that was checked, which a second look-up might not give.
        return self._http.build_request(
            "GET",
            url.copy_with(host=str(addresses[0])),
            headers={"Host": url.netloc.decode()},
            extensions={"sni_hostname": url.raw_host.decode()},
        )


def _read(response: httpx.Response) -> str:
    if not response.is_success:
        may_pass = response.is_server_error or response.status_code in (401, 429)
        raise TextError(f"its server answered {response.status_code}", may_pass=may_pass)
    content, deadline = bytearray(), time.monotonic() + _SECONDS
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > MAX_BYTES or time.monotonic() > deadline:
            raise TextError(f"it is over {MAX_BYTES >> 20} MB, or takes over {_SECONDS} s")
    # As the editor's browser reads it.
    return content.decode("utf-8-sig", "replace")
