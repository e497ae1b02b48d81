"""A model's predictions as Label Studio's results, with the evidence for them."""

import json
from collections.abc import Sequence
from typing import Any

from regal_backend.studio.controls import Control, Marking
from regal_backend.studio.label_config import LabelConfig
from regal_core.assess.evidence import rule_evidence
from regal_core.claims import label_names
from regal_core.corpus.annotations import OUR_RESULT_ID, Json
from regal_core.corpus.result_items import Values, parse_values
from regal_core.documents import Documents
from regal_core.kinds.protocol import Prediction
from regal_core.labels import find_label
from regal_core.rules.rule import Rule


def studio_results(
    config: LabelConfig,
    predictions: Sequence[Prediction],
    documents: Documents,
    rules: Sequence[Rule],
    project_id: int,
) -> list[str | None]:
    """Each as JSON. Their ids mark them as ours, whatever their version is called."""
    mark, evidence = f"{OUR_RESULT_ID}{project_id}", config.evidence
    said = [by_control(config, item.result) for item in predictions]
    texts = {
        control.name: documents.of_field(config.own_text(control)).corpus.texts
        for control in (*config.controls, evidence)
        if control
    }
    highlights = _highlights(config, evidence, said, documents, rules) if evidence else {}

    def shaped(row: int) -> str | None:
        visible = select_visible(config, said[row])
        results: list[Json] = []
        for number, control in enumerate(config.controls):
            if control.name in visible:
                own_mark = f"{mark}-{number}" if number else mark
                results += control.results(
                    visible[control.name], texts[control.name][row], own_mark
                )
        if evidence and row in highlights:
            results += evidence.results(
                highlights[row], texts[evidence.name][row], f"{mark}-evidence"
            )
        return json.dumps(results) if said[row] else None

    # Most documents of a classification project have one of a few results.
    known: dict[str, str | None] = {}
    found = []
    for row, own in enumerate(said):
        if config.markings or row in highlights:
            found.append(shaped(row))
        else:
            found.append(known.get(key := repr(own)) or known.setdefault(key, shaped(row)))
    return found


def by_control(config: LabelConfig, result: Any) -> dict[str, Any]:
    if result is None:
        return {}
    return result if len(config.controls) > 1 else {config.controls[0].name: result}


def select_visible(config: LabelConfig, results: dict[str, Any]) -> dict[str, Any]:
    """Return the `results`, by control name, of the controls that the editor would show."""
    if not any(control.conditions for control in config.controls):
        return results
    controls = [control for control in config.controls if control.name in results]
    values = {
        control.name: parse_values(control.results(results[control.name], "", "")).get(
            control.name, []
        )
        for control in controls
    }
    learned_names = {control.name for control in config.controls}

    def is_visible(control: Control, selected: Values) -> bool:
        # What annotators will choose in a control that is not learned is unknown.
        return all(
            condition.is_met(selected)
            for condition in control.conditions
            if any(name in learned_names for name, _ in condition.triggers)
        )

    # A hidden control selects nothing, and a control may depend on a later one, so iterate.
    visible = [control for control in controls if not control.conditions]
    for _ in controls:
        selected = {control.name: values[control.name] for control in visible}
        visible = [control for control in controls if is_visible(control, selected)]
    return {control.name: results[control.name] for control in visible}


def still_valid(config: LabelConfig, results: list[Json]) -> list[Json]:
    """Less those that an edit to the config has made meaningless, until the next round."""
    controls = {control.name: control for control in (*config.controls, config.evidence) if control}
    controls |= {item.per_region: item for item in config.markings if item.per_region}

    def is_valid(result: Json) -> bool:
        control = controls.get(result["from_name"])
        given = parse_values([result]).get(result["from_name"], [])
        if control is None or control.to_name != result["to_name"]:
            return False
        return label_names(given) <= control.by_stored.keys()

    return [*filter(is_valid, results)]


def _highlights(
    config: LabelConfig,
    evidence: Marking,
    said: Sequence[dict[str, Any]],
    documents: Documents,
    rules: Sequence[Rule],
) -> dict[int, list[Json]]:
    """A label that the control lacks shows under its only one, if it has but one."""
    choosing = {control.name for control in config.controls} - {c.name for c in config.markings}
    given = [{n for name in choosing & own.keys() for n in label_names(own[name])} for own in said]
    lone = evidence.labels[0] if len(evidence.labels) == 1 else None
    shown = dict.fromkeys(config.labels, lone)
    shown |= {find_label(name, config.labels) or name: name for name in evidence.labels}
    matcher = documents.of_field(config.own_text(evidence)).matcher
    found = rule_evidence(matcher, [rule for rule in rules if shown.get(rule.label)], given)
    return {row: [s | {"label": shown[s["label"]]} for s in spans] for row, spans in found.items()}
