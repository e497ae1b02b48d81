import pickle

import numpy as np
import pandas as pd
import pytest
import spacy
from datasets import load_dataset
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score
from snorkel.labeling import LFAnalysis
from snorkel.labeling.model import MajorityLabelVoter
from spacy.tokens import DocBin
from spacy.training.converters import conll_ner_to_docs
from spacy.vocab import Vocab

from regal_core import RegalClassifier, load_model
from regal_core.corpus.tagged import conll, doc_bin
from regal_core.errors import DataError
from support import EXAMPLES, LABELS, SEEDS_FILE, TEXTS, TICKETS_FILE, TOPICS, accuracy, regal

RECIPES = [EXAMPLES / "recipes.jsonl", "--rules", EXAMPLES / "recipes.rules", "--task", "spans"]


def label(output, *arguments):
    done = regal("label", *arguments or (TICKETS_FILE, "--rules", SEEDS_FILE), "--output", output)
    assert done.returncode == 0, done.stderr
    return output


@pytest.mark.parametrize(
    ("extension", "builder"), [("csv", "csv"), ("jsonl", "json"), ("parquet", "parquet")]
)
def test_a_table_loads_in_hugging_face_datasets(tmp_path, extension, builder):
    path = label(tmp_path / f"out.{extension}")
    rows = load_dataset(builder, data_files=str(path), cache_dir=str(tmp_path))["train"]
    assert list(rows["text"]) == TEXTS
    assert accuracy(list(rows["label"]), TOPICS) > 0.8


def test_a_threshold_keeps_the_rows_and_drops_unsure_results(tmp_path):
    arguments = TICKETS_FILE, "--rules", SEEDS_FILE, "--min-score", "0.95"
    table = pd.read_parquet(label(tmp_path / "out.parquet", *arguments))
    assert len(table) == len(TEXTS)
    assert table.label.isna().tolist() == (table.source == "none").tolist()
    assert table.label.isna().any()
    assert table.score.min() >= 0.95


def test_the_label_matrix_is_snorkels(tmp_path):
    saved = np.load(label(tmp_path / "matrix.npz"))
    matrix, voted = saved["L"], MajorityLabelVoter(len(LABELS)).predict(saved["L"])
    assert matrix.shape == (len(TEXTS), len(saved["rules"])) == (len(TEXTS), 12)
    assert 0.1 < LFAnalysis(matrix).label_coverage() < 1
    assert np.mean((saved["labels"][voted] == TOPICS)[voted >= 0]) > 0.85


def test_spans_load_in_spacy_from_both_formats(tmp_path):
    table = pd.read_json(label(tmp_path / "out.jsonl", *RECIPES, "--rules-only"), lines=True)
    wanted = [
        [(text[span["start"] : span["end"]].replace(" ", ""), span["label"]) for span in spans]
        for text, spans in zip(table.text, table.spans, strict=True)
        if spans
    ]
    binary = DocBin().from_disk(label(tmp_path / "out.spacy", *RECIPES, "--rules-only"))
    columns = label(tmp_path / "out.conll", *RECIPES, "--rules-only").read_text(encoding="utf-8")
    converted = conll_ner_to_docs(columns, n_sents=1, no_print=True)
    for docs in (binary.get_docs(spacy.blank("en").vocab), converted):
        assert [[(e.text.replace(" ", ""), e.label_) for e in doc.ents] for doc in docs] == wanted


@given(st.text("ab 👍🏽é\u200d\r\n\t,手", min_size=1), st.data())
def test_any_span_keeps_its_text_and_offsets(text, data):
    visible = [place for place, character in enumerate(text) if not character.isspace()] or [None]
    start, last = sorted(
        data.draw(st.lists(st.sampled_from(visible), min_size=2, max_size=2)), key=lambda n: n or 0
    )
    spans = [] if start is None else [{"start": start, "end": last + 1, "label": "A b"}]
    [doc] = DocBin().from_bytes(doc_bin([(text, spans)], [])).get_docs(Vocab())
    assert doc.text == text
    assert [(e.start_char, e.end_char) for e in doc.ents] == [(s["start"], s["end"]) for s in spans]
    lines = [line.split("\t") for line in conll([(text, spans)]).decode().split("\n") if line]
    assert "".join(token for token, _ in lines) == "".join(text.split())
    inside = "".join(token for token, tag in lines if tag in ("B-A_b", "I-A_b"))
    assert inside == "".join("".join(text[s["start"] : s["end"]].split()) for s in spans)


def test_a_format_that_cannot_hold_the_results_is_refused_before_the_work(tmp_path):
    assert "CoNLL holds spans" in regal("label", "no.csv", "-o", tmp_path / "a.conll").stderr
    assert "not spans" in regal("label", *RECIPES, "-o", tmp_path / "a.npz").stderr


def test_the_estimator_works_with_scikit_learn_and_saves_a_model(encodings, tmp_path):
    estimator = RegalClassifier(SEEDS_FILE.read_text(encoding="utf-8"), cache_dir=encodings)
    assert cross_val_score(estimator, pd.Series(TEXTS), TOPICS, cv=2).min() > 0.85

    estimator.fit(TEXTS, [*TOPICS[:40], *[None, np.nan, -1] * 200])
    assert estimator.classes_.tolist() == LABELS
    assert accuracy(estimator.transduction_.tolist(), TOPICS) > 0.85
    assert estimator.predict_proba(TEXTS[:3]).sum(axis=1) == pytest.approx(1)
    assert (len(estimator.suggest(3)), estimator.assess().blind_annotations) == (3, 40)
    estimator.save(tmp_path)
    wanted = estimator.predict(TEXTS[50:70]).tolist()
    assert [item.result for item in load_model(tmp_path).predict(TEXTS[50:70])] == wanted
    assert pickle.loads(pickle.dumps(estimator)).predict(TEXTS[50:70]).tolist() == wanted


def test_the_estimator_keeps_numbers_as_classes(encodings):
    numbers = [10 if topic == "Billing" else 2 for topic in TOPICS]
    estimator = RegalClassifier(["invoice => 10"], cache_dir=encodings)
    assert estimator.fit(TEXTS[:300], numbers[:300]).score(TEXTS[300:], numbers[300:]) > 0.9
    assert estimator.classes_.tolist() == [2, 10]
    with pytest.raises(DataError, match="y has 2 labels"):
        estimator.fit(TEXTS, [2, 10])
