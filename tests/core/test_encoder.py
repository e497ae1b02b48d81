import os

import numpy as np
import pytest

from regal_core.arrays import unit_rows
from regal_core.corpus.corpus import Corpus
from regal_core.encoder.cache import EncodingCache
from regal_core.encoder.quantised import Quantised
from regal_core.encoder.text_encoder import TextEncoder, shared_encoder
from regal_core.encoder.transformer import Transformer
from regal_core.errors import RegalError
from regal_core.options import ENGLISH_ENCODER
from regal_core.shards import keep_only, trim
from support import TEXTS


def encoded_count(folder, texts, **options):
    counts = [0]
    cache = EncodingCache(folder, ENGLISH_ENCODER)
    cache.fill(Corpus(texts), progress=lambda step, done, total: counts.append(done), **options)
    return counts[-1]


def vectors(*texts):
    found = shared_encoder(ENGLISH_ENCODER).encode(texts)
    return unit_rows(np.array([item.vector for item in found], np.float32))


def test_no_text_is_encoded_twice_even_by_another_process(tmp_path):
    assert encoded_count(tmp_path, ["a parcel", "a bill", "a parcel"]) == 2
    assert encoded_count(tmp_path, ["a bill", "a lamp", "a parcel"]) == 1


def test_a_damaged_shard_is_encoded_again(tmp_path):
    encoded_count(tmp_path, ["a parcel"])
    [shard] = tmp_path.rglob("*.safetensors")
    shard.write_bytes(shard.read_bytes()[:40])
    assert encoded_count(tmp_path, ["a parcel"]) == 1


def test_encoding_that_ran_out_of_time_resumes(tmp_path):
    texts = [" ".join(TEXTS[start : start + 12]) for start in range(200)]
    first = encoded_count(tmp_path, texts, seconds=0)
    assert 0 < first < len(texts)
    assert encoded_count(tmp_path, texts) == len(texts) - first


def test_a_text_gets_the_same_vector_beside_longer_ones():
    alone, together = vectors(TEXTS[0])[0], vectors(" ".join(TEXTS[:9]), TEXTS[0], "")[1]
    assert alone @ together > 0.999


def test_eight_bits_give_nearly_the_states_of_full_precision():
    quantised, original = (
        Quantised.load(ENGLISH_ENCODER),
        Transformer(ENGLISH_ENCODER, full_precision=True),
    )
    ids = [original.tokenizer.encode(text).ids for text in TEXTS[:40]]
    found, wanted = (
        np.array([s.mean(axis=0) for s in own.states(ids)]) for own in (quantised, original)
    )
    assert (unit_rows(found - found.mean(0)) * unit_rows(wanted - wanted.mean(0))).sum(
        1
    ).min() > 0.95


def test_forgetting_some_texts_leaves_the_others_as_they_were(tmp_path):
    whole, kept = Corpus(TEXTS[:9]), Corpus(TEXTS[2:9:3])
    cache = EncodingCache(tmp_path, ENGLISH_ENCODER)
    cache.fill(whole, set(whole.keys[:6]))
    before = cache.vectors(kept), cache.token_sample(kept, np.arange(2))
    keep_only(tmp_path, set(kept.keys))
    assert np.flatnonzero(cache.has(whole.keys, set(whole.keys[:6]))).tolist() == [2, 5, 8]
    assert (cache.vectors(kept) == before[0]).all()
    assert (cache.token_sample(kept, np.arange(2)).states == before[1].states).all()


def test_the_oldest_shards_go_when_the_cache_is_over_its_budget(tmp_path):
    encoded_count(tmp_path, ["a parcel"])
    [old] = tmp_path.rglob("*.safetensors")
    os.utime(old, (0, 0))
    encoded_count(tmp_path, ["a bill"])
    trim(tmp_path, 1.5 * old.stat().st_size)
    assert (encoded_count(tmp_path, ["a bill"]), encoded_count(tmp_path, ["a parcel"])) == (0, 1)


def test_the_end_of_a_long_text_counts():
    opening = "This is a note about nothing in particular. " * 400
    billing, delivery = opening + "Refund my invoice. " * 10, opening + "My parcel is lost. " * 10
    first, second, probe = vectors(billing, delivery, "Refund my invoice.")
    assert first @ probe > second @ probe + 0.02


def test_offsets_point_into_the_untouched_text():
    text = "👍🏽 <br /> filler " * 900 + "battery"
    [encoding] = shared_encoder(ENGLISH_ENCODER).encode([text])
    assert encoding.offsets[-1] == len(text)
    assert len(encoding.offsets) == len(encoding.states)


def test_a_folder_without_a_model_is_explained(tmp_path):
    with pytest.raises(RegalError, match="REGAL_ENCODER"):
        TextEncoder(str(tmp_path))
