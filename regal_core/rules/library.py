"""Where rules find what they name. One that is given no folder can read no file."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from regal_core.corpus.tokens import CURRENT_TOKENIZER, Tokenizer
from regal_core.errors import DataError, RuleError
from regal_core.files import read_text
from regal_core.labels import label_key, unknown
from regal_core.rules.source import DICTIONARY_FORMATS, PROGRAM, Source, split_name

if TYPE_CHECKING:
    from regal_core.rules.query import Query
    from regal_core.rules.tal.syntax import Program

MAX_SOURCE_BYTES = 20_000_000
_MAX_IMPORT_DEPTH = 8


class Library:
    def __init__(
        self,
        sources: Iterable[Source] = (),
        folders: Sequence[Path] = (),
        functions: Mapping[str, Query] | None = None,
        tokenizer: Tokenizer = CURRENT_TOKENIZER,
    ) -> None:
        """Of two sources with one name, the later counts. Sources outrank files.

        `tokenizer` splits the phrases of the rules, and must be that of the corpus they match.
        """
        self.tokenizer = tokenizer
        self._sources = {(label_key(item.name), item.is_program): item for item in sources}
        self._folders = folders
        self.functions = functions or {}
        self._programs: dict[Source, Program | RuleError] = {}
        self._open: list[Source] = []

    @property
    def sources(self) -> list[Source]:
        return sorted(self._sources.values(), key=lambda source: source.file_name)

    def find(self, written: str, formats: Sequence[str]) -> Source | None:
        name, extension = split_name(written)
        if extension and extension not in formats:
            return None
        if known := self._sources.get((label_key(name), PROGRAM in formats)):
            return known
        for files in self._files:
            found = [
                path
                for path in files
                if label_key(path.stem) == label_key(name)
                and path.suffix.lower() in ([extension] if extension else formats)
            ]
            if len(found) > 1:
                raise RuleError(f'"{name}" could be {found[0].name} or {found[1].name}. Say which.')
            if found:
                return read_source(found[0])
        return None

    def require(self, name: str, formats: Sequence[str] = DICTIONARY_FORMATS) -> Source:
        if found := self.find(name, formats):
            return found
        files = (path for files in self._files for path in files)
        known = [path.stem for path in files if path.suffix.lower() in formats]
        known += [source.name for source in self.sources if source.format in formats]
        raise RuleError(unknown("program" if PROGRAM in formats else "dictionary", name, known))

    def program(self, source: Source) -> Program:
        """Compiled once. An error names the source, and the line and column in it."""
        from regal_core.rules.tal.compiler import compile_program

        if source in self._open:
            raise RuleError(f"{source.name} uses itself.")
        if len(self._open) > _MAX_IMPORT_DEPTH:
            raise RuleError(f"programs use one another more than {_MAX_IMPORT_DEPTH} deep.")
        if source not in self._programs:
            self._open.append(source)
            try:
                self._programs[source] = compile_program(source, self)
            except RuleError as error:
                self._programs[source] = error.within(source.file_name)
            finally:
                self._open.pop()
        if isinstance(compiled := self._programs[source], RuleError):
            raise compiled
        return compiled

    @cached_property
    def _files(self) -> list[list[Path]]:
        # A name is looked up in the listing and never joined to a path, so it cannot leave it.
        return [sorted(filter(Path.is_file, folder.glob("*.*"))) for folder in self._folders]


def read_source(path: Path) -> Source:
    if path.is_file() and path.stat().st_size > MAX_SOURCE_BYTES:
        raise DataError(f"{path} is larger than {MAX_SOURCE_BYTES // 10**6} MB. Split it.")
    return Source.of(path.name, read_text(path))
