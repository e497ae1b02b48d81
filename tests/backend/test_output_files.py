"""What the file commands write, and what they refuse to overwrite."""

import os
import shutil
import stat
from itertools import pairwise

import numpy as np
import pyarrow.parquet
import pytest
from spacy.tokens import DocBin
from spacy.vocab import Vocab

from regal_core.corpus.corpus import Corpus
from regal_core.corpus.readers import read_table
from regal_core.corpus.table import Table
from regal_core.corpus.writers import write_results
from regal_core.documents import Documents
from regal_core.exports import Export
from regal_core.kinds import find_kind
from regal_core.kinds.protocol import Prediction
from support import ROOT, regal

LABEL = "label", "data.csv", "--rules", "a.rules"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("text,label\nrefund please,A\nthe parcel is late,\nhi,\n")
    (tmp_path / "a.rules").write_text("refund => A\ndict:terms => B\n")
    (tmp_path / "terms.csv").write_text("term\nparcel\n")
    return tmp_path


def read_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def assert_refused(directory, cause, *arguments):
    before = read_files(directory)
    done = regal(*arguments)
    assert (done.returncode, read_files(directory)) == (2, before)
    assert cause in done.stderr


@pytest.mark.parametrize(
    "output",
    ["data.csv", "new/../data.csv", "link.csv", "hard.csv", "here/data.csv", "r.csv", "terms.csv"],
)
def test_an_output_that_is_an_input_is_refused(directory, output):
    (directory / "link.csv").symlink_to("data.csv")
    (directory / "hard.csv").hardlink_to("data.csv")
    (directory / "here").symlink_to(".")
    (directory / "r.csv").symlink_to("a.rules")
    assert_refused(directory, "would overwrite the input", *LABEL, "-o", output)


def test_a_models_files_are_neither_overwritten_nor_overwrite(directory):
    source = next((ROOT / "tests/fixtures/format_1").rglob("classification/model.json")).parent
    shutil.copytree(source, "model")
    for output in ("model/model.json", "data.csv"):
        assert_refused(directory, "the input", "predict", "model", "data.csv", "-o", output)
    assert_refused(directory, "the output", *LABEL, "--save-model", "m", "-o", "m/model.json")
    (directory / "model.json").write_text('[{"text": "a", "label": "A"}]')
    assert_refused(
        directory, "the input", "label", "model.json", "--save-model", ".", "-o", "o.csv"
    )


def test_an_unwritable_path_is_refused_before_any_input_is_read(directory, model_dir):
    (directory / "taken.csv").mkdir()
    os.mkfifo("pipe.csv")
    for cause, arguments in [
        ("data.csv is not a directory", ["-o", "data.csv/new/o.csv"]),
        ("it is a directory", ["-o", "taken.csv"]),
        ("not a regular file", ["-o", "pipe.csv"]),
        ("too long", ["-o", "x" * 300 + ".csv"]),
        ("data.csv is not a directory", ["-o", "o.csv", "--save-model", "data.csv"]),
        ("the backend's own data", ["-o", model_dir / "projects/1/texts.parquet"]),
    ]:
        assert_refused(directory, cause, "label", "missing.csv", *arguments)
    export_rules = "rules", "export", "--project", "1", "-o"
    assert_refused(directory, "is not a directory", *export_rules, "data.csv/a.rules")
    assert_refused(directory, "the backend's own data", *export_rules, model_dir / "keep/a.json")


def test_a_text_that_a_workbook_cannot_hold_is_refused_before_training(directory):
    (directory / "data.csv").write_text("text\n" + "word " * 7000)
    assert_refused(directory, '"text" in row 1', *LABEL, "-o", "o.xlsx")


def test_a_replaced_output_keeps_its_mode(directory):
    (output := directory / "o.csv").touch(0o600)
    assert regal(*LABEL, "--rules-only", "-o", output).returncode == 0
    assert stat.S_IMODE(output.stat().st_mode) == 0o600


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "xlsx"])
def test_labelling_our_output_again_gives_the_same_rows(extension):
    names = ["data.csv", f"first.{extension}", f"second.{extension}"]
    for data, output in pairwise(names):
        done = regal("label", data, "--rules", "a.rules", "--rules-only", "-o", output)
        assert done.returncode == 0, done.stderr
    first, second = map(read_table, names[1:])
    assert second.columns == ["text", "input_label", "label", "score", "source"]
    assert second.records == first.records
    assert [record["source"] for record in second.records] == ["human", "rules", "none"]


def test_a_prediction_does_not_erase_a_previous_human_answer(directory):
    table = Table("in", [{"text": "a", "label": "A", "score": 1, "source": "human"}])
    results = {"label": ["B"], "score": [0.6], "source": ["model"]}
    write_results(directory / "o.jsonl", table, results)
    [record] = read_table("o.jsonl").records
    assert (record["input_label"], record["input_source"], record["label"]) == ("A", "human", "B")


def test_parquet_holds_a_column_of_mixed_types_as_text(directory):
    cells = ["A", {"choices": ["A"]}, 3, None]
    write_results(directory / "o.parquet", Table("in", [{"x": cell} for cell in cells]), {})
    column = pyarrow.parquet.read_table("o.parquet")["x"].to_pylist()
    assert column == ["A", '{"choices": ["A"]}', "3", None]


@pytest.mark.parametrize(("kind", "expected"), [("multilabel", []), ("classification", [1])])
def test_a_vote_against_one_label_is_for_the_other_only_if_they_exclude(directory, kind, expected):
    (directory / "a.rules").write_text("parcel => NOT A\nrefund => B\n")
    assert regal(*LABEL, "--task", kind, "--rules-only", "-o", "o.npz").returncode == 0
    votes = np.load("o.npz")["L"][1]
    assert votes[votes >= 0].tolist() == expected


def test_a_model_of_one_label_exports_no_empty_label(directory):
    documents = Documents(Corpus(["a"]), directory)
    predictions = [Prediction("A", 0.9, "model")]
    kind = find_kind("classification")
    export = Export(Table("in", [{}]), documents, kind, predictions, ["A", ""], [])
    export.write(directory / "o.spacy")
    export.write(directory / "o.npz")
    assert [doc.cats for doc in DocBin().from_disk("o.spacy").get_docs(Vocab())] == [{"A": 1.0}]
    assert np.load("o.npz")["labels"].tolist() == ["A"]
