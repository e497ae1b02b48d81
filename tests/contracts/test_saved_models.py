"""Every kind of model that the first release saved still loads, and predicts what it did."""

import json

import pytest

from format_1 import FIXTURES
from regal_core import load_model

MODEL_NAMES = [
    "answers",
    "answers-exported",
    "aspects",
    "classification",
    "classification-paper",
    "multilabel",
    "several",
    "spans",
]
# The encoder's arithmetic differs between processors, which can tip a close decision.
SCORE_TOLERANCE = 0.08


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_released_model_predicts_the_recorded_results(name, monkeypatch):
    monkeypatch.chdir(FIXTURES)
    directory = FIXTURES / "models" / name
    expected = json.loads((directory / "predictions.json").read_bytes())

    predictions = load_model(directory).predict([row["input"] for row in expected])

    expected_scores = [row["score"] for row in expected]
    assert [item.score for item in predictions] == pytest.approx(
        expected_scores, abs=SCORE_TOLERANCE
    )
    differing_rows = [
        row
        for row, prediction in zip(expected, predictions, strict=True)
        if (prediction.result, prediction.source) != (row["result"], row["source"])
    ]
    assert len(differing_rows) <= 1
    assert all(row["score"] < 0.5 + SCORE_TOLERANCE for row in differing_rows)
