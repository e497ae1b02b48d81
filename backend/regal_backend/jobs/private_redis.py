"""The Redis that `regal serve` starts when REDIS_URL is unset.

Whoever can write to the queue can run code, so it listens only on a socket in a private folder.
"""

import hashlib
import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

from regal_core.errors import RegalError


def socket_path(model_dir: Path) -> Path:
    """Not under MODEL_DIR, since a socket's path can hold only about a hundred bytes."""
    folder = Path(tempfile.gettempdir(), f"regal-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise RegalError(f"{folder} must be a folder that only you can open. Remove it.")
    return folder / f"{hashlib.sha256(bytes(model_dir)).hexdigest()[:16]}.sock"


def server_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def serve(path: Path) -> None:
    """Run until this process's group is ended."""
    if program := server_program():
        address = ["--port", "0", "--unixsocket", str(path), "--unixsocketperm", "700"]
        no_files = ["--save", "", "--dir", str(path.parent)]
        subprocess.run([program, *address, *no_files], stdout=subprocess.DEVNULL, check=False)
        return

    from fakeredis import TcpFakeServer

    class UnixFakeServer(TcpFakeServer):
        address_family = socket.AF_UNIX

        def get_request(self) -> tuple[socket.socket, Any]:
            # fakeredis tells clients apart by address, and on a Unix socket they have none.
            return self.socket.accept()[0], (uuid.uuid4().hex, 0)

    path.unlink(missing_ok=True)
    address_as_path: Any = str(path)
    UnixFakeServer(address_as_path).serve_forever()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
