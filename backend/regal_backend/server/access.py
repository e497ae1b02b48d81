"""Who may call the backend."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from flask import Request

from regal_backend.settings import PROJECT_HEADER, SECRET_HEADER, Settings


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def names_this_machine(request: Request, settings: Settings) -> bool:
    """Without a password, a web page could reach us by pointing its own name at 127.0.0.1."""
    try:
        host = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
    except ValueError:
        return False
    configured = urlsplit(settings.backend_url or "").hostname
    return is_loopback(host) or host in (configured, "host.docker.internal")


def has_password(request: Request, settings: Settings) -> bool:
    login = request.authorization
    if login is None:
        return False
    user_matches = same(login.username, settings.basic_auth_user)
    return same(login.password, settings.password) and user_matches


def webhook_project(request: Request) -> int | None:
    named = request.headers.get(PROJECT_HEADER, "")
    return int(named) if named.isdecimal() and len(named) < 19 else None


def has_webhook_secret(request: Request, settings: Settings) -> bool:
    """Label Studio sends no password with events."""
    project_id = webhook_project(request)
    sent = request.headers.get(SECRET_HEADER)
    return project_id is not None and same(sent, settings.webhook_secret(project_id))


def same(given: str | None, expected: str | None) -> bool:
    return hmac.compare_digest((given or "").encode(), (expected or "").encode())
