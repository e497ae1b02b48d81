import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regal_core.corpus.readers import read_table
from regal_core.corpus.table import Table
from regal_core.corpus.writers import write_results
from regal_core.errors import DataError
from regal_core.inputs import read_inputs
from support import choice

TEXTS = ["Late, again", 'A "bill"; paid', "NA"]
CLEAN = 'text,label\n"Late, again",Delivery\n"A ""bill""; paid",\nNA,01\n'


def saved(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("text,label", " Text , LABEL "),
        "Tickets of March\n\n" + CLEAN + "\n,\n",
        "Tickets of March,\n,\n" + CLEAN,
        CLEAN.replace("Delivery", " Delivery "),
        'text;label\nLate, again;Delivery\n"A ""bill""; paid";\nNA;01\n',
        'text\tlabel\nLate, again\tDelivery\nA "bill"; paid\t\nNA\t01\n',
    ],
)
def test_a_csv_file_as_people_save_it(tmp_path, content):
    inputs = read_inputs(saved(tmp_path, "data.csv", content))
    assert inputs.corpus.texts == TEXTS
    assert inputs.supervision.annotations == {0: "Delivery", 2: "01"}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "text,label\nLate, again,Delivery\n", "row 2 has more fields"),
        ("a.csv", 'text,label\n"open,Delivery\n', "quoted field"),
        ("a.csv", "text,text\na,b\n", '2 columns named "text"'),
        ("a.csv", "x,y\n1,2\n", "--text-column"),
        ("a.csv", "", "no rows"),
        ("a.csv", "text\ncafé".encode("cp1252"), "not UTF-8"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "a.jsonl:2:"),
        ("a.json", '{"text": "a"}', "must hold a list"),
        ("a.json", "[" * 100_000, "Cannot read"),
        ("a.xlsx", "not a workbook", "Cannot read"),
        ("a.parquet", "not a table", "Cannot read"),
        ("a.csv.gz", "not gzipped", "Cannot read"),
        ("a.pdf", "text", "unknown format"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(DataError, match=cause):
        read_table(saved(tmp_path, name, content)).texts()


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.jsonl.gz", "o.json", "o.parquet", "o.xlsx"])
def test_our_own_results_are_not_read_back_as_annotations(tmp_path, name):
    table = Table("in", [{"text": text, "score": "7"} for text in TEXTS])
    results = {"label": ["A", "B", None], "score": [1, 0.5, None]}
    write_results(tmp_path / name, table, results | {"source": ["human", "model", "none"]})
    again = read_table(tmp_path / name)
    assert again.columns == ["text", "input_score", "label", "score", "source"]
    assert again.texts() == TEXTS
    assert again.get_human_cells("label") == {0: "A"}


@given(st.lists(st.text(st.sampled_from("ab =+-@'\",;\t\r\n1é")), min_size=1, max_size=5))
def test_any_texts_survive_a_csv_file(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    table = Table("in", [{"text": text} for text in texts])
    write_results(path, table, {"source": ["none"] * len(texts)})
    assert read_table(path).texts() == texts


def test_a_workbooks_table_is_found_behind_a_cover_sheet_and_two_are_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    book.active.append(["Exported in March"])
    for row in (["Text"], ["Late again"]):
        (book["March"] if "March" in book else book.create_sheet("March")).append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").texts() == ["Late again"]
    book.copy_worksheet(book["March"]).title = "April"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(DataError, match="March, April"):
        read_table(tmp_path / "a.xlsx")


def test_a_text_never_becomes_a_formula(tmp_path):
    table = Table("in", [{"text": "=1+1"}])
    write_results(tmp_path / "o.csv", table, {})
    write_results(tmp_path / "o.xlsx", table, {})
    assert (tmp_path / "o.csv").read_text().splitlines()[1] == "'=1+1"
    assert openpyxl.load_workbook(tmp_path / "o.xlsx").active["A2"].data_type == "s"


def test_only_what_people_chose_is_read_from_a_label_studio_export(tmp_path):
    annotations = [
        {"result": [choice("topic", "A")]},
        {"result": [choice("topic", "B")], "was_cancelled": True},
        {"result": [choice("topic", "B", origin=None)], "parent_prediction": 4},
        {"result": [choice("topic", "B", origin="prediction")], "parent_prediction": 5},
    ]
    tasks = [{"id": 1, "data": {"text": "x"}, "annotations": [item]} for item in annotations]
    inputs = read_inputs(saved(tmp_path, "export.json", json.dumps(tasks)))
    assert inputs.supervision.annotations == {0: "A", 3: "B"}


def test_one_label_in_several_spellings_is_one_label(tmp_path):
    data = saved(tmp_path, "a.csv", "text,label\na,Spam\nb,SPAM.\nc,Spam\nd,Ham\n")
    found = read_inputs(data, [saved(tmp_path, "a.rules", "win => spam")]).supervision
    assert found.labels == ["Ham", "Spam"]
    assert (found.rules[0].label, found.annotations[1]) == ("Spam", "Spam")


def test_a_fenced_table_with_labels_that_look_like_missing_values(tmp_path):
    (path := tmp_path / "a.csv").write_text("```csv\ntext,label\na,NA\nb,None\nc,01\nd,\n```\n")
    inputs = read_inputs(path)
    assert inputs.corpus.texts == ["a", "b", "c", "d"]
    assert inputs.supervision.annotations == {0: "NA", 1: "None", 2: "01"}


def test_a_label_named_by_the_end_of_its_path_counts_once_towards_the_limit(tmp_path):
    rows = "".join(f"x,Group > Topic {index}\n" for index in range(1000))
    data = saved(tmp_path, "a.csv", f"text,label\n{rows}")
    inputs = read_inputs(data, [saved(tmp_path, "a.rules", "x => topic 7")])
    assert len(inputs.supervision.labels) == 1000
    with pytest.raises(DataError, match="1,001 labels"):
        read_inputs(data, [saved(tmp_path, "a.rules", "x => another")])
