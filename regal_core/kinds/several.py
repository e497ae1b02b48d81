"""Several tasks on the same documents, each learned separately. A result is a dict by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from regal_core.arrays import Floats
from regal_core.corpus.input_schema import InputSchema
from regal_core.denoise.ballots import Ballots
from regal_core.documents import Documents
from regal_core.errors import DataError, NothingToLearnError
from regal_core.kinds.protocol import (
    NO_PREDICTION,
    Contradiction,
    Fit,
    Model,
    Prediction,
    Saved,
    State,
    Supervision,
    TaskKind,
)
from regal_core.options import Options
from regal_core.readings import Reading
from regal_core.rules.rule import Rule
from regal_core.shards import Arrays
from regal_core.suggest.proposer import Suggestion


@dataclass(frozen=True)
class Part:
    name: str
    task: TaskKind
    labels: Sequence[str]
    """No other part has any of them, so a rule's label says which part it is for."""
    field: str | None = None
    """The field that holds its text, if that is not the document's own."""

    def takes(self, rule: Rule) -> bool:
        return self.task.needs_places if rule.is_open else rule.label in self.labels

    def share(self, supervision: Supervision) -> Supervision:
        def own[Key](results: Mapping[Key, Any]) -> dict[Key, Any]:
            return {key: item[self.name] for key, item in results.items() if self.name in item}

        opinions = {row: own(answers) for row, answers in supervision.opinions.items()}
        return Supervision(
            self.labels,
            [*filter(self.takes, supervision.rules)],
            own(supervision.annotations),
            opinions={row: answers for row, answers in opinions.items() if answers},
            default_labels=[label for label in supervision.default_labels if label in self.labels],
        )


@dataclass(frozen=True)
class SeveralModels(Model):
    models: dict[str, Model]
    fields: dict[str, str | None]
    kind = "several"

    @property
    def input_schema(self) -> InputSchema:
        schemas = [model.input_schema for model in self.models.values()]
        question_names = [name for schema in schemas for name in schema.question_names]
        return InputSchema(self.text_fields, [*filter(None, self.fields.values())], question_names)

    def readings(self, documents: Documents) -> list[Reading]:
        views = ((self.models[name], documents.of_field(f)) for name, f in self.fields.items())
        return [reading for model, view in views for reading in model.readings(view)]

    def judge(self, documents: Documents) -> list[Prediction]:
        views = {name: documents.of_field(field) for name, field in self.fields.items()}
        return _joined({name: model.judge(views[name]) for name, model in self.models.items()})

    def chances(self, documents: Documents) -> dict[str, Floats]:
        views = ((self.models[name], documents.of_field(f)) for name, f in self.fields.items())
        return {k: own for model, view in views for k, own in model.chances(view).items()}

    def own_state(self) -> State:
        parts = {}
        arrays: Arrays = {}
        for number, (name, model) in enumerate(self.models.items()):
            values, own = model.state()
            rules = [self.rules.index(rule) for rule in model.rules]
            parts[name] = values | {"field": self.fields[name], "rules": rules}
            arrays |= {f"{number}.{key}": array for key, array in own.items()}
        return {"parts": parts}, arrays


@dataclass(frozen=True)
class SeveralFits:
    model: SeveralModels
    fits: list[tuple[Part, Fit]]

    @cached_property
    def predictions(self) -> list[Prediction]:
        return _joined({part.name: fit.predictions for part, fit in self.fits})

    @property
    def contradicted(self) -> list[Contradiction]:
        return [item for _, fit in self.fits for item in fit.contradicted]

    @property
    def chances(self) -> dict[str, Floats]:
        return {label: own for _, fit in self.fits for label, own in fit.chances.items()}

    @property
    def ballots(self) -> list[Ballots]:
        return [item for _, fit in self.fits for item in fit.ballots]

    def next_documents(self, count: int) -> list[int]:
        return list(dict.fromkeys(_in_turn([f.next_documents(count) for _, f in self.fits])))[
            :count
        ]

    def reassess(self, asked: Sequence[Rule]) -> list[Suggestion]:
        return self._merged(lambda fit, own: fit.reassess(own), asked)

    def suggest(self, count: int, asked: Sequence[Rule]) -> list[Suggestion]:
        return self._merged(lambda fit, own: fit.suggest(count, own), asked)[:count]

    def prompted(self, count: int, asked: Sequence[Rule]) -> list[Suggestion]:
        return self._merged(lambda fit, own: fit.prompted(count, own), asked)[:count]

    def _merged(
        self, find: Callable[[Fit, list[Rule]], list[Suggestion]], asked: Sequence[Rule]
    ) -> list[Suggestion]:
        """The parts take turns, since their worths are not in one unit."""
        lists = [
            sorted(find(fit, [*filter(part.takes, asked)]), key=lambda item: -item.worth)
            for part, fit in self.fits
        ]
        # The part that has been asked least goes first, or one would get every single refill.
        counts = [sum(map(part.takes, [*asked, *self.model.rules])) for part, _ in self.fits]
        ranked = [
            [replace(item, worth=1 / place) for place, item in enumerate(lists[number], 1)]
            for number in np.argsort(counts, kind="stable")
        ]
        return list({item.rule: item for item in _in_turn(ranked)}.values())


