"""The checks that every command makes on the paths that it will write."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from regal_core.output_paths import check_distinct, check_outside_store, check_writable

if TYPE_CHECKING:
    from regal_core.rules.rule import Rule


def check_output_paths(output_paths: Sequence[Path], input_paths: Iterable[Path] = ()) -> None:
    """Raise `DataError` if an output is unwritable, is an input, or belongs to the backend."""
    from regal_backend.settings import Settings

    check_distinct(output_paths, input_paths)
    for path in output_paths:
        check_outside_store(path, Settings.load().model_dir)
        check_writable(path)


def list_model_files(model_directory: Path | None) -> list[Path]:
    """Return the paths that `save_model` writes and `load_model` reads."""
    from regal_core.saved_model import ARRAYS, VALUES

    return [model_directory / VALUES, model_directory / ARRAYS] if model_directory else []


def list_source_files(rule_files: Iterable[Path], rules: Iterable[Rule]) -> list[Path]:
    """Return the dictionaries and programs next to `rule_files` that `rules` refer to."""
    from regal_core.rules.source import split_name

    names = {(source.name, source.format) for rule in rules for source in rule.sources}
    directories = {path.parent for path in rule_files} if names else ()
    paths = (path for directory in directories for path in directory.glob("*.*"))
    return [path for path in paths if split_name(path.name) in names]
