"""The size limits of a data file. Each is checked before the memory that it bounds is allocated."""

from dataclasses import dataclass

from regal_core.errors import DataError


@dataclass(frozen=True)
class Limit:
    maximum: int
    unit: str

    def check(self, count: int, file_name: str) -> None:
        """Raise `DataError` if `count` exceeds the maximum."""
        if count > self.maximum:
            raise DataError(f"{file_name} has more than {self.maximum:,} {self.unit}. Split it.")


BYTE_LIMIT = Limit(500_000_000, "bytes of uncompressed data")
ROW_LIMIT = Limit(2_000_000, "rows")
CELL_LIMIT = Limit(50_000_000, "cells or separators")
TEXT_LIMIT = Limit(250_000_000, "characters of text")
"""A round needs about 40 bytes of memory for each character."""
