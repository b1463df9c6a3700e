import pytest
import torch
from transformers import GPT2Config, WatermarkDetector, WatermarkingConfig

from diglot.adapters.engines.sampling import (
    History,
    RowSampling,
    apply_sampling,
    score_watermark,
    watermark,
)
from diglot.schemas.engine import Sampling

VOCAB = 1001


def write(key, length=150):
    """Text from a model that finds every token equally likely."""
    generator = torch.Generator().manual_seed(0)
    rows = [RowSampling(Sampling(watermark_key=key), VOCAB, "cpu")]
    ids = [5]
    for _ in range(length):
        logits = apply_sampling(torch.zeros(1, VOCAB), rows, History.from_host([(ids, [])], "cpu"))
        ids.append(int(logits.softmax(1).multinomial(1, generator=generator)))
    return ids


@pytest.mark.parametrize("key", [15485863, 1, 2**63 - 1])
def test_scores_equal_those_of_transformers_detector(key):
    ids = write(key) + [1, 2] * 4
    config = WatermarkingConfig(greenlist_ratio=0.5, hashing_key=key, seeding_scheme="lefthash")
    model_config = GPT2Config(vocab_size=VOCAB, bos_token_id=0, eos_token_id=0)
    found = WatermarkDetector(model_config, "cpu", config)(torch.tensor([ids]), return_dict=True)
    expected = found.num_green_tokens[0], found.num_tokens_scored[0], found.z_score[0]
    assert score_watermark(ids, key, VOCAB) == pytest.approx(expected)


def test_only_marked_text_scores_and_only_under_its_key():
    assert score_watermark(write(11), 11, VOCAB).z_score > 6
    assert abs(score_watermark(write(11), 13, VOCAB).z_score) < 3
    assert abs(score_watermark(write(None), 11, VOCAB).z_score) < 3


def test_short_text_and_unknown_ids_score_nothing():
    assert score_watermark([], 1, VOCAB) == score_watermark([4], 1, VOCAB) == (0, 0, 0)
    assert score_watermark([4, VOCAB, -1], 1, VOCAB)[:2] == (0, 2)


def test_lists_are_cached_within_the_bound(monkeypatch):
    monkeypatch.setattr(watermark, "CACHE_BYTES", 50_000)
    vocab_size = 16_000
    for previous in [*range(100), 99]:
        watermark.green_list(1, previous, vocab_size)
    cache = watermark._cached_lists(vocab_size).cache_info()
    assert (cache.hits, cache.misses) == (1, 100)
    assert 25_000 < cache.currsize * vocab_size // 8 <= 50_000
