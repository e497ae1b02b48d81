"""The text of a dictionary or a program, which rules refer to by name."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import PurePath

from regal_core.corpus.corpus import content_key

PROGRAM = ".tal"
WORD_LIST = ".txt"
RDF_FORMATS = {".ttl": "turtle", ".nt": "nt", ".rdf": "xml", ".owl": "xml", ".xml": "xml"}
DICTIONARY_FORMATS = (WORD_LIST, ".csv", ".tsv", *RDF_FORMATS)
FORMATS = (PROGRAM, *DICTIONARY_FORMATS)


@dataclass(frozen=True)
class Stamp:
    """Who wrote or judged something, and when."""

    author: str = ""
    date: datetime | None = None


@dataclass(frozen=True, repr=False)
class Source:
    name: str
    format: str
    """The extension that its file has."""
    text: str
    stamp: Stamp = field(default=Stamp(), compare=False)

    @classmethod
    def of(cls, file_name: str, text: str, stamp: Stamp = Stamp()) -> Source:
        """Without a known extension, it is a list of words."""
        name, extension = split_name(file_name)
        lines = text.replace("\r\n", "\n").replace("\r", "\n")
        return cls(name, extension or WORD_LIST, lines.rstrip(), stamp)

    @property
    def is_program(self) -> bool:
        return self.format == PROGRAM

    @property
    def file_name(self) -> str:
        return self.name + self.format

    @cached_property
    def digest(self) -> str:
        return content_key(f"{self.file_name}\n{self.text}").hex()

    def __repr__(self) -> str:
        return f"Source({self.file_name!r}, {self.digest})"


def split_name(file_name: str) -> tuple[str, str]:
    """
    >>> split_name("parts.v2"), split_name("Animals.TTL")
    (('parts.v2', ''), ('Animals', '.ttl'))
    """
    file_name = file_name.strip()
    extension = PurePath(file_name).suffix.lower()
    return (file_name[: -len(extension)], extension) if extension in FORMATS else (file_name, "")
