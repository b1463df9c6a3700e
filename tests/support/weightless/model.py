"""What the weightless executor generates. Tests import this to know what to expect."""

import zlib
from array import array


def seed_of(prompt_ids):
    return zlib.crc32(array("q", prompt_ids))


def token_at(seed, step, vocab_size):
    """An id from the first third of the vocabulary, past the special and single-byte tokens."""
    return vocab_size // 50 + (seed + 7919 * step) % (vocab_size // 3)


def rank_at(step):
    """The chosen token's rank cycles, so it falls both inside and outside a short top list."""
    return 1 + step % 3


def logprob_of(rank):
    return -1.0 * rank


def score_at(token, step, k):
    """The token's logprob, and the k likeliest (id, logprob)."""
    rank = rank_at(step)
    return logprob_of(rank), [(abs(token - rank + r), logprob_of(r)) for r in range(1, k + 1)]
