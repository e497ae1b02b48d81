import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from regal_core.corpus.corpus import Corpus
from regal_core.denoise.accuracy_model import AccuracyModel
from regal_core.denoise.denoisers import denoise, new_denoisers
from regal_core.denoise.label_matrix import ABSTAIN, LabelMatrix
from regal_core.rules.matcher import Matcher
from regal_core.rules.rules_file import parse_rules

each_denoiser = pytest.mark.parametrize("denoiser", new_denoisers().values(), ids=new_denoisers())


def matrix(texts, rules, annotations=None):
    return LabelMatrix.build(
        Matcher(Corpus(texts)), parse_rules(rules), annotations or {}, ["A", "B"]
    )


def planted(accuracies, rows=4000):
    """Each accuracy makes one rule for each of two classes."""
    random = np.random.default_rng(0)
    truth = random.integers(2, size=rows)
    classes = np.tile([0, 1], len(accuracies))
    right = np.repeat(accuracies, 2)
    fires = random.random((rows, len(classes))) < 0.5 * np.where(
        truth[:, None] == classes, right, 1 - right
    )
    votes = sparse.csc_array(fires.astype(np.float32))
    return LabelMatrix(votes, classes, np.full(rows, ABSTAIN), 2, range(len(classes))), truth


@each_denoiser
def test_one_rule_labels_its_matches_and_nothing_else(denoiser):
    assert denoise(matrix(["x", "y"], "x => B"), denoiser).tolist() == [[0, 1], [0, 0]]


@each_denoiser
def test_annotations_alone_are_enough(denoiser):
    assert denoise(matrix(["x", "y"], "", {1: "A"}), denoiser).tolist() == [[0, 0], [1, 0]]


@each_denoiser
def test_a_human_label_beats_any_number_of_rules(denoiser):
    votes = matrix(["x y z", "x w", "w"], "x => A\ny => A\nz => A\nw => B", {0: "B"})
    assert denoise(votes, denoiser)[0].tolist() == [0, 1]


@each_denoiser
def test_a_unanimous_vote_is_never_turned(denoiser):
    votes, _ = planted([0.9, 0.6, 0.3])
    unanimous = (votes.votes > 0).sum(axis=1) == 1
    soft = denoise(votes, denoiser)
    assert (soft[unanimous].argmax(axis=1) == votes.votes[unanimous].argmax(axis=1)).all()


@pytest.mark.parametrize("name", ["accuracy", "majority"])
def test_equal_rules_in_conflict_tie(name):
    soft = denoise(matrix(["x y"], "x => A\ny => B"), new_denoisers()[name])
    assert soft[0] == pytest.approx([0.5, 0.5])


def test_snorkel_trusts_the_rules_that_were_planted_as_better():
    votes, truth = planted([0.95, 0.95, 0.9, 0.6, 0.55, 0.55])

    def right(name):
        return (denoise(votes, new_denoisers()[name]).argmax(axis=1) == truth).mean()

    assert right("snorkel") > right("majority") + 0.02


def test_snorkel_leaves_the_global_generator_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    denoise(planted([0.9, 0.7], rows=200)[0], new_denoisers()["snorkel"])
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


def test_annotations_reveal_the_planted_accuracies_and_settle_conflicts():
    accuracies = [0.95, 0.9, 0.6, 0.55, 0.55]
    votes, truth = planted(accuracies)
    annotated = replace(votes, human=np.where(np.arange(len(truth)) < 600, truth, ABSTAIN))
    assert AccuracyModel().fit(annotated).precisions == pytest.approx(
        np.repeat(accuracies, 2), abs=0.09
    )
    ours, majority = (
        (denoise(annotated, new_denoisers()[name]).argmax(axis=1) == truth)[600:].mean()
        for name in ("accuracy", "majority")
    )
    assert ours > majority + 0.03


def test_copies_of_a_rule_count_once():
    texts = ["a b c x"] + ["a b c", "x"] * 20
    soft = denoise(matrix(texts, "a => A\nb => A\nc => A\nx => B"), AccuracyModel())
    assert soft[0] == pytest.approx([0.5, 0.5], abs=0.15)


@pytest.mark.parametrize("rules", ["x => A\ny => B", "x => A"], ids=["both", "catch-all"])
def test_a_rare_class_gets_a_small_share(rules):
    texts = ["x"] * 50 + ["y"] * 450 + ["z"] * 500
    assert AccuracyModel().fit(matrix(texts, rules)).shares[0] < 0.25


def test_a_refit_starts_from_the_last_fit_and_ends_at_the_same_place():
    votes, _ = planted([0.9, 0.8, 0.7, 0.6])
    fewer = replace(
        votes, matches=votes.matches[:, :-1], rule_classes=votes.rule_classes[:-1], names=range(7)
    )
    model = AccuracyModel()
    model.fit(fewer)
    warm, cold = model.fit(votes), AccuracyModel().fit(votes)
    assert warm.posteriors == pytest.approx(cold.posteriors, abs=1e-3)
    assert model.fit(votes).steps < cold.steps


def test_balancing_leaves_each_class_about_as_many_votes():
    votes = matrix(["x"] * 900 + ["y"] * 100, "x => A\ny => B").balanced().votes
    assert votes.sum(axis=0) == pytest.approx([100, 100], abs=20)


def test_many_rules_classes_and_rows_fit_in_a_gigabyte():
    matches = sparse.random_array((100_000, 1200), density=0.003, format="csc", rng=0).sign()
    owners, human = np.arange(1200) % 56, np.full(100_000, ABSTAIN)
    tracemalloc.start()
    soft = denoise(
        LabelMatrix(matches.astype(np.float32), owners, human, 56, range(1200)), AccuracyModel()
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (soft.shape, peak < 0.8e9) == ((100_000, 56), True)
