"""HTTP clients that use the environment's proxy only for other machines."""

import ipaddress
import socket

import httpx

# Label Studio's own server is three times slower on a connection that is kept alive.
_LIMITS = httpx.Limits(max_keepalive_connections=0)


def create_http_client(*, use_proxy: bool) -> httpx.Client:
    """With `use_proxy`, HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY apply."""
    # An explicit transport disables proxies. `trust_env=False` would disable SSL_CERT_FILE too.
    transport = None if use_proxy else httpx.HTTPTransport(limits=_LIMITS)
    return httpx.Client(transport=transport, limits=_LIMITS)


def is_loopback_url(url: str | httpx.URL) -> bool:
    """Whether the host of `url` resolves to this machine, however it is spelled."""
    host = httpx.URL(url).raw_host.decode()
    if host.rstrip(".").rpartition(".")[2] == "localhost":
        return True
    try:
        entries = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError, UnicodeError:
        # On some networks only the proxy can resolve outside names.
        return False
    addresses = [ipaddress.ip_address(entry[4][0]) for entry in entries]
    return all(address.is_loopback or address.is_unspecified for address in addresses)
