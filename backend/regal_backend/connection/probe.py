"""Asking Label Studio whether it can reach the backend, with requests that create nothing."""

import socket
from urllib.parse import urlsplit

import httpx

from regal_backend.http_client import create_http_client, is_loopback_url
from regal_backend.server.access import is_loopback
from regal_backend.settings import PROBE_REPLY, Settings
from regal_backend.studio.client import Studio, StudioError

_UNBLOCK = (
    "Label Studio blocks local and private addresses such as {url}. Restart it with "
    "ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false. {detail}"
)


def obstacle(studio: Studio, settings: Settings, project_id: int, url: str) -> str | None:
    """What would keep a connection to `url` from working, with the remedy."""
    fields = {"project": project_id, "url": f"{url}/probe", "title": "REGAL probe"}
    if settings.password:
        login = {"basic_auth_user": settings.basic_auth_user, "basic_auth_pass": settings.password}
        fields |= {"auth_method": "BASIC_AUTH", **login}
    reply = _refusal(studio, "api/ml/", fields)
    if reply.status == httpx.codes.FORBIDDEN:
        return _UNBLOCK.format(url=url, detail="The first guards models, the second webhooks.")
    if "resolve hostname" in str(reply):
        return f"Label Studio cannot resolve {url}. Set REGAL_BACKEND_URL to a name that it knows."
    if "401" in str(reply).split() or "authentication parameters" in str(reply):
        return f"The backend at {url} wants another BASIC_AUTH_USER and BASIC_AUTH_PASS than these."
    if "Unknown host name" in str(reply):
        return f"The backend does not answer to {url}. Start it with REGAL_BACKEND_URL={url}."
    # label-studio-ml's server has no probe, and its 404 shows that it was reached.
    if PROBE_REPLY not in str(reply) and not ("404 Client" in str(reply) and _is_up(url)):
        return _unreachable(studio, url)
    return webhook_obstacle(studio, project_id, url)


def webhook_obstacle(studio: Studio, project_id: int, url: str) -> str | None:
    # An unknown action keeps the webhook from being saved, once its address has been checked.
    hook = {"project": project_id, "url": f"{url}/webhook", "actions": ["PROBE"]}
    reply = _refusal(studio, "api/webhooks/", hook)
    if reply.status == httpx.codes.FORBIDDEN:
        return _UNBLOCK.format(url=url, detail="Only the second is missing: it guards webhooks.")
    if "'url'" in str(reply):
        return (
            f"Label Studio refuses a webhook to {url}: it wants a host name with a dot. Use an IP "
            "address or a name such as regal.internal, which can be a container's network alias."
        )
    return None


def _refusal(studio: Studio, path: str, fields: object) -> StudioError:
    try:
        created = studio.post(path, fields)
    except StudioError as error:
        if error.status in (0, httpx.codes.UNAUTHORIZED):
            raise
        return error
    # Some other server at that address accepted anything.
    studio.delete(f"{path}{created['id']}")
    return StudioError("accepted")


def _is_up(url: str) -> bool:
    try:
        with create_http_client(use_proxy=not is_loopback_url(url)) as client:
            return "UP" in client.get(f"{url}/health", timeout=3).text
    except httpx.HTTPError:
        return False


def _unreachable(studio: Studio, url: str) -> str:
    address = urlsplit(url)
    if not _is_up(url):
        return (
            f"No backend answers at {url}. Start `regal serve`, "
            "or set REGAL_BACKEND_URL to its address as Label Studio sees it."
        )
    if not is_loopback(address.hostname or ""):
        return f"The backend answers at {url}, but not to Label Studio. Check firewalls and --host."
    is_here = is_loopback(urlsplit(studio.url).hostname or "")
    name = "host.docker.internal" if is_here else socket.gethostname()
    return (
        f"The backend answers at {url} from here, but Label Studio runs in a container or on "
        "another machine, where localhost is itself. Run `regal serve --host 0.0.0.0` with "
        f"BASIC_AUTH_USER and BASIC_AUTH_PASS, and set REGAL_BACKEND_URL=http://{name}:"
        f"{address.port or 80} (between containers, use the backend's network alias)."
    )
