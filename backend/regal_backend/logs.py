"""Logging that leaves out secrets and document text."""

import errno
import logging
import traceback

from regal_core.errors import RegalError

log = logging.getLogger(__name__)


def start_logging() -> None:
    # Libraries stay at WARNING: httpx would log each URL, and those can be signed.
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("regal_backend").setLevel(logging.INFO)
    # waitress warns whenever a request waits for a thread.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)


def explain(error: Exception) -> str:
    """What to tell the user. A fault of ours is logged too, without the values in its message."""
    if isinstance(error, RegalError):
        return str(error)
    if isinstance(error, OSError) and error.errno in errno.errorcode:
        return f"{error.strerror}: {error.filename or 'check MODEL_DIR'}."
    name = type(error).__name__
    log.error("%s\n%s", name, "".join(traceback.format_tb(error.__traceback__)))
    return f"Unexpected {name}. The backend's log shows where."
