"""A model and a cache belong to one revision of their encoder."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save_file

from format_1 import FIXTURES
from regal_core import load_model
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.tokens import TOKENIZERS
from regal_core.documents import Documents
from regal_core.encoder import revisions
from regal_core.encoder.cache import shared_cache
from regal_core.encoder.revisions import get_cache_directory, pin_local_revision
from regal_core.encoder.token_states import TokenStates
from regal_core.errors import DataError, RegalError
from regal_core.kinds.protocol import Supervision
from regal_core.machine import has_gpu
from regal_core.options import ENGLISH_ENCODER, PAPER_ENCODER, Options
from regal_core.readings import Reading
from regal_core.round import run_round
from regal_core.saved_model import FORMAT, save_model
from support import LABELS, TEXTS

HUB_NAME = "regal-tests/tiny"
COMMITS = "a" * 40, "b" * 40
CORPUS = Corpus(["the parcel is late", "refund the invoice"])


@pytest.fixture(autouse=True)
def hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


@pytest.fixture
def encoder(tmp_path):
    return str(shutil.copytree(FIXTURES / "tiny_encoder", tmp_path / "encoder"))


def replace_weights(directory):
    """Write other weights with the same size and modification time."""
    path = Path(directory, "model.safetensors")
    status, random = path.stat(), np.random.default_rng(0)
    weights = {name: random.permuted(array) for name, array in load_file(path).items()}
    save_file(weights, path, {"format": "pt"})
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def add_hub_revision(hub_cache, commit):
    repository = hub_cache / "models--regal-tests--tiny"
    snapshot = shutil.copytree(FIXTURES / "tiny_encoder", repository / "snapshots" / commit)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(commit)
    return snapshot


def encode_tokens(cache_directory, encoder, corpus=CORPUS):
    return TokenStates(corpus, cache_directory, encoder).of_rows(np.arange(len(corpus)))


def create_legacy_cache(root, name):
    """Return a directory as the first release named it, with a shard newer than the model."""
    directory = root / f"v1-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    directory.mkdir(parents=True)
    (shard := directory / "shard.safetensors").touch()
    os.utime(shard, ns=(shard.stat().st_mtime_ns + 1,) * 2)
    return directory


def test_new_weights_in_a_directory_are_never_mixed_with_the_old(encoder, seeds, tmp_path):
    documents, options = Documents(Corpus(TEXTS[:60]), tmp_path / "cache"), Options(encoder=encoder)
    outcome = run_round(documents, Supervision(LABELS, seeds), options)
    save_model(outcome.model, tmp_path / "model")
    assert json.loads((tmp_path / "model" / "model.json").read_bytes())["encoder"] == encoder
    old_predictions = outcome.model.predict(CORPUS)
    old_vectors = shared_cache(documents.folder, encoder).vectors(CORPUS)

    replace_weights(encoder)

    new_vectors = shared_cache(documents.folder, encoder).vectors(CORPUS)
    assert not np.allclose(new_vectors, old_vectors, atol=0.05)
    assert documents.select_encoder(options).is_encoder_outdated()
    if has_gpu():
        with pytest.raises(RegalError, match="train the model again"):
            load_model(tmp_path / "model").predict(CORPUS)
    else:
        # The ONNX cache has a converted copy of the old weights.
        assert load_model(tmp_path / "model").predict(CORPUS) == old_predictions


def test_pinned_directory_is_refused_until_its_weights_are_restored(encoder, tmp_path):
    pinned_encoder = pin_local_revision(encoder)
    old_states = encode_tokens(tmp_path / "first", pinned_encoder)
    replace_weights(encoder)
    assert not np.array_equal(encode_tokens(tmp_path / "first", encoder), old_states)
    with pytest.raises(RegalError, match="that directory now holds sha256:"):
        encode_tokens(tmp_path / "second", pinned_encoder)
    shutil.rmtree(encoder)
    with pytest.raises(RegalError, match="that directory does not exist"):
        encode_tokens(tmp_path / "second", pinned_encoder)

    shutil.copytree(FIXTURES / "tiny_encoder", encoder)
    Path(encoder, "README.md").write_text("Restored from a backup.")

    assert np.array_equal(encode_tokens(tmp_path / "second", pinned_encoder), old_states)


def test_pinned_hub_revision_is_loaded_after_an_update(hub_cache, tmp_path):
    add_hub_revision(hub_cache, COMMITS[0])
    pinned_encoder = pin_local_revision(HUB_NAME)
    replace_weights(add_hub_revision(hub_cache, COMMITS[1]))

    old_states = encode_tokens(tmp_path, pinned_encoder)

    assert np.array_equal(old_states, encode_tokens(tmp_path, str(FIXTURES / "tiny_encoder")))
    assert not Reading("tokens", HUB_NAME, CORPUS).done(tmp_path).any()
    assert not np.array_equal(encode_tokens(tmp_path, HUB_NAME), old_states)
    with pytest.raises(RegalError, match=f"at revision {'c' * 40}"):
        encode_tokens(tmp_path, f"{HUB_NAME}@{'c' * 40}")


def test_unchanged_weights_are_hashed_once_across_processes(encoder, monkeypatch):
    pinned_encoder = pin_local_revision(encoder)
    revisions._digest_files.cache_clear()
    monkeypatch.delattr(hashlib, "file_digest")
    assert pin_local_revision(encoder) == pinned_encoder


def test_legacy_cache_stays_with_the_revision_that_filled_it(hub_cache, tmp_path):
    add_hub_revision(hub_cache, COMMITS[0])
    legacy_directory = create_legacy_cache(tmp_path, HUB_NAME)
    old_encoder = pin_local_revision(HUB_NAME)
    assert get_cache_directory(tmp_path, "v1-", old_encoder) == legacy_directory
    add_hub_revision(hub_cache, COMMITS[1])
    assert get_cache_directory(tmp_path, "v1-", pin_local_revision(HUB_NAME)) != legacy_directory
    assert get_cache_directory(tmp_path, "v1-", old_encoder) == legacy_directory


def test_legacy_cache_older_than_the_weights_is_never_used(encoder, tmp_path):
    legacy_directory = create_legacy_cache(tmp_path, encoder)
    os.utime(legacy_directory / "shard.safetensors", (0, 0))
    assert get_cache_directory(tmp_path, "v1-", pin_local_revision(encoder)) != legacy_directory
    (legacy_directory / "shard.safetensors").touch()
    assert get_cache_directory(tmp_path, "v1-", pin_local_revision(encoder)) != legacy_directory


def test_token_states_of_two_tokenizer_versions_share_only_ascii_texts(encoder, tmp_path):
    corpus = Corpus(["a refund", "a re\xadfund"])
    old_states = encode_tokens(tmp_path, encoder, corpus.with_tokenizer(TOKENIZERS[1]))
    assert Reading("tokens", encoder, corpus).done(tmp_path).tolist() == [True, False]
    new_states = encode_tokens(tmp_path, encoder, corpus)
    assert (len(old_states), len(new_states)) == (5, 4)
    assert old_states.shape[1] == new_states.shape[1]


@pytest.mark.parametrize(
    ("constructor_encoder", "options", "expected"),
    [
        (None, Options(), ENGLISH_ENCODER),
        (None, Options(preset="paper"), PAPER_ENCODER),
        ("own/encoder", Options(preset="paper"), "own/encoder"),
        ("own/encoder", Options(encoder="other/encoder"), "other/encoder"),
    ],
)
def test_encoder_precedence(constructor_encoder, options, expected, tmp_path):
    documents = Documents(CORPUS, tmp_path, constructor_encoder)
    assert documents.select_encoder(options).cache.local_encoder == expected


def test_selected_rows_keep_their_state_for_the_same_encoder(encoder, tmp_path):
    selected = Documents(CORPUS, tmp_path, encoder).select([0])
    assert selected.select_encoder(Options(encoder=encoder)) is selected


def test_newer_model_format_is_refused(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(DataError, match=f"newer release of REGAL, in format {FORMAT + 1}"):
        load_model(tmp_path)
