"""Putting people's answers in place of a model's results, for an export."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from regal_backend.annotation_table import HumanAnswers
from regal_backend.studio.controls import Control
from regal_backend.studio.label_config import LabelConfig
from regal_backend.studio.results import by_control, select_visible
from regal_core.claims import claims, label_names
from regal_core.exports import Export
from regal_core.kinds.protocol import Prediction
from regal_core.labels import is_within


def overlay_human_answers(
    export: Export, config: LabelConfig, answers: Mapping[int, HumanAnswers]
) -> Export:
    """Give each annotated row its human answer, whether or not the model could learn from it.

    Args:
        export: The model's results, after any score threshold. Not modified.
        config: The controls that `export` has results for.
        answers: By row.
    """
    predictions = list(export.predictions)
    probabilities = {label: column.copy() for label, column in export.chances.items()}
    is_conditional = any(control.conditions for control in config.controls)
    for row in range(len(predictions)) if is_conditional else answers:
        prediction = predictions[row]
        predicted = by_control(config, prediction.result)
        human = _select_answers(config, predicted, answers.get(row, {}))
        if len(config.controls) == 1:
            if human:
                predictions[row] = Prediction(human[config.controls[0].name], 1.0, "human")
        elif predicted or human:
            results = select_visible(config, predicted | human) | human
            is_human = bool(human) and results.keys() == human.keys()
            predictions[row] = (
                Prediction(results, 1.0, "human")
                if is_human
                else prediction._replace(result=results)
            )
        for control in config.controls:
            if control.name in human and human[control.name] != predicted.get(control.name):
                given_labels = label_names(human[control.name])
                for label in probabilities.keys() & control.stored.keys():
                    probabilities[label][row] = any(is_within(n, label) for n in given_labels)
    return replace(export, predictions=predictions, chances=probabilities)


def _select_answers(
    config: LabelConfig, predicted: dict[str, Any], answers: HumanAnswers
) -> dict[str, Any]:
    selected = {
        control.name: _select_answer(control, predicted.get(control.name), answers[control.name])
        for control in config.controls
        if control.name in answers
    }
    if len(config.controls) == 1:
        return selected
    # The answers to a control that has left the config stay under its old name.
    return {name: given[-1] for name, given in answers.items()} | selected


def _select_answer(control: Control, predicted: Any, given: Sequence[Any]) -> Any:
    """Return the round's choice among the annotators' answers, or else the latest answer."""
    if control.kind == "answers":
        given = [[{"start": span["start"], "end": span["end"]} for span in own] for own in given]
    is_among_given = predicted is not None and claims(predicted) in map(claims, given)
    return predicted if is_among_given else given[-1]
