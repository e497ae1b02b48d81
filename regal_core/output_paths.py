"""Checks on the paths that a command writes, made before the work that fills them."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from regal_core.errors import DataError


def check_writable(path: Path) -> None:
    """Raise `DataError` unless a file can be created or replaced at `path`. Creates nothing."""
    try:
        target = _resolve_path(path)
        ancestor = next(item for item in (target, *target.parents) if _exists(item))
        if ancestor == target:
            if not target.is_file():
                kind = "a directory" if target.is_dir() else "not a regular file"
                raise DataError(f"Cannot write {path}: it is {kind}. Name a file to write.")
            if not os.access(target, os.W_OK):
                raise DataError(f"Cannot write {path}: the file is read-only.")
            ancestor = target.parent
        tempfile.TemporaryFile(dir=ancestor).close()
    except NotADirectoryError:
        file_path = next((parent for parent in path.parents if parent.is_file()), path.parent)
        raise DataError(f"Cannot write {path}: {file_path} is not a directory.") from None
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from error


def check_distinct(output_paths: Iterable[Path], input_paths: Iterable[Path]) -> None:
    """Raise `DataError` if an output is an input or another output, by any path or link."""
    descriptions = {_get_identity(path): f"the input {path}" for path in input_paths}
    for path in output_paths:
        if (identity := _get_identity(path)) in descriptions:
            raise DataError(
                f"Cannot write {path}: it would overwrite {descriptions[identity]}. "
                "Choose another path."
            )
        descriptions[identity] = f"the output {path}"


def check_outside_store(path: Path, model_directory: Path) -> None:
    """Raise `DataError` if `path` is among the files that the backend stores for its projects."""
    for directory in (model_directory / "keep", model_directory / "projects"):
        if _resolve_path(path).is_relative_to(_resolve_path(directory)):
            raise DataError(
                f"Cannot write {path}: {directory} holds the backend's own data. "
                "Choose another path."
            )


def _resolve_path(path: Path) -> Path:
    # Unlike `stat`, this also resolves `missing/../data.csv`, whose parent a write would create.
    return Path(os.path.realpath(path))


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, propagate every error other than `FileNotFoundError`."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def _get_identity(path: Path) -> Path | tuple[int, int]:
    """Return the device and inode of an existing file, or else the resolved path."""
    target = _resolve_path(path)
    try:
        status = target.stat()
    except OSError:
        return target
    return status.st_dev, status.st_ino
