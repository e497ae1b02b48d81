"""A folder of labelled data: `train.*`, and optionally `test.*` and `seeds.rules`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from regal_core.arrays import Ints
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.readers import read_table
from regal_core.errors import DataError
from regal_core.inputs import Inputs, read_inputs
from regal_core.kinds import KINDS, find_kind
from regal_core.kinds.protocol import TaskKind
from regal_core.labels import find_label
from regal_core.rules.query_parser import literal
from regal_core.rules.rule import Rule

_HELD_OUT_EVERY = 5
_ONE_LABEL = "span"


@dataclass(frozen=True)
class LabelledSet:
    labels: list[str]
    seeds: list[Rule]
    train: Corpus
    train_truth: Sequence[Any]
    scored: Corpus
    scored_truth: Sequence[Any]
    scored_on: str
    kind: TaskKind = field(default_factory=lambda: find_kind("classification"))

    @classmethod
    def read(
        cls,
        folder: Path,
        rule_files: list[Path] | None = None,
        *,
        kind: str | TaskKind | None = None,
        hold_out: bool = False,
        text_column: str | None = None,
        label_column: str | None = None,
    ) -> LabelledSet:
        """With `hold_out`, or with no test file, every fifth training row is scored instead.

        Without a `kind`, the name of the column of results tells it.
        """
        train_file, test_file = _only(folder, "train"), _only(folder, "test")
        if train_file is None:
            raise DataError(f"{folder} has no training file, such as train.csv or train.jsonl.gz.")
        if kind is None:
            columns = read_table(train_file, text_column).columns
            named = (k.name for k in KINDS.values() if find_label(k.result_column, columns))
            kind = next(named, "classification")
        task = find_kind(kind)
        read = partial(read_inputs, kind=task, text_column=text_column, label_column=label_column)
        train = read(train_file, rule_files or list(folder.glob("seeds.rules")))
        labels, seeds = list(train.supervision.labels), list(train.supervision.rules)
        truth = _truth(train)
        if test_file and not hold_out:
            test = read(test_file, labels=labels)
            return cls(labels, seeds, train.corpus, truth, test.corpus, _truth(test), "test", task)
        whole = cls(
            labels, seeds, train.corpus, truth, train.corpus, truth, "held-out training", task
        )
        is_held = np.arange(len(truth)) % _HELD_OUT_EVERY == 0
        return whole.select(np.flatnonzero(~is_held), np.flatnonzero(is_held))

    def select(self, train: Ints, scored: Ints) -> LabelledSet:
        return replace(
            self,
            train=self.train.select(train),
            train_truth=[self.train_truth[row] for row in train],
            scored=self.scored.select(scored),
            scored_truth=[self.scored_truth[row] for row in scored],
        )

    def with_dictionary(self, size: int) -> LabelledSet:
        """With the commonest training spans among the seeds, each under its commonest label."""
        terms: dict[str, Counter[str]] = defaultdict(Counter)
        for text, spans in zip(self.train.texts, self.train_truth, strict=True):
            for span in spans:
                terms[text[span["start"] : span["end"]].strip().lower()][span["label"]] += 1
        commonest = sorted(filter(None, terms), key=lambda term: -terms[term].total())[:size]
        rules = [Rule.of(literal(term), terms[term].most_common(1)[0][0]) for term in commonest]
        return replace(self, seeds=self.seeds + rules)

    def with_one_label(self) -> LabelledSet:
        """For finding spans, whatever their labels."""

        def merged(truth: Sequence[Any]) -> list[Any]:
            return [[span | {"label": _ONE_LABEL} for span in spans] for spans in truth]

        return replace(
            self,
            labels=[_ONE_LABEL],
            seeds=[replace(rule, label=_ONE_LABEL) for rule in self.seeds],
            train_truth=merged(self.train_truth),
            scored_truth=merged(self.scored_truth),
        )


def _only(folder: Path, stem: str) -> Path | None:
    found = sorted(folder.glob(f"{stem}.*"))
    if len(found) > 1:
        raise DataError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None


def _truth(inputs: Inputs) -> list[Any]:
    answers = inputs.supervision.annotations
    for row in range(len(inputs.corpus)):
        if row not in answers:
            raise DataError(
                f"{inputs.table.name}: row {row + 1} has no label. A simulation needs all."
            )
    return [answers[row] for row in range(len(inputs.corpus))]
