"""Versioned JSON records, stored as one file for each record class."""

import json
import os
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from regal_core.errors import DataError
from regal_core.files import replacing

DURABLE_DIRECTORY_NAME = "keep"


class RecordError(DataError):
    """A record file cannot be read, and must not be replaced. The message names the file."""


class NewerFormatError(RecordError):
    """A record's `format` is higher than this release supports."""


class Record(BaseModel):
    """The file name is the class name in lower case.

    To change a stored format, raise the default of `format` in the subclass, and override
    `migrate_fields` unless the field defaults suffice.
    """

    format: int = 1

    @classmethod
    def migrate_fields(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Convert `fields` from the older `fields["format"]` to the current format."""
        return fields

    @classmethod
    def read_file(cls, path: Path) -> Self:
        """Read and migrate the record at `path`.

        Raises:
            NewerFormatError: If its `format` is higher than this class's.
            ValueError: If it is not a valid record of this class.
        """
        fields, supported_format = json.loads(path.read_bytes()), cls.model_fields["format"].default
        stored_format = fields.get("format") if isinstance(fields, dict) else None
        if type(stored_format) is not int or stored_format < 1:
            raise ValueError(f"Invalid format {stored_format!r}")
        if stored_format > supported_format:
            raise NewerFormatError(
                f"{path} has format {stored_format}, but this release of REGAL reads formats up to "
                f"{supported_format}. The file was not changed. Upgrade REGAL."
            )
        if stored_format < supported_format:
            fields = cls.migrate_fields(fields) | {"format": supported_format}
        # A damaged key would otherwise reset its field to the default.
        elif unknown_keys := fields.keys() - cls.model_fields.keys():
            raise ValueError(f"Unknown keys {sorted(unknown_keys)}")
        return cls.model_validate(fields)


class Records:
    """A directory with at most one JSON file for each record class.

    `read`, `write` and `remove` raise `RecordError` if the existing file has a newer format, or is
    corrupt and under `keep/`. Elsewhere a corrupt record reads as absent, so that it is rebuilt.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.models = folder / "models"

    @property
    def is_durable(self) -> bool:
        """Whether this is a project's directory under `keep/`, or that of a pinned model."""
        patterns = (f"{DURABLE_DIRECTORY_NAME}/*", f"{DURABLE_DIRECTORY_NAME}/*/models/*")
        return any(map(self.folder.match, patterns))

    def read[AnyRecord: Record](self, kind: type[AnyRecord]) -> AnyRecord | None:
        path = self.get_path(kind)
        try:
            return kind.read_file(path)
        except FileNotFoundError, NotADirectoryError:
            return None
        except ValueError, RecursionError:
            if not self.is_durable:
                return None
            # The parser's message is omitted, because it can quote document text.
            raise RecordError(
                f"{path} is corrupt: it is not a valid {kind.__name__} record. The file was not "
                "changed. Restore it from a backup, or move it elsewhere to continue without it."
            ) from None

    def write(self, record: Record) -> None:
        if self.read(type(record)) == record:
            return
        path = self.get_path(type(record))
        with replacing(path, private=True) as temporary_path, temporary_path.open("wb") as stream:
            stream.write(record.model_dump_json(indent=2).encode())
            if self.is_durable:
                # Otherwise a power failure could leave an empty file, which is never rebuilt.
                stream.flush()
                os.fsync(stream.fileno())

    def remove(self, kind: type[Record]) -> None:
        self.read(kind)  # Raises for a file that must be preserved.
        self.get_path(kind).unlink(missing_ok=True)

    def get_path(self, kind: type[Record]) -> Path:
        return self.folder / f"{kind.__name__.lower()}.json"
