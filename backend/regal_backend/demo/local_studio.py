"""A Label Studio of our own, on loopback."""

import json
import secrets
import shutil
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import getproxies

import httpx

from regal_backend.processes import Child
from regal_core.errors import RegalError
from regal_core.files import write_text
from regal_core.permissions import create_private_directory

USER = "demo@example.com"

_START_SECONDS = 600
_VARIABLES = {
    # It would otherwise report to its makers, and refuse a backend on this machine.
    "COLLECT_ANALYTICS": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
    "ML_BLOCK_LOCAL_IP": "false",
    "SSRF_PROTECTION_ENABLED": "false",
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    # A database or an address in the user's environment belongs to their real Label Studio.
    "DJANGO_DB": "sqlite",
    "HOST": "",
}


@dataclass(frozen=True)
class LocalStudio:
    url: str
    password: str
    token: str


def free_port(preferred: int = 0) -> int:
    try:
        with socket.create_server(("127.0.0.1", preferred)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if not preferred:
            raise
        return free_port()


@contextmanager
def local_studio(
    command: str, folder: Path, port: int, overrides: Mapping[str, str] | None = None
) -> Iterator[LocalStudio]:
    """Its data stays in `folder`, so a second start finds the projects of the first."""
    program = shutil.which(command)
    if program is None:
        raise RegalError(
            f'Cannot find "{command}". Install Label Studio in an environment of its own, as with '
            "`uv tool install --python 3.12 label-studio`, "
            "or set REGAL_LABEL_STUDIO_COMMAND to where it is."
        )
    create_private_directory(folder)
    login, log = folder / "login.json", folder / "label-studio.log"
    if not login.exists():
        made = {"format": 1, "password": secrets.token_hex(6), "token": secrets.token_hex(20)}
        write_text(login, json.dumps(made), private=True)
    saved = json.loads(login.read_bytes())
    studio = LocalStudio(f"http://127.0.0.1:{port}", saved["password"], saved["token"])

    # Secrets go by the environment, since other users can read a command line.
    own = {"USERNAME": USER, "PASSWORD": studio.password, "USER_TOKEN": studio.token}
    own |= {"BASE_DATA_DIR": str(folder), **_VARIABLES, **(overrides or {})}
    address = ["--internal-host", "127.0.0.1", "--port", str(port), "--no-browser"]
    with log.open("wb") as stream:
        child = Child(
            [program, "start", *address, "--enable-legacy-api-token"],
            {f"LABEL_STUDIO_{name}": value for name, value in own.items()} | _get_proxy_bypass(),
            stream,
        )
    try:
        _wait_until_up(studio, child, log)
        yield studio
    finally:
        child.stop()


def _get_proxy_bypass() -> dict[str, str]:
    """Return variables that keep Label Studio's requests to the backend away from a proxy."""
    hosts = getproxies().get("no", "")
    if hosts != "*":
        hosts = f"localhost,127.0.0.1,{hosts}".rstrip(",")
    return {"no_proxy": hosts, "NO_PROXY": hosts}


def _wait_until_up(studio: LocalStudio, child: Child, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while child.is_alive and time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            if httpx.get(f"{studio.url}/health", timeout=30, trust_env=False).is_success:
                return
        time.sleep(0.2)
    raise RegalError(f"Label Studio did not start. Its log is {log}.")
