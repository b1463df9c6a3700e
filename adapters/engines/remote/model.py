"""The model's small files on this machine, which the upstreams are held against."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diglot.schemas.engine import EngineOptions
from diglot.schemas.errors import StartupError

_SAMPLE = (
    "Diglot's 2 tokenizers must agree: naïve café, 東京, Привет, 🙂 3.14159 and 1234567.\n\n"
    "\tdef f(x):\r\n        return x**2  # isn't IT?"
)
_MAX_SPECIAL_TOKENS = 8


@dataclass(frozen=True, slots=True)
class LocalModel:
    source: str
    vocab_size: int
    end_ids: frozenset[int]
    """Those that vLLM itself holds back until the minimum length."""
    sample: str
    sample_ids: list[int]
    thinking_ids: list[int]
    """A prompt that leaves a reasoning parser waiting for the reasoning to end."""


def load_model(source: str, options: EngineOptions) -> LocalModel:
    from transformers import AutoConfig, AutoTokenizer

    how = {"revision": options.revision, "trust_remote_code": options.trust_remote_code}
    try:
        config = AutoConfig.from_pretrained(source, **how).get_text_config()
        tokenizer: Any = AutoTokenizer.from_pretrained(source, **how)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise StartupError(
            f"cannot load the configuration and tokenizer of {source} here; give MODEL as a hub "
            f"id or a folder that has them ({reason})"
        ) from error
    sample = _SAMPLE + "".join(tokenizer.all_special_tokens[:_MAX_SPECIAL_TOKENS])
    end_ids = {tokenizer.eos_token_id, *_generation_end_ids(source, options.revision, config)}
    return LocalModel(
        source=source,
        vocab_size=config.vocab_size,
        end_ids=frozenset(end_ids - {None}),
        sample=sample,
        sample_ids=tokenizer.encode(sample, add_special_tokens=False),
        thinking_ids=tokenizer.encode("Think.<think>", add_special_tokens=False),
    )


def _generation_end_ids(source: str, revision: str | None, config: Any) -> list[Any]:
    from transformers.utils.hub import cached_file

    try:
        path = cached_file(source, "generation_config.json", revision=revision)
        ids = json.loads(Path(path or "").read_text()).get("eos_token_id")
    except OSError:
        ids = None
    if ids is None:
        ids = getattr(config, "eos_token_id", None)
    return ids if isinstance(ids, list) else [ids]
