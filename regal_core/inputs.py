"""A data file and rules files, read into what a round takes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from regal_core.corpus.cells import check_not_json
from regal_core.corpus.column_annotations import read_column_annotations
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.export_annotations import read_export_annotations
from regal_core.corpus.file_annotations import AnnotationQuery, FileAnnotations
from regal_core.corpus.readers import read_table
from regal_core.corpus.table import Table
from regal_core.denoise.annotators import Opinions
from regal_core.errors import DataError, NothingToLearnError
from regal_core.kinds import find_kind
from regal_core.kinds.protocol import Supervision, TaskKind
from regal_core.labels import (
    LabelIndex,
    check_label_count,
    distinct_labels,
    label_key,
    unknown_label,
)
from regal_core.rules.rules_file import read_rules


@dataclass(frozen=True)
class Inputs:
    table: Table
    corpus: Corpus
    supervision: Supervision
    remarks: Sequence[str] = ()
    """What happened to the file's annotations."""
    unreadable_rows: Sequence[int] = ()
    """Rows whose only human answers cannot be used."""


def read_inputs(
    data: Path | str,
    rule_files: Sequence[Path | str] = (),
    *,
    kind: str | TaskKind = "classification",
    text_column: str | None = None,
    label_column: str | None = None,
    labels: Sequence[str] | None = None,
    needs_labels: bool = True,
) -> Inputs:
    """Without `labels`, they are those of the rules and annotations, as most often spelled."""
    task = find_kind(kind)
    given = distinct_labels(filter(str.strip, labels)) if labels else None
    rules = [rule for path in rule_files for rule in read_rules(path, given)]
    mentions = Counter(rule.label for rule in rules if not rule.is_open)
    known_labels, given_index = given or list(mentions), LabelIndex(given or [])
    table = read_table(data, text_column, known_labels if task.needs_places else ())
    query = AnnotationQuery(
        task.result_column, task.needs_places, known_labels, text_column, label_column, needs_labels
    )
    found = (read_export_annotations if table.export else read_column_annotations)(table, query)
    corpus = Corpus(found.texts, table.records)

    def noted(name: str) -> str:
        if name not in mentions:
            check_not_json(name)
            if given and given_index.find(name) is None:
                raise DataError(unknown_label(name, given))
        mentions[name] += 1
        return name

    _read_opinions(found, table.name, task, noted)
    names = given or _whole_paths([name for name, _ in mentions.most_common()]) or task.usual_labels
    check_label_count(len(names))
    names = names[: len(task.usual_labels) or None]
    if needs_labels and not names and not rules:
        raise NothingToLearnError(
            f"There are no labels: {data} has no annotation that names one, and no rule was given. "
            "Use --rules, --labels or --label-column."
        )
    name_index = LabelIndex(names)
    spelling = {name: name_index.find(name) or names[0] for name in mentions}
    opinions = _read_opinions(found, table.name, task, spelling.__getitem__)
    supervision = Supervision(
        sorted(names, key=label_key),
        [rule if rule.is_open else replace(rule, label=spelling[rule.label]) for rule in rules],
        {row: [*results.values()][-1] for row, results in opinions.items()},
        may_add_labels=not (given or task.usual_labels),
        opinions=opinions if table.export else {},
    )
    return Inputs(table, corpus, supervision, found.remarks, found.unreadable_rows)


def _whole_paths(names: Sequence[str]) -> list[str]:
    """Each label once. A name that is the end of another's path stands for that one."""
    labels = distinct_labels(names)
    paths = LabelIndex([label for label in labels if ">" in label])
    return [label for label in labels if paths.find(label) in (None, label)]


def _read_opinions(
    found: FileAnnotations, file_name: str, kind: TaskKind, label_of: Callable[[str], str]
) -> Opinions:
    def read_row(row: int, cells: Mapping[str, object]) -> dict[str, Any]:
        try:
            results = {
                annotator: kind.read_annotation(cell, found.texts[row], label_of)
                for annotator, cell in cells.items()
            }
        except DataError as error:
            raise DataError(f"{file_name}: row {row + 1}: {error}") from None
        return {annotator: result for annotator, result in results.items() if result is not None}

    return {row: results for row, cells in found.cells.items() if (results := read_row(row, cells))}
