import json

import numpy as np
import pytest

from regal_core.denoise.annotators import find_consensus
from regal_core.inputs import read_inputs
from regal_core.kinds.protocol import Supervision
from regal_core.round import apply_rules
from support import LABELS, TOPICS, accuracy, choice, highlight


def answers(reliability, seed):
    random = np.random.default_rng(seed)
    wrong = [random.choice([other for other in LABELS if other != own]) for own in TOPICS]
    return [str(own) for own in np.where(random.random(len(TOPICS)) < reliability, TOPICS, wrong)]


def opinions_of(**reliabilities):
    said = {who: answers(share, seed) for seed, (who, share) in enumerate(reliabilities.items())}
    return {row: {who: own[row] for who, own in said.items()} for row in range(len(TOPICS))}


def test_planted_reliabilities_are_recovered_and_beat_the_majority():
    planted = {"a": 0.95, "b": 0.6, "c": 0.5}
    found = find_consensus(opinions_of(**planted), {}, len(LABELS))
    assert found.reliability == pytest.approx(planted, abs=0.06)
    assert accuracy([found.results[row] for row in range(len(TOPICS))]) > 0.9


def test_between_two_people_the_rules_tell_who_is_careless(tickets, seeds):
    opinions = opinions_of(careful=0.97, careless=0.6)
    latest = {row: said["careless"] for row, said in opinions.items()}
    found = apply_rules(tickets, Supervision(LABELS, seeds, latest, opinions=opinions))
    assert accuracy([item.result for item in found]) > 0.93


def test_with_nothing_to_choose_by_the_latest_answer_counts_and_never_the_rules():
    assert find_consensus({0: {"a": ["x"], "b": []}}, {0: ["y"]}, 2).results == {0: []}


@pytest.mark.parametrize(
    ("kind", "result", "expected"),
    [
        ("classification", [choice("c", "A")], "A"),
        (
            "multilabel",
            [choice("c", "A, or so") | {"value": {"choices": ["A, or so", "B"]}}],
            ["A, or so", "B"],
        ),
        ("multilabel", [choice("c", "") | {"value": {"taxonomy": [["A", "B"]]}}], ["A > B"]),
        (
            "spans",
            [highlight("c", 0, 4, "A"), highlight("regal_rule", 0, 2, "B")],
            [{"start": 0, "end": 4, "label": "A"}],
        ),
        ("answers", [highlight("c", 0, 4, "Answer")], [{"start": 0, "end": 4}]),
    ],
)
def test_an_export_gives_each_annotators_answer(kind, result, expected, tmp_path):
    said = [{"result": result, "completed_by": 1}, {"result": result, "completed_by": {"id": 2}}]
    tasks = [{"data": {"text": "Some text"}, "annotations": said}, {"data": {"text": "More"}}]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    found = read_inputs(tmp_path / "export.json", kind=kind).supervision
    assert (found.annotations, found.opinions) == (
        {0: expected},
        {0: {"1": expected, "2": expected}},
    )


@pytest.mark.parametrize("cell", ['["A", "b"]', "['A', 'B']", "A, B", "a;B", "A | B |"])
def test_several_labels_in_a_cell(cell, tmp_path):
    quoted = cell.replace('"', '""')
    (tmp_path / "data.csv").write_text(f'text,labels\none,"{quoted}"\ntwo,[]\nthree,\n')
    found = read_inputs(tmp_path / "data.csv", kind="multilabel", labels=["A", "B"])
    assert found.supervision.annotations == {0: ["A", "B"], 1: []}
