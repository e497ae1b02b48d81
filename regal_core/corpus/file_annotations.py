"""What is asked of a data file's annotations, and what is found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from regal_core.labels import PATH, LabelIndex, label_key


@dataclass(frozen=True)
class AnnotationQuery:
    """Which annotations to read.

    Attributes:
        result_column: The name of the kind's result column.
        needs_spans: Whether the kind's results are spans, or else labels of whole documents.
        known_labels: The labels that the options or the rules name.
        text_column: The value of `--text-column`.
        label_column: The value of `--label-column`.
        is_strict: Whether an export whose annotations cannot be chosen is an error.
    """

    result_column: str
    needs_spans: bool
    known_labels: Sequence[str]
    text_column: str | None
    label_column: str | None
    is_strict: bool

    def has_known_label(self, names: Iterable[str]) -> bool:
        """Return whether a step in the path of any of `names` ends a known label."""
        steps = (step for name in set(names) for step in label_key(name).split(PATH))
        return any(map(self._last_steps.find, steps))

    @cached_property
    def _last_steps(self) -> LabelIndex:
        return LabelIndex([label_key(label).rpartition(PATH)[2] for label in self.known_labels])


@dataclass(frozen=True)
class FileAnnotations:
    """A file's texts with their annotations.

    Attributes:
        texts: The texts that the annotations refer to.
        cells: By row and annotator, oldest first, a value for `TaskKind.read_annotation`.
        remarks: What happened to the annotations.
        unreadable_rows: The rows whose only human answers cannot be used.
    """

    texts: list[str]
    cells: Mapping[int, Mapping[str, object]]
    remarks: Sequence[str] = ()
    unreadable_rows: Sequence[int] = ()
