"""From annotations to supervision and from predictions to results, for each shape of config."""

import json

import pytest

from regal_backend.demo.project import template
from regal_backend.resources import LABEL_CONFIGS
from regal_backend.studio.label_config import parse_config
from regal_backend.studio.opinions import read_task_annotations
from regal_backend.studio.results import still_valid, studio_results
from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.kinds.protocol import Prediction
from regal_core.rules.rules_file import parse_rules
from support import choice, highlight

TEXT = "👍🏽\r\nThe parcel was late, and the invoice wrong"
TICKET = parse_config(template("classification", ["Billing", "Delivery"]))
CHAINED = parse_config(
    """<View><Text name="text" value="$text"/>
    <Choices name="topic" toName="text"><Choice value="Fault"/><Choice value="Praise"/></Choices>
    <Choices name="parts" toName="text" choice="multiple" visibleWhen="choice-selected"
      whenTagName="topic" whenChoiceValue="Fault">
      <Choice value="Fan"/><Choice value="Lid"/></Choices>
    <Labels name="who" toName="text"><Label value="Courier"/></Labels></View>"""
)


def shown(config, result, rules=""):
    predictions, documents = [Prediction(result, 0.9, "model")], Documents(Corpus([TEXT]), "unused")
    [found] = studio_results(config, predictions, documents, parse_rules(rules), 7)
    return json.loads(found)


def annotation(results, day=1, **fields):
    return {"result": results, "updated_at": f"2027-01-{day:02}T10:00:00Z", **fields}


def read_task(config, *annotations):
    return read_task_annotations({"annotations": annotations}, config, {"$text": TEXT}, str)


def opinions(config, *annotations):
    return read_task(config, *annotations).opinions


def confirmed(results):
    return annotation([item | {"origin": "prediction"} for item in results], parent_prediction=1)


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("multilabel", ["Price", "Speed"]),
        ("taxonomy", ["Fault > Crash", "Opinion"]),
        ("spans", [{"start": 8, "end": 14, "label": "Tool"}]),
        (
            "aspects",
            [
                {"start": 8, "end": 14, "label": "Aspect > negative"},
                {"start": 33, "end": 40, "label": "Aspect"},
            ],
        ),
    ],
)
def test_a_confirmed_prediction_reads_back_as_itself(name, result):
    config = parse_config((LABEL_CONFIGS / f"{name}.xml").read_text())
    [opinion] = opinions(config, confirmed(shown(config, result)))
    assert list(opinion.results.values()) == [result]


def test_evidence_is_for_the_predicted_label_and_is_never_learned():
    results = shown(
        TICKET, "Delivery", 'parcel => Delivery\n"parcel was" => Delivery\ninvoice => Billing'
    )
    assert [(r["value"].get("text"), r["from_name"]) for r in results[1:]] == [
        ("parcel was", "regal_rule")
    ]
    results[1] |= {"value": results[1]["value"] | {"end": 23}}
    task = read_task(TICKET, confirmed(results))
    assert (task.opinions[0].results, task.rules) == ({"label": "Delivery"}, [])


def test_a_highlight_becomes_a_rule_of_whole_words_by_its_author():
    dragged = highlight("regal_rule", 16, 24, "Delivery")
    task = read_task(TICKET, annotation([choice("label", "Billing"), dragged], completed_by=4))
    assert [(str(rule), rule.stamp.author) for rule in task.rules] == [
        ('"was late" => Delivery', "4")
    ]


def test_a_hidden_control_is_neither_predicted_nor_learned():
    def names(topic):
        return [item["from_name"] for item in shown(CHAINED, {"topic": topic, "parts": ["Fan"]})]

    assert (names("Fault"), names("Praise")) == (["topic", "parts"], ["topic"])
    fault, praise = (
        opinions(CHAINED, annotation([choice("topic", t)]))[0] for t in ("Fault", "Praise")
    )
    assert (fault.results["parts"], "parts" in praise.results) == ([], False)


def test_results_for_labels_that_left_the_config_are_dropped():
    spans = [{"start": 8, "end": 14, "label": "A"}, {"start": 15, "end": 18, "label": "B"}]
    results = shown(parse_config(template("spans", ["A", "B"])), spans)
    assert still_valid(parse_config(template("spans", ["B", "C"])), results) == results[1:]