class Several(TaskKind):
    name = SeveralModels.kind
    result_column = "results"

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self.needs_places = any(part.task.needs_places for part in parts)

    def chosen_by(self, options: Options) -> TaskKind:
        return Several([replace(part, task=part.task.chosen_by(options)) for part in self._parts])

    def readings(self, documents: Documents, options: Options) -> list[Reading]:
        views = ((part.task, documents.of_field(part.field)) for part in self._parts)
        return [reading for task, view in views for reading in task.readings(view, options)]

    def agree(
        self, documents: Documents, supervision: Supervision, options: Options
    ) -> tuple[Supervision, list[str]]:
        annotations: dict[int, Any] = {row: {} for row in supervision.annotations}
        remarks = []
        for part in self._parts:
            view = documents.of_field(part.field)
            agreed, said = part.task.agree(view, part.share(supervision), options)
            remarks += [f"{part.name}: {line}" for line in said]
            for row, result in agreed.annotations.items():
                annotations.setdefault(row, {})[part.name] = result
        return replace(supervision, annotations=annotations), remarks

    def read_annotation(self, value: object, text: str, label_of: Callable[[str], str]) -> Any:
        raise DataError("a file is labelled for one task at a time.")

    def apply_rules(
        self, documents: Documents, supervision: Supervision, options: Options
    ) -> list[Prediction]:
        return _joined(
            {
                part.name: part.task.apply_rules(
                    documents.of_field(part.field), part.share(supervision), options
                )
                for part in self._parts
            }
        )

    def fit(self, documents: Documents, supervision: Supervision, options: Options) -> Fit:
        shares = [(part, part.share(supervision)) for part in self._parts]
        # Names such as Yes and No are a poor start, so they serve only if there is nothing else.
        told = [
            (p, said) for p, said in shares if said.rules or said.annotations or p.task.usual_labels
        ]
        fits, refusal = [], None
        for part, said in told or shares:
            try:
                fits.append((part, part.task.fit(documents.of_field(part.field), said, options)))
            except NothingToLearnError as error:
                refusal = error
        if refusal and not fits:
            raise refusal
        model = SeveralModels(
            documents.cache.local_encoder,
            list(supervision.labels),
            list(supervision.rules),
            documents.boilerplate,
            {part.name: fit.model for part, fit in fits},
            {part.name: part.field for part, _ in fits},
        )
        return SeveralFits(model, fits)

    def restore(self, saved: Saved) -> Model:
        from regal_core.kinds import KINDS

        models = {}
        for number, (name, own) in enumerate(saved.values["parts"].items()):
            prefix = f"{number}."
            arrays = {
                k.removeprefix(prefix): v for k, v in saved.arrays.items() if k.startswith(prefix)
            }
            rules = [saved.rules[place] for place in own["rules"]]
            models[name] = KINDS[own["kind"]].restore(Saved(own, arrays, rules))
        fields = {name: own["field"] for name, own in saved.values["parts"].items()}
        return SeveralModels(*saved.common, models, fields)


def _in_turn[Item](lists: Sequence[Sequence[Item]]) -> list[Item]:
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]


def _joined(by_part: Mapping[str, Sequence[Prediction]]) -> list[Prediction]:
    """A row has the score and the source of its least certain part."""
    joined = []
    for row in zip(*by_part.values(), strict=True):
        given = {
            name: item for name, item in zip(by_part, row, strict=True) if item.result is not None
        }
        weakest = min(given.values(), key=lambda item: item.score or 0, default=NO_PREDICTION)
        results = {name: item.result for name, item in given.items()}
        joined.append(weakest._replace(result=results or None))
    return joined
