import json
import re
import shutil
import subprocess
import sys

import pytest

from regal_core.corpus.readers import read_table
from support import SEEDS_FILE, TEXTS, TICKETS_FILE, TOPICS, accuracy, regal


def test_label_then_predict(tmp_path):
    labelled, predicted, model = tmp_path / "a.jsonl", tmp_path / "b.csv", tmp_path / "model"
    regal("label", TICKETS_FILE, "--rules", SEEDS_FILE, "--save-model", model, "--output", labelled)
    rows = read_table(labelled).records
    assert [(row["text"], row["topic"]) for row in rows] == list(zip(TEXTS, TOPICS, strict=True))
    assert accuracy([row["label"] for row in rows]) > 0.8
    assert {row["source"] for row in rows} == {"rules", "model"}

    new = tmp_path / "new.csv"
    new.write_text("text,label\nThe van never came to my house,Billing\n ,Billing\n")
    assert regal("predict", model, new, "--output", predicted).returncode == 0
    assert [
        (row["input_label"], row["label"], row["source"]) for row in read_table(predicted).records
    ] == [
        ("Billing", "Delivery", "model"),
        ("Billing", "", "none"),
    ]


def test_rules_only_leaves_ties_and_unmatched_rows_open(tmp_path):
    data, output = tmp_path / "a.txt", tmp_path / "a.json"
    data.write_text("my invoice\nan invoice for a parcel\nhello\nmy parcel\n")
    done = regal("label", data, "--rules", SEEDS_FILE, "--rules-only", "--output", output)
    found = [(row["label"], row["source"]) for row in json.loads(output.read_text())]
    assert found == [("Billing", "rules"), (None, "none"), (None, "none"), ("Delivery", "rules")]
    assert "Rules that match no document (10)" in done.stderr


def test_suggest_prints_json_alone():
    found = json.loads(
        regal("suggest", TICKETS_FILE, "--rules", SEEDS_FILE, "-n", 7, "--json").stdout
    )
    assert len(found) == 7
    for item in found:
        assert set(item) == {"query", "label", "precision", "rows"}
        word = re.findall(r"\w+", item["query"])[0]
        assert all(word in TEXTS[row].lower() for row in item["rows"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["label", "missing.csv", "-o", "o.csv"], "Cannot read missing.csv"),
        (["label", TICKETS_FILE, "-o", "o.csv"], "There are no labels"),
        (["label", TICKETS_FILE, "-o", "o.doc"], "unknown format"),
        (["suggest", TICKETS_FILE, "--rules", SEEDS_FILE, "--labels", "A,B"], "tickets.rules:2:"),
        (["predict", "nowhere", TICKETS_FILE, "-o", "o.csv"], "does not hold a whole model"),
        (["simulate", "nowhere"], "has no training file"),
        (["serve", "--host", "0.0.0.0"], "needs a password"),
        (["connect", "--project", "1"], "LABEL_STUDIO_API_KEY is not set"),
        (["train", "--project", "1"], "Cannot reach Redis"),
    ],
)
def test_bad_input_exits_2_with_one_message(arguments, cause):
    done = regal(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    [message] = done.stderr.splitlines()
    assert cause in message


def test_a_malformed_token_is_not_repeated():
    done = regal("status", variables={"LABEL_STUDIO_API_KEY": "Token s3cret"})
    assert "LABEL_STUDIO_API_KEY" in done.stderr
    assert "s3cret" not in done.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, regal_backend.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numpy", "flask", "pydantic"} & set(loaded)


def test_simulate_reports_a_curve_and_the_rule_table(tmp_path):
    shutil.copy(TICKETS_FILE, tmp_path / "train.jsonl")
    shutil.copy(SEEDS_FILE, tmp_path / "seeds.rules")
    plan = ["--decisions", 10, "--annotations", 20, "--batch", 15, "--interleave"]
    found = json.loads(
        regal("simulate", tmp_path, *plan, "--label-column", "topic", "--json").stdout
    )
    assert [(p["decisions"], p["annotations"]) for p in found["curve"]] == [
        (0, 0),
        (5, 10),
        (10, 20),
    ]
    assert found["scored_on"] == "held-out training"
    assert found["accuracy"] > 0.8
    assert found["rules"] == 12 + round(10 * found["accepted"])
    assert found["coverage"] > found["curve"][0]["coverage"]


def test_a_saved_model_does_not_silently_ask_another_question(tmp_path):
    plain, asked, output = (tmp_path / name for name in ("plain.txt", "asked.csv", "out.jsonl"))
    plain.write_text("The cleaners come on Monday.")
    asked.write_text("text,question\nThe cleaners come on Monday.,Who comes?")
    fixed = ["--task", "answers", "--question", "When?", "--save-model", tmp_path / "model"]
    assert regal("label", plain, *fixed, "-o", output).returncode == 0
    predict = ["predict", tmp_path / "model", asked, "-o", output]
    assert "questions of its own" in regal(*predict).stderr
    regal(*predict, "--question-column", "question")
    assert json.loads(output.read_text())["answers"] == [{"start": 0, "end": 12}]
