import numpy as np
import pytest

from regal_core.corpus.corpus import Corpus
from regal_core.denoise.denoisers import MajorityVote, denoise
from regal_core.denoise.label_matrix import LabelMatrix
from regal_core.documents import Documents
from regal_core.encoder.fine_tuning import TunedEncoder
from regal_core.errors import NothingToLearnError
from regal_core.kinds.paper import rule_words, training_rows
from regal_core.kinds.protocol import Supervision
from regal_core.options import ENGLISH_ENCODER, Options
from regal_core.round import run_round
from regal_core.rules.matcher import Matcher
from regal_core.rules.rules_file import parse_rules
from regal_core.saved_model import load_model, save_model
from support import LABELS, TEXTS, TOPICS, accuracy


def rows_for(texts):
    rules = parse_rules("a => A\nb => A\nx => B\ny => B")
    matrix = LabelMatrix.build(Matcher(Corpus(texts)), rules, {}, ["A", "B"])
    return [
        texts[row] for row in training_rows(matrix, denoise(matrix, MajorityVote()), ["A", "B"])
    ]


def test_two_classes_train_on_equal_numbers_of_rows_with_two_votes():
    assert rows_for(["a b"] * 9 + ["x y"] * 2 + ["a", "x", "z"] * 5) == ["a b"] * 2 + ["x y"] * 2
    with pytest.raises(NothingToLearnError, match=r'"B" .* two rules match'):
        rows_for(["a b", "x"])


def test_the_rules_words_and_a_tenth_of_the_rest_are_masked():
    network = TunedEncoder(ENGLISH_ENCODER, 2)
    text = "the parcel is late again"
    [window] = network.windows([text])
    hidden = rule_words([(start := text.index("parcel"), start + 6)], window.offsets)
    assert hidden.tolist() == [False, True, False, False, False]
    ids, originals = network.masked([window] * 500, [hidden] * 500, np.random.default_rng(0))
    predicted = (originals[:, window.text_places] >= 0).mean(axis=0)
    assert predicted == pytest.approx([0.1, 1, 0.1, 0.1, 0.1], abs=0.04)
    assert (ids[:, window.text_places[1]] == network.reader.mask_id).mean() == pytest.approx(
        0.8, abs=0.05
    )


def test_the_preset_learns_suggests_and_is_saved(encodings, seeds, tmp_path, monkeypatch):
    monkeypatch.setattr("regal_core.encoder.fine_tuning._BATCH_DOCUMENTS", 16)
    tickets = Documents(Corpus(TEXTS[:200]), encodings, ENGLISH_ENCODER)
    outcome = run_round(tickets, Supervision(LABELS, seeds), Options(preset="paper"), suggestions=8)
    assert accuracy([item.result for item in outcome.predictions], TOPICS[:200]) > 0.6
    assert len({item.rule.label for item in outcome.suggestions}) > 1
    save_model(outcome.model, tmp_path)
    again = load_model(tmp_path).predict(Corpus(TEXTS[:20]), tickets.cache)
    assert [item.result for item in again] == [item.result for item in outcome.predictions[:20]]
