"""Running the app under waitress, with Redis and the workers beside it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from waitress.server import create_server

from regal_backend.jobs.supervisor import Supervisor
from regal_backend.server.access import is_loopback
from regal_backend.server.app import MAX_REQUEST_BYTES, create_app
from regal_backend.settings import Settings, SettingsError
from regal_backend.store import Listening, Records

log = logging.getLogger(__name__)

_THREADS = 16


@contextmanager
def listening(settings: Settings, host: str, port: int, *, workers: bool = True) -> Iterator[Any]:
    """Yield a bound server, for the caller to `run`."""
    if not is_loopback(host) and not settings.password:
        raise SettingsError(
            f"Listening on {host} needs a password. Set BASIC_AUTH_USER and BASIC_AUTH_PASS."
        )
    app = create_app(settings)
    try:
        server: Any = create_server(
            app, host=host, port=port, threads=_THREADS, max_request_body_size=MAX_REQUEST_BYTES
        )
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"Cannot listen on {host}:{port}: {error}. Try another --port."
        ) from None
    name = "localhost" if host in ("0.0.0.0", "::", "127.0.0.1") else host
    url = f"http://{f'[{name}]' if ':' in name else name}:{port or server.effective_port}"
    Records(settings.model_dir).write(Listening(url=url))
    with Supervisor(settings, workers=workers):
        log.info(
            "REGAL is listening at %s, for Label Studio at %s.", url, settings.label_studio_url
        )
        yield server
