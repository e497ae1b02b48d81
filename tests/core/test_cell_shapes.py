"""Labels, spans and texts as other tools write them, and as REGAL wrote them before."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regal_core.corpus.span_alignment import align_spans
from regal_core.errors import DataError
from regal_core.inputs import read_inputs
from regal_core.labels import LabelIndex, label_key

TEXT = "We met in Lisbon today"


def write_jsonl(directory, *items):
    (path := directory / "a.jsonl").write_text("".join(f"{json.dumps(i)}\n" for i in items))
    return path


def write_csv(directory, *rows):
    with (path := directory / "a.csv").open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.mark.parametrize("write", [write_jsonl, write_csv])
@pytest.mark.parametrize(
    "fields",
    [
        {"label": [[10, 16, "LOC"]]},
        {"entities": [(10, 16, "LOC")]},
        {"annotations": {"entities": [[10, 16, "LOC"]]}},
        {"entities": [{"id": 3, "start_offset": 10, "end_offset": 16, "label": "LOC"}]},
        {"entities": [{"entity_group": "LOC", "word": "lisbon", "start": 10, "end": 16}]},
        {"label": [{"start": 10, "end": 16, "text": "Lisbon", "labels": ["LOC"]}]},
        {"spans": [{"start": 10.0, "end": "16", "type": "LOC"}]},
        {"spans": {"start": [10], "end": [16], "label": ["LOC"]}},
        {"spans": [{"start": 10, "end": 16, "token_start": 3, "label": "LOC"}], "answer": "accept"},
    ],
    ids=str,
)
def test_other_tools_span_shapes_are_read(tmp_path, write, fields):
    found = read_inputs(write(tmp_path, {"text": TEXT, **fields}), kind="spans").supervision
    assert found.annotations == {0: [{"start": 10, "end": 16, "label": "LOC"}]}


def test_spacy_training_pairs_and_squad_answers_are_read(tmp_path):
    pairs = write_jsonl(tmp_path, [TEXT, {"entities": [[10, 16, "LOC"]]}], ["No", {"entities": []}])
    found = read_inputs(pairs, kind="spans").supervision
    assert found.annotations == {0: [{"start": 10, "end": 16, "label": "LOC"}], 1: []}
    row = {"text": TEXT, "answers": {"text": ["Lisbon"], "answer_start": [10]}}
    found = read_inputs(write_jsonl(tmp_path, row), kind="answers").supervision
    assert found.annotations == {0: [{"start": 10, "end": 16}]}


def test_only_the_rows_accepted_in_prodigy_are_annotations(tmp_path):
    rows = [{"text": TEXT, "label": "A", "answer": a} for a in ("reject", "accept", "ignore")]
    assert read_inputs(write_jsonl(tmp_path, *rows)).supervision.annotations == {1: "A"}


def test_a_column_with_the_true_spans_of_every_row_needs_the_option(tmp_path):
    row = {"text": TEXT, "entities": [{"start": 10, "end": 16, "label": "LOC"}]}
    inputs = read_inputs(write_jsonl(tmp_path, row), kind="spans", labels=["LOC"])
    assert inputs.supervision.annotations == {}
    assert "--label-column entities" in inputs.remarks[0]
    inputs = read_inputs(write_jsonl(tmp_path, row, {"text": TEXT}), kind="spans")
    assert list(inputs.supervision.annotations) == [0]


@pytest.mark.parametrize("kind", ["classification", "multilabel"])
@pytest.mark.parametrize(
    "cell", ['{"a": 1}', "{'a': 1}", '{"choices": ["A", "B', '[{"rating": 4}]', '[[0, 2, "A"]]']
)
def test_json_never_becomes_a_label(tmp_path, kind, cell):
    with pytest.raises(DataError, match="row 1"):
        read_inputs(write_csv(tmp_path, {"text": TEXT, "x": cell}), kind=kind, label_column="x")


@pytest.mark.parametrize("cell", ['["[old] A"]', '{"choices": ["[old] A"]}', "[old] A"])
def test_one_label_is_read_from_json(tmp_path, cell):
    found = read_inputs(write_csv(tmp_path, {"text": TEXT, "label": cell})).supervision
    assert found.annotations == {0: "[old] A"}


@pytest.mark.parametrize("write", [write_jsonl, write_csv])
@pytest.mark.parametrize(
    "cell",
    [
        "/data/upload/20/27797de8-t0.txt",
        "/data/local-files/?d=notes/a",
        "s3://bucket/a b.txt",
        "https://example.com/a",
        "C:\\notes\\a.txt",
        [{"author": "Ana", "text": "Hello"}],
        {"text": "Hello"},
    ],
    ids=str,
)
def test_a_location_or_json_never_becomes_a_text(tmp_path, write, cell):
    with pytest.raises(DataError, match="in place of a text"):
        read_inputs(write(tmp_path, {"text": cell, "label": "A"}))


def test_urls_are_texts_among_other_texts_or_in_a_named_column(tmp_path):
    rows = [{"text": text, "label": "A"} for text in ("https://example.com/win", TEXT, "[1] See")]
    assert len(read_inputs(write_csv(tmp_path, *rows)).corpus) == 3
    assert len(read_inputs(write_csv(tmp_path, rows[0]), text_column="text").corpus) == 1


@given(st.lists(st.sampled_from([" ", "\n", "\n\n", " 👍🏽 "]), min_size=1, max_size=8), st.data())
def test_spans_follow_their_text_through_line_endings_and_utf_16(separators, data):
    text = "".join(f"{separator}w{index}x" for index, separator in enumerate(separators))
    quote = f"w{data.draw(st.integers(0, len(separators) - 1))}x"
    windows_text = text.replace("\n", "\r\n")
    utf_16_start = len(text[: text.index(quote)].encode("utf-16-le")) // 2
    for start, saved_text in (
        (text.index(quote), windows_text),
        (windows_text.index(quote), text),
        (utf_16_start, text),
    ):
        [span] = align_spans([{"start": start, "end": start + 3, "text": quote}], saved_text)
        assert saved_text[span["start"] : span["end"]] == quote


@pytest.mark.parametrize(
    ("header", "rows", "expected_rows"),
    [
        ("source", ["None", "web", "model"], [0, 1, 2]),
        ("source", ["model", "none", "model"], [0, 1, 2]),
        ("source", ["human", "model", "rules"], [0]),
        ("score,source", ["5,model", "1,model", "4,rules"], [0, 1, 2]),
        ("score,source", ["0.5,None", "0.5,web", "0.5,model"], [0, 1, 2]),
        ("score,source", ["1.0,human", '"0,5",model', "0.9,rules"], [0]),
        ("score,source", [",none", "0.5,Ana", "0.9,rules"], [0, 1]),
    ],
)
def test_only_the_source_column_of_our_output_marks_predictions(
    tmp_path, header, rows, expected_rows
):
    lines = [f"text,label,{header}", *(f"{TEXT},A,{row}" for row in rows)]
    (path := tmp_path / "a.csv").write_text("\n".join(lines))
    assert list(read_inputs(path).supervision.annotations) == expected_rows


_PATHS = st.lists(st.sampled_from(["a", "A", "b", "c."]), min_size=1, max_size=3).map(" > ".join)


@given(_PATHS, st.lists(_PATHS, unique=True))
def test_the_label_index_agrees_with_a_linear_search(name, labels):
    key = label_key(name)
    equal = [label for label in labels if label_key(label) == key]
    ending = [label for label in labels if label_key(label).endswith(f" > {key}")]
    candidates = [name] * (name in labels) + equal + ending * (len(ending) == 1)
    assert LabelIndex(labels).find(name) == next(iter(candidates), None)
