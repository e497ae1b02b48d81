"""Which label is the catch-all, and which documents it gets."""

import pytest

from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.kinds import find_kind
from regal_core.kinds.protocol import Saved, Supervision
from regal_core.kinds.several import Part, Several
from regal_core.learn.catch_all_names import find_catch_alls
from regal_core.round import run_round
from regal_core.rules.rules_file import parse_rules
from support import LABELS, accuracy

REVIEWS = [
    "The battery is great and lasts two days.",
    "Battery drains by noon, awful.",
    "The camera is great in low light.",
    "Camera is blurry, awful.",
    "It arrived on Tuesday in a brown box.",
    "I bought this for my sister.",
    "Great battery life on long trips.",
    "The battery drains while idle.",
    "Great camera for the price.",
    "Photos from the camera are blurry.",
    "The charger was in the box.",
    "Paid by card at the shop.",
]
ASPECT_RULES = """
battery AND great => battery > positive
battery AND drains => battery > negative
camera AND great => camera > positive
camera AND blurry => camera > negative
"""


@pytest.mark.parametrize(
    "name",
    [
        *["Other", "NOT_MENTIONED", "not-applicable", "N/A", "n.a.", "No opinion", "(none)"],
        *["None of the above", "Other (please specify)", "Other / unknown", "Other or N/A"],
        *["Nicht erwähnt", "sans opinion", "No aplica", "Другое", "未提及", "該当なし", "Diğer"],
    ],
)
def test_catch_all_name_is_recognised(name):
    assert find_catch_alls(["Billing", name]) == [1]
    assert find_catch_alls(["topic > Billing", f"topic > {name}"]) == [1]


@pytest.mark.parametrize(
    "name",
    ["Not delivered", "No", "Other fees", "Sci/Tech", "Billing/Other", "Billing > Other", "?", "/"],
)
def test_real_class_name_is_not_a_catch_all(name):
    assert find_catch_alls(["Delivery", name]) == []


@pytest.mark.parametrize(
    ("choice", "is_preselected"),
    [("not mentioned", True), ("not mentioned", False), ("skip", True)],
)
def test_absent_aspect_gets_the_catch_all(encodings, choice, is_preselected):
    texts = [text for review in REVIEWS for text in (review, f"{review[:-1]}, I must say.")]
    parts = [
        Part(name, find_kind("classification"), [f"{name} > {value}" for value in values])
        for name in ("battery", "camera")
        for values in [(choice, "positive", "negative")]
    ]
    supervision = Supervision(
        [label for part in parts for label in part.labels],
        parse_rules(ASPECT_RULES),
        default_labels=[part.labels[0] for part in parts if is_preselected],
    )
    outcome = run_round(Documents(Corpus(texts), encodings), supervision, kind=Several(parts))
    for text, prediction in zip(texts, outcome.predictions, strict=True):
        polarity = "positive" if "great" in text.lower() else "negative"
        assert prediction.result == {
            part.name: f"{part.name} > {polarity if part.name in text.lower() else choice}"
            for part in parts
        }


@pytest.mark.parametrize("has_rules", [True, False])
def test_preselected_real_class_is_learned_like_the_others(tickets, seeds, has_rules):
    rules = seeds if has_rules else []
    expected = run_round(tickets, Supervision(LABELS, rules)).predictions
    outcome = run_round(tickets, Supervision(LABELS, rules, default_labels=["Product"]))
    assert [item.result for item in outcome.predictions] == [item.result for item in expected]


def test_preselected_real_class_without_rules_keeps_its_rows(tickets, seeds):
    rules = [rule for rule in seeds if rule.label != "Product"]
    outcome = run_round(tickets, Supervision(LABELS, rules, default_labels=["Product"]))
    assert accuracy([prediction.result for prediction in outcome.predictions]) > 0.88


@pytest.mark.parametrize(("name", "format_1_index"), [("No opinion", None), ("Other", 4)])
def test_multilabel_model_keeps_the_catch_all_that_it_was_saved_with(
    tickets, seeds, name, format_1_index
):
    kind = find_kind("multilabel")
    model = run_round(tickets, Supervision([*LABELS, name], seeds), kind=kind).model
    values, arrays = model.state()
    assert kind.restore(Saved(values, arrays, model.rules)).catch_all_index == 4
    del values["catch_all_index"]
    assert kind.restore(Saved(values, arrays, model.rules)).catch_all_index == format_1_index
