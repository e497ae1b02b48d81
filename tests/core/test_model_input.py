"""What a model and the estimator accept as documents."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from format_1 import FIXTURES
from regal_core import RegalClassifier, load_model
from regal_core.assess.explanation import explain_input
from regal_core.corpus.input_schema import InputSchema
from regal_core.corpus.rows import build_corpus, read_rows
from regal_core.corpus.table import Table
from regal_core.corpus.task_fields import TextField
from regal_core.errors import DataError
from regal_core.model_input import read_table_corpus, read_text_corpus
from regal_core.saved_model import save_model
from support import SEEDS_FILE, TEXTS, regal

MODELS = FIXTURES / "models"
PAIR = ["The parcel is late", "Refund the invoice"]
FRAME = pd.DataFrame({"id": [7, 8], "text": PAIR}, index=[5, 3])
CONTAINERS = {
    "generator": (text for text in PAIR),
    "dicts": [{"text": text} for text in PAIR],
    "frame": FRAME,
    "text_column": FRAME[["text"]],
    "only_column": pd.DataFrame({"review": PAIR}),
    "unnamed_column": pd.DataFrame(PAIR),
    "series": FRAME["text"],
    "array": np.array(PAIR),
    "column_array": np.array(PAIR).reshape(-1, 1),
    "nested_list": [[text] for text in PAIR],
    "records": FRAME.to_records(),
    "dict_of_columns": {"id": [7, 8], "text": PAIR},
    "arrow_table": pa.table({"id": [7, 8], "text": PAIR}),
    "arrow_batch": pa.record_batch({"text": PAIR}),
    "arrow_column": pa.chunked_array([PAIR]),
}
SUBJECT, BODY = TextField("subject"), TextField("body")


@pytest.fixture(scope="module")
def several():
    return load_model(MODELS / "several")


def read_recorded_inputs(name):
    return [row["input"] for row in json.loads((MODELS / name / "predictions.json").read_bytes())]


@pytest.mark.parametrize("documents", CONTAINERS.values(), ids=CONTAINERS)
def test_container_gives_one_text_for_each_row(documents):
    assert build_corpus(documents).texts == PAIR


@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        ("one", ["one"]),
        ({"text": "one", "tags": ["a", "b"]}, ["one"]),
        ([None, float("nan"), pd.NA, 404, np.int64(7)], ["", "", "", "404", "7"]),
        (pd.DataFrame({"text": pd.array(["one", None], "string")}), ["one", ""]),
        (pa.table({"text": ["one", None]}), ["one", ""]),
        (FRAME[:0], []),
    ],
)
def test_single_missing_and_numeric_values(documents, expected):
    assert build_corpus(documents).texts == expected


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        (None, "got NoneType"),
        (b"bytes", "got bytes"),
        ([b"bytes"], "document 0 has the type bytes"),
        (np.array([PAIR, PAIR]), "document 0 has the type ndarray"),
        (["one", ["two", "words"]], "document 1 has the type list"),
        (FRAME.rename(columns={"text": "body"}), r"keys \['id', 'body'\]"),
        (FRAME[["text", "text"]], 'more than one column "text"'),
        ({"id": [7], "text": PAIR}, "differ in length"),
    ],
)
def test_ambiguous_input_is_refused(documents, message):
    with pytest.raises(DataError, match=message):
        build_corpus(documents)


def test_saved_model_predicts_each_row_of_a_frame():
    model = load_model(MODELS / "classification")
    assert [item.result for item in model.predict(FRAME)] == ["Delivery", "Billing"]
    assert model.predict(FRAME[:0]) == []


def test_estimator_takes_frames(encodings):
    frame = pd.DataFrame({"text": TEXTS[:80], "label": None})
    classifier = RegalClassifier(SEEDS_FILE.read_text(), cache_dir=encodings)
    classifier.fit(frame[["text"]], frame[["label"]])
    assert len(classifier.transduction_) == 80
    assert classifier.predict(FRAME[["text"]]).tolist() == ["Delivery", "Billing"]
    assert classifier.predict([]).tolist() == []


def test_format_1_answers_model_takes_the_keys_of_a_task():
    model, [row, *_] = (
        load_model(MODELS / "answers-exported"),
        read_recorded_inputs("answers-exported"),
    )
    task = {"id": 1, "question": row["$question"], "context": row["text"]}
    assert model.predict([task, {"text": row["text"], "question": row["$question"]}]) == (
        model.predict([row, row])
    )
    explanation = explain_input(model, row["text"], {"question": row["$question"]})
    assert explanation.prediction.result == model.predict(row)[0].result
    dated = explain_input(model, "It opens on 3 May 2026.", {"question": "When does it open?"})
    assert [vote.prevailed for vote in dated.votes] == [True]
    corpus = read_table_corpus(model, Table("tasks.csv", [task]))
    assert (corpus.texts, corpus.fields[0]["$question"]) == ([row["text"]], row["$question"])
    with pytest.raises(DataError, match='reads "question", which document 0 lacks'):
        model.predict([row["text"]])


def test_format_1_multi_control_model_takes_the_keys_of_a_task(several):
    rows = read_recorded_inputs("several")[:2]
    tasks = [{"subject": row["$subject"], "body": row["$body"]} for row in rows]
    assert several.predict(pd.DataFrame(tasks)) == several.predict(rows)
    assert read_table_corpus(several, Table("tasks.csv", tasks)).texts == [r["text"] for r in rows]
    corpus = read_text_corpus(several, tasks[0]["body"], {"subject": tasks[0]["subject"]})
    assert corpus.texts == [rows[0]["text"]]
    with pytest.raises(DataError, match='reads "body"'):
        several.predict([{"subject": "Ticket 1"}])
    with pytest.raises(DataError, match="does not record which fields"):
        several.predict([tasks[0] | {"author": "Ada"}])


def test_saved_text_fields_decide_the_text_and_its_order(several, tmp_path):
    save_model(replace(several, text_fields=[SUBJECT, BODY]), tmp_path)
    model, row = load_model(tmp_path), read_recorded_inputs("several")[0]
    task = {"body": row["$body"], "author": "Ada", "subject": row["$subject"]}
    assert model.predict(task) == several.predict(row)
    assert model.tokenizer.version == 1
    table = Table("tasks.jsonl", [task, {"body": "No subject"}])
    assert read_table_corpus(model, table).texts == [row["text"], "No subject"]
    assert read_text_corpus(model, "No subject", {}).texts == ["No subject"]
    with pytest.raises(DataError, match='reads "subject", which document 1 lacks'):
        model.predict(table.records)


@pytest.mark.parametrize(
    ("fields", "row", "expected"),
    [
        ([TextField("page", is_html=True)], {"page": "<p>a</p><p>b</p>"}, "a b"),
        (
            [TextField("turns", paragraph_key="say")],
            {"turns": [{"say": "a"}, {"say": "b"}]},
            "a\nb",
        ),
        ([TextField("mail.body")], {"mail": {"body": "a"}}, "a"),
        ([TextField("text", is_html=True)], {"text": "<b>a</b>"}, "a"),
        ([SUBJECT, BODY], {"subject": None, "body": "b"}, "b"),
        ([SUBJECT, TextField("text")], {"text": "b", "subject": "a"}, "a\n\nb"),
        ([SUBJECT, TextField("text")], {"text": "whole"}, "whole"),
        ([SUBJECT, BODY], {"text": "whole"}, "whole"),
    ],
)
def test_text_is_built_as_on_the_server(fields, row, expected):
    assert InputSchema(fields).build_corpus(read_rows(row)).texts == [expected]


def test_url_is_never_read_as_the_text():
    with pytest.raises(DataError, match="is a URL"):
        InputSchema([TextField("body", is_url=True)]).build_corpus([{"body": "/data/upload/a.txt"}])


def test_predict_and_explain_commands_take_the_keys_of_a_task(several, tmp_path):
    task = {"subject": "Ticket 1", "body": "The parcel with my kettle is late"}
    (data_path := tmp_path / "tasks.jsonl").write_text(json.dumps(task))
    output_path, [expected] = tmp_path / "predictions.jsonl", several.predict(task)

    predicted = regal("predict", MODELS / "several", data_path, "--output", output_path)
    explained = regal("explain", MODELS / "several", task["body"], "--field", "subject=Ticket 1")

    assert predicted.returncode == 0, predicted.stderr
    row = json.loads(output_path.read_text())
    assert (row["results"], row["score"]) == (expected.result, expected.score)
    assert f"with a score of {expected.score:.0%}" in explained.stdout
    data_path.write_text(json.dumps({"subject": "Ticket 1"}))
    refused = regal("predict", MODELS / "several", data_path, "--output", output_path)
    assert refused.returncode == 2
    assert 'reads "body"' in refused.stderr
