"""Token healing: take the prompt's last token back, and have the model write its text again."""

from diglot.app.pipeline.vocabulary import Vocabulary
from diglot.schemas.engine import ForcedPrefix


def force_prefix(vocabulary: Vocabulary, prefix: bytes, vocab_size: int) -> ForcedPrefix:
    """Allow, at each byte of `prefix`, the tokens that write part of the rest or all and more."""
    partial = {
        token_id: end - start
        for start in range(len(prefix))
        for end in range(start + 1, len(prefix) + 1)
        for token_id in vocabulary.spelling(prefix[start:end])
        if token_id < vocab_size
    }

    def allowed(rest: bytes) -> tuple[int, ...]:
        covering = {i for i in vocabulary.starting_with(rest) if i < vocab_size}
        return tuple(sorted(covering | {i for i in partial if rest.startswith(vocabulary[i].data)}))

    return ForcedPrefix(tuple(allowed(prefix[start:]) for start in range(len(prefix))), partial)
