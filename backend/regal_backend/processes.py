"""Child processes that never outlive their parent, however it ends."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

_GRACE_SECONDS = 3


class Child:
    """Runs a command under this module, which ends it when the pipe from the parent closes."""

    def __init__(
        self,
        command: Sequence[str],
        variables: Mapping[str, str] | None = None,
        log: IO[bytes] | None = None,
    ) -> None:
        # A session of its own keeps Ctrl-C from stopping the children in no order.
        self._process = subprocess.Popen(
            [sys.executable, "-I", __file__, *command],
            env={**os.environ, **(variables or {})},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        # A fork of the parent may hold the pipe open, so send a byte too.
        with suppress(OSError, ValueError):
            self._process.communicate(b".")


def python_module(name: str, *arguments: str) -> list[str]:
    # -P keeps files in the user's working folder from standing in for our imports.
    return [sys.executable, "-P", "-m", name, *arguments]


def exit_on_signals() -> None:
    """Make `kill` and a closed terminal unwind the stack, as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _guard(command: Sequence[str]) -> None:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    over = threading.Event()

    def watch(wait: Callable[[], object]) -> None:
        wait()
        over.set()

    for wait in (process.wait, lambda: os.read(0, 1)):
        threading.Thread(target=watch, args=[wait], daemon=True).start()
    over.wait()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(0, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _guard(sys.argv[1:])
