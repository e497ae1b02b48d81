"""Reading text, and writing files so that neither a reader nor a crash meets half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from regal_core.errors import DataError
from regal_core.permissions import copy_permissions, create_private_directory


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file that atomically replaces `path` if the block succeeds.

    An existing file keeps its permissions, and a new one follows the umask. A symbolic link is
    followed. A pipe or a device cannot be replaced, so `path` itself is yielded.

    Args:
        path: The file to write. Missing parent directories are created.
        private: Give the file mode 0600, and new parent directories mode 0700.
    """
    if path.exists() and not path.is_file():
        yield path
        return
    target_path = Path(os.path.realpath(path, strict=os.path.ALLOW_MISSING))
    if private:
        create_private_directory(target_path.parent)
    else:
        target_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target_path.with_name(f".{uuid.uuid4().hex}.part")
    temporary_path.touch(0o600 if private or target_path.exists() else 0o666, exist_ok=False)
    try:
        yield temporary_path
        if not private and target_path.exists():
            copy_permissions(target_path, temporary_path)
        os.replace(temporary_path, target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, private: bool = False) -> None:
    with replacing(path, private=private) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), str(path))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def decode(content: bytes, source: str) -> str:
    """UTF-8 text, with or without a byte-order mark. A guess at another could corrupt it."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(f"{source}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None
